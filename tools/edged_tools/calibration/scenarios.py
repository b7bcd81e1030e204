"""The scenarios that calibration is fitted on: a group of speakers with sets of enrollments and of test clips."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import firwin, firwin2

from edged.audio import RATE_HZ, FloatArray
from edged.audio.augmentation import generate_colored_noise, reverberate, simulate_rir
from edged_tools.data import channels
from edged_tools.data.dataset import (
    Dataset,
    Recordings,
    Transform,
    create_center_crop,
    create_room_transform,
    load_dataset,
    read_speakers,
)
from edged_tools.data.mixtures import append_concatenation, select_enrollment_clips, split_utterances

CALM_FRACTION = 0.45  # enrollment uses this quietest fraction of a long recording's utterances: people enroll calmly
CLIP_COUNT = 6  # per speaker and test set
COMMAND_S, WORD_S = 1.5, 0.6
ROOM_SPEAKER_COUNT = 28  # with few speakers, one similar pair would determine a room's false-accept rate
ROOM_ENROLLMENT_RANGE_S, ROOM_SNR_RANGE_DB = (10, 26), (12, 26)
HAZARD_SPEAKER_COUNT, HAZARD_ENROLLMENT_S = 16, 15
BAND_NOISE_CENTER_RANGE_HZ, BAND_NOISE_WIDTH_RANGE_HZ = (2000, 6000), (300, 2000)
TAUGHT_CLIP_COUNTS = (1, 3, 5)
MICROPHONE_GAIN_STD_DB = 4  # the standard deviation of a simulated microphone's frequency response


@dataclass(frozen=True, slots=True)
class Scenario:
    """Sets of enrollments and of test clips, by label. Each pair of one and the other is a condition."""

    name: str
    enrollments: dict[str, Recordings]
    tests: dict[str, Recordings]
    weight: float = 1.0  # of each condition, within its group of speakers
    is_penalty_test: bool = False  # the enrollments have a hazard, or the test clips are telephone-band
    room_fold: int | None = None  # the only cross-validation fold that has this scenario's room


def load_group(directory: Path, test_directory: Path | None, patterns: Sequence[str]) -> Dataset:
    """Returns the dataset of the speakers who match `patterns`, as `load_dataset` does.

    If there is only one recording per speaker, it is split into utterances instead. Two in three of the quietest
    `CALM_FRACTION` are for enrollment, and the others are for testing.
    """
    speakers = {} if test_directory else read_speakers(directory, patterns=patterns)
    if test_directory or any(len(recordings) > 1 for recordings in speakers.values()):
        return load_dataset(directory, test_directory, None, None, patterns)
    dataset = Dataset({}, {})
    for name, (recording,) in speakers.items():
        clips = sorted(split_utterances(recording), key=lambda samples: float(samples.std()))
        if len(clips) > 2:
            enroll_indices = [i for i in range(len(clips)) if i < CALM_FRACTION * len(clips) and i % 3 != 2]
            dataset.enroll[name] = [np.concatenate([clips[index] for index in enroll_indices])]
            dataset.test[name] = [clip for index, clip in enumerate(clips) if index not in enroll_indices]
    return dataset


def _select_clips(recordings: Recordings, transform: Transform = np.asarray, max_count: int = CLIP_COUNT) -> Recordings:
    """Returns up to `max_count` evenly spaced clips of each speaker, after `transform`."""
    selected = {}
    for name, clips in recordings.items():
        count = min(max_count, len(clips))
        selected[name] = [transform(clips[index * len(clips) // count]) for index in range(count)]
    return selected


def _crop_enrollments(enroll: Recordings, duration_s: float) -> Recordings:
    return {name: [create_center_crop(duration_s)(np.concatenate(audio))] for name, audio in enroll.items()}


def generate_clean_scenarios(group: Dataset) -> Iterator[Scenario]:
    """Yields the scenarios of `group` that have no augmentation, with several durations of enrollment and test."""
    test = _select_clips(group.test, max_count=2 * CLIP_COUNT)
    tests = {"whole": _select_clips(test), "1 s": _select_clips(test, create_center_crop(1))}
    yield Scenario("as recorded", {"": group.enroll}, tests)
    long_test = {name: [np.concatenate(clips[-3:])] for name, clips in test.items()}
    tests = {"long": long_test, "one word": _select_clips(test, create_center_crop(WORD_S), CLIP_COUNT // 2)}
    yield Scenario("as recorded", {"": group.enroll}, tests, weight=0.3)
    # If all speakers read the same sentences, this shows what an impostor gains by saying the enrollment's text.
    names = list(group.test)[:HAZARD_SPEAKER_COUNT]
    if len(first_clips := select_enrollment_clips({name: group.test[name] for name in names})) > 1:
        enroll = {name: [np.concatenate(clips)] for name, clips in first_clips.items()}
        yield Scenario("short enrollment", {"": enroll}, {"its own words": append_concatenation(first_clips)}, 0.1)


@dataclass(frozen=True, slots=True)
class Augmenter:
    """Draws random rooms, noises and speakers. If `rirs` or `noises` is empty, those are all simulated."""

    rirs: Sequence[FloatArray]
    noises: Sequence[FloatArray]
    rng: np.random.Generator

    def sample_room(self, is_measured: bool) -> Transform:
        """Returns a transform with one random room impulse response (RIR) and one random noise.

        The RIR is one of `rirs` if `is_measured`.
        """
        rng, rirs, noises = self.rng, self.rirs, self.noises
        rir = rirs[int(rng.integers(len(rirs)))] if rirs and is_measured else self._simulate_response()
        noise = noises[int(rng.integers(len(noises)))] if noises else generate_colored_noise(rng, 1 << 16)
        return create_room_transform(rng, rir, noise, rng.uniform(*ROOM_SNR_RANGE_DB))

    def _simulate_response(self) -> FloatArray:
        """Returns the combined impulse response of a random room and a random microphone."""
        rng = self.rng
        gains = 10 ** (rng.normal(0, MICROPHONE_GAIN_STD_DB, 9) / 20)
        microphone = firwin2(255, np.r_[0, np.geomspace(0.02, 1, 8)], gains).astype(np.float32)
        return reverberate(simulate_rir(rng, rng.uniform(0.2, 0.8), rng.uniform(-6, 10)), microphone)

    def sample_subset(self, group: Dataset, max_speakers: int, max_clips: int = CLIP_COUNT) -> Dataset:
        """Returns up to `max_speakers` random speakers of `group`, each with up to `max_clips` random clips."""
        names = self.rng.permutation(sorted(group.enroll.keys() & group.test.keys()))[:max_speakers].tolist()
        test = {}
        for name in names:
            clips = group.test[name]
            test[name] = [clips[index] for index in self.rng.permutation(len(clips))[:max_clips]]
        return Dataset({name: group.enroll[name] for name in names}, test)


def _select_commands(test: Recordings) -> Recordings:
    return _select_clips(test, create_center_crop(COMMAND_S))


def generate_channel_scenarios(group: Dataset, augmenter: Augmenter) -> Iterator[Scenario]:
    """Yields `group` with test clips from other devices, and with telephone recordings in the enrollments."""
    devices = {name: channel for name, channel in channels.CHANNELS.items() if name != "telephone"}
    tests = {name: _select_clips(group.test, channel, CLIP_COUNT // 2) for name, channel in devices.items()}
    yield Scenario("other devices", {"": group.enroll}, tests, weight=0.6)
    subset = augmenter.sample_subset(group, ROOM_SPEAKER_COUNT)
    calls = subset.transform_all(channels.apply_telephone_channel)
    enroll = {name: [*recordings, *calls.enroll[name]] for name, recordings in subset.enroll.items()}
    tests = {"whole": _select_clips(calls.test, max_count=CLIP_COUNT // 2), "1.5 s": _select_commands(calls.test)}
    yield Scenario("telephone", {"not added": subset.enroll, "added": enroll}, tests, is_penalty_test=True)


def create_hazard_scenario(group: Dataset, augmenter: Augmenter, name: str, channel: channels.Channel) -> Scenario:
    """Returns a scenario whose enrollments and test clips have all passed through `channel`."""
    subset = augmenter.sample_subset(group, HAZARD_SPEAKER_COUNT)
    subset = Dataset(_crop_enrollments(subset.enroll, HAZARD_ENROLLMENT_S), _select_commands(subset.test))
    subset = subset.transform_all(channel)
    return Scenario(name, {"": subset.enroll}, {"1.5 s": subset.test}, is_penalty_test=True)


def create_band_noise_scenario(group: Dataset, rng: np.random.Generator, snr_db: float) -> Scenario:
    """Returns a scenario with high-pitched noise in all audio, like that of crickets or a fan's whine.

    Such noise dominates the cepstra, so it raises every cepstral score far more than a room does.
    """
    center_hz, width_hz = rng.uniform(*BAND_NOISE_CENTER_RANGE_HZ), rng.uniform(*BAND_NOISE_WIDTH_RANGE_HZ)
    taps = firwin(129, (center_hz - width_hz / 2, center_hz + width_hz / 2), pass_zero=False, fs=RATE_HZ)
    noise = reverberate(rng.standard_normal(4 * RATE_HZ, np.float32), taps.astype(np.float32))
    subset = Augmenter([], [], rng).sample_subset(group, HAZARD_SPEAKER_COUNT)
    subset = Dataset(_crop_enrollments(subset.enroll, HAZARD_ENROLLMENT_S), _select_commands(subset.test))
    subset = subset.transform_all(create_room_transform(rng, None, noise, snr_db))
    return Scenario("high-pitched noise", {"": subset.enroll}, {"1.5 s": subset.test}, weight=0.5)


def create_teaching_scenario(group: Dataset, augmenter: Augmenter) -> Scenario:
    """Returns a scenario tested in one random room, where each clean enrollment also has a few clips from that room."""
    subset = augmenter.sample_subset(group, HAZARD_SPEAKER_COUNT, CLIP_COUNT + max(TAUGHT_CLIP_COUNTS))
    subset, enroll, test = subset.transform_test(augmenter.sample_room(is_measured=False)), {}, {}
    for name, clips in subset.test.items():
        count = min(int(augmenter.rng.choice(TAUGHT_CLIP_COUNTS)), len(clips) - 1)
        enroll[name], test[name] = [*subset.enroll[name], *clips[:count]], clips[count:]
    return Scenario("taught", {"": enroll}, {"1.5 s": _select_commands(test)})


def create_room_scenario(group: Dataset, augmenter: Augmenter, weight: float, index: int) -> Scenario:
    """Returns a scenario tested in one random room, with enrollments from that room and as they were recorded.

    By their `index`, half of the rooms are simulated, and each fold gets half of each kind.
    """
    subset = augmenter.sample_subset(group, ROOM_SPEAKER_COUNT)
    enroll = _crop_enrollments(subset.enroll, augmenter.rng.uniform(*ROOM_ENROLLMENT_RANGE_S))
    in_room = Dataset(enroll, _select_commands(subset.test)).transform_all(augmenter.sample_room(index % 2 == 1))
    enrollments = {"enrolled there": in_room.enroll, "enrolled elsewhere": subset.enroll}
    return Scenario("one room", enrollments, {"1.5 s": in_room.test}, weight, room_fold=(index + 1) // 2 % 2)
