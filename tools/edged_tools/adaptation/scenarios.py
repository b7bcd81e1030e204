"""The speech that adaptation is fitted on: enrolled voices and their commands, scored once for each room."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edged.adaptation.observations import sample_cepstra
from edged.audio import RATE_HZ, FloatArray
from edged.backend.interface import Model, SegmentFeatures
from edged.backend.quality_measures import MIN_SPEECH_S
from edged.config.settings import Settings
from edged.scoring.gallery import EnrolledSpeaker, Gallery
from edged.scoring.segments import extract_clip_chunks, score_clip
from edged_tools.data import channels
from edged_tools.data.dataset import Dataset, Recordings, create_room_transform, cut_clips, read_speakers
from edged_tools.evaluation.trials import PreparedDataset
from edged_tools.progress import track_progress

COMMAND_S = 1.5
# The SNR in dB and the device of each room, in turn.
ROOM_CONDITIONS: tuple[tuple[float, channels.Channel], ...] = (
    (15, np.asarray),
    (20, channels.apply_cheap_microphone),
    (25, channels.apply_noise_suppressor),
)


@dataclass(frozen=True, slots=True)
class SpeakerGroup:
    """Voices that could share a home. A household of five may name `false_accept_limit` of strangers' commands."""

    enroll_directory: Path
    test_directories: Sequence[Path]
    false_accept_limit: float


@dataclass(frozen=True, slots=True)
class Commands:
    """Scored commands. The first axis of every field is the command."""

    labels: np.ndarray  # the speaker's index
    is_heard: np.ndarray  # true for those that can be learned from; the others are only tested
    features: SegmentFeatures  # "cepstral" has a column for every speaker
    weight_s: FloatArray
    cepstra: list[FloatArray]


@dataclass(frozen=True, slots=True)
class Scenario:
    """One enrollment of each speaker of a group, and their commands in one room."""

    name: str
    false_accept_limit: float
    speakers: list[EnrolledSpeaker]
    commands: Commands


def _read_commands(directories: Sequence[Path]) -> tuple[Recordings, Recordings]:
    """Returns the commands in the first half of each speaker's files in each directory, and those in the second."""
    halves: tuple[Recordings, Recordings] = {}, {}
    for directory in directories:
        for name, recordings in read_speakers(directory).items():
            for index, samples in enumerate(recordings):
                commands = cut_clips([samples], COMMAND_S) if len(samples) >= 2 * COMMAND_S * RATE_HZ else [samples]
                halves[2 * index >= len(recordings)].setdefault(name, []).extend(commands)
    return halves


def _score_commands(
    settings: Settings, model: Model, enrollments: Sequence[list[EnrolledSpeaker]], halves: Sequence[Recordings]
) -> Iterator[Commands]:
    """Yields the commands of `halves` for each of `enrollments`. The encoders run once for all of them."""
    gallery = Gallery(settings, model, [speaker for speakers in enrollments for speaker in speakers])
    clips = [(name, half is halves[0], clip) for half in halves for name, clips in half.items() for clip in clips]
    scored = []
    for name, is_heard, clip in track_progress(clips, "Scoring"):
        chunks = list(extract_clip_chunks([clip], settings.speech))
        if (evidence := score_clip(chunks, gallery)).speech_s >= MIN_SPEECH_S:
            scored.append((name, is_heard, evidence, sample_cepstra(gallery.scorer, chunks)))
    for start, speakers in zip(itertools.accumulate(map(len, enrollments), initial=0), enrollments, strict=False):
        indices = {speaker.name: index for index, speaker in enumerate(speakers)}
        names, flags, rows, cepstra = zip(*(row for row in scored if row[0] in indices), strict=True)
        features = {key: np.concatenate([row.features[key] for row in rows]) for key in rows[0].features}
        features["cepstral"] = features["cepstral"][:, start : start + len(speakers)]
        weight_s = np.array([row.weight_s for row in rows], np.float32)
        yield Commands(np.array([indices[name] for name in names]), np.array(flags), features, weight_s, list(cepstra))


def score_group(
    settings: Settings, model: Model, group: SpeakerGroup, rooms: Sequence[tuple[FloatArray, FloatArray]]
) -> Iterator[Scenario]:
    """Yields `group` as recorded if there are no `rooms`, which are pairs of an impulse response and a noise.

    Otherwise it yields two scenarios for each room: enrolled there, and enrolled from the clean recordings.
    """
    enroll, halves = read_speakers(group.enroll_directory), _read_commands(group.test_directories)
    label, limit, rng = group.enroll_directory.parent.name, group.false_accept_limit, np.random.default_rng(0)

    def train_speakers(recordings: Recordings) -> list[EnrolledSpeaker]:
        return PreparedDataset(Dataset(recordings, halves[0]), settings.speech).train_speakers(model)

    clean = train_speakers(enroll)
    if not rooms:
        yield Scenario(label, limit, clean, next(_score_commands(settings, model, [clean], halves)))
    for number, (room, (snr_db, device)) in enumerate(zip(rooms, itertools.cycle(ROOM_CONDITIONS)), 1):
        apply_room = create_room_transform(rng, *room, snr_db)
        room_enroll, *room_halves = (
            {name: [device(apply_room(clip)) for clip in clips] for name, clips in recordings.items()}
            for recordings in (enroll, *halves)
        )
        enrollments = {"there": train_speakers(room_enroll), "clean": clean}
        all_commands = _score_commands(settings, model, list(enrollments.values()), room_halves)
        for (location, speakers), commands in zip(enrollments.items(), all_commands, strict=True):
            yield Scenario(f"{label}, room {number}, enrolled {location}", limit, speakers, commands)
