"""`edged-tools evaluate-proxy`: the proxy's decisions on voice commands, alone and with a second speaker."""

import re
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np
from scipy.ndimage import uniform_filter1d

from edged.audio import RATE_HZ, FloatArray
from edged.backend.offsets import read_calibration
from edged.commands.first_speaker import find_first_speaker_spans
from edged.commands.scorer import RequestScorer
from edged.config.addresses import parse_tcp_address
from edged.config.settings import Settings
from edged.errors import EdgedError
from edged.household import Household
from edged.scoring.decisions import UNCALIBRATED_MESSAGE
from edged.scoring.gallery import Gallery
from edged_tools.bench.inputs import generate_pcm
from edged_tools.data.corpus import sample_excerpt
from edged_tools.data.dataset import Dataset
from edged_tools.data.mixtures import add_interferer, extract_speech, match_level
from edged_tools.evaluation.households import HouseholdPlan, sample_households
from edged_tools.evaluation.trials import PreparedDataset
from edged_tools.fakes.wyoming import TIMEOUT_S, WyomingClient, build_command_events
from edged_tools.progress import track_progress

COMMAND_SAMPLES, INTERRUPTION_SAMPLES, INTERFERER_SAMPLES = 2 * RATE_HZ, RATE_HZ, 6 * RATE_HZ
GAP_SAMPLES = (0, RATE_HZ // 10, 3 * RATE_HZ // 10)  # the choices for the silence between the two speakers
INTERFERER_SIR_DB = 10
CUT_TOLERANCE_SAMPLES = RATE_HZ // 10  # this much speech may be on the wrong side of a cut
PADDING_SAMPLES = (3 * RATE_HZ // 10, 7 * RATE_HZ // 10)  # the silence before and after a command

Transcriber = Callable[[FloatArray], Counter[str]]  # from samples to the count of each lowercase word
Outcomes = Iterator[tuple[str, bool]]  # for each trial, the measure's `--json` key and whether the event occurred


def create_transcriber(uri: str) -> Transcriber:
    """Returns a transcriber that uses the Wyoming server at `uri` (tcp://HOST:PORT)."""

    def transcribe(samples: FloatArray) -> Counter[str]:
        try:
            with closing(WyomingClient(socket.create_connection(parse_tcp_address(uri), TIMEOUT_S))) as client:
                client.send(*build_command_events(b"".join(generate_pcm(samples, len(samples) / RATE_HZ))))
                response = client.read_response()
        except (OSError, ValueError, StopIteration) as error:
            raise EdgedError(f"--upstream: {str(error) or 'the server closed the connection'}") from error
        if response.type != "transcript":
            raise EdgedError(f"--upstream: {response.data.get('text')}")
        return Counter(re.findall(r"[\w']+", response.data["text"].lower()))

    return transcribe


def _build_request(*segments: FloatArray) -> FloatArray:
    return np.pad(np.concatenate(segments), PADDING_SAMPLES)


def _covers_speech(mask: FloatArray, samples: FloatArray) -> bool:
    """Returns whether `mask` covers more than `CUT_TOLERANCE_SAMPLES` of the speech in `samples`.

    Audio that is over 20 dB below the peak, such as reverberation, does not count.
    """
    power = uniform_filter1d(np.square(samples), CUT_TOLERANCE_SAMPLES // 2)
    return bool(mask @ (power > power.max() / 100) > CUT_TOLERANCE_SAMPLES)


class _CommandTrials:
    """The trials of one household. Transcripts are compared only if there is a transcriber."""

    def __init__(self, gallery: Gallery, settings: Settings, transcribe: Transcriber | None) -> None:
        self._gallery, self._settings, self._transcribe = gallery, settings, transcribe

    def _identify_speaker(self, samples: FloatArray) -> str | None:
        scorer = RequestScorer(self._gallery, self._settings)
        scorer.push(samples)
        return scorer.finish().speaker

    def _compute_forward_mask(self, samples: FloatArray) -> FloatArray:
        """Returns 1 for each sample that `speaker_only` would forward to the upstream server, and 0 for the others."""
        mask = np.zeros_like(samples)
        for start_s, end_s in find_first_speaker_spans(samples, self._gallery):
            mask[round(start_s * RATE_HZ) : round(end_s * RATE_HZ)] = 1
        return mask

    def run_clip(self, name: str, clip: FloatArray, impostor: FloatArray, rng: np.random.Generator) -> Outcomes:
        """Yields every measure for `clip`, of the enrolled speaker `name`. `impostor` is the second speaker's audio."""

        def is_identified(samples: FloatArray) -> bool:
            return self._identify_speaker(samples) == name

        command, gap = clip[:COMMAND_SAMPLES], np.zeros(rng.choice(GAP_SAMPLES), np.float32)
        command_request, clip_request = _build_request(command), _build_request(clip)
        yield "named: the whole clip", is_identified(clip_request)
        yield "named: its first 2 s, the command", is_identified(command_request)
        impostor_request = _build_request(sample_excerpt(rng, impostor, COMMAND_SAMPLES))
        yield "a stranger's command is named", bool(self._identify_speaker(impostor_request))
        impostor_speech, speech = (
            extract_speech(sample_excerpt(rng, impostor, 3 * INTERRUPTION_SAMPLES)),
            extract_speech(clip),
        )
        interruption = match_level(impostor_speech[:INTERRUPTION_SAMPLES], clip)
        yield "named: the clip, then a stranger's second", is_identified(_build_request(speech, gap, interruption))
        yield "named: a stranger's second, then the clip", is_identified(_build_request(interruption, gap, speech))
        overlapped = add_interferer(rng, command, [impostor], 20)
        yield "named: a talker 20 dB lower behind it", is_identified(_build_request(overlapped))

        gain = np.float32(10 ** (-INTERFERER_SIR_DB / 20))
        interferer = match_level(sample_excerpt(rng, impostor, INTERFERER_SAMPLES), command) * gain
        target_track = _build_request(command, gap, 0 * interferer)
        interferer_track = _build_request(0 * command, gap, interferer)
        mixture = target_track + interferer_track
        yield "named: then 6 s of a talker 10 dB lower", is_identified(mixture)
        mask, prefix = self._compute_forward_mask(mixture), "speaker_only, with that talker"
        forwarded = mixture[mask > 0]
        yield f"{prefix}: named", is_identified(forwarded)
        yield f"{prefix}: the command's audio is whole", not _covers_speech(1 - mask, target_track)
        yield f"{prefix}: the talker's audio is gone", not _covers_speech(mask, interferer_track)
        clip_mask = self._compute_forward_mask(clip_request)
        yield "speaker_only, the clip alone: its audio is whole", not _covers_speech(1 - clip_mask, clip_request)
        if self._transcribe:
            expected, interferer_words, actual = map(self._transcribe, (command_request, interferer, forwarded))
            yield f"{prefix}: none of their words is transcribed", not (actual - expected) & interferer_words
            yield f"{prefix}: every word of the command is", not expected - actual
            unpadded_words = self._transcribe(command)
            yield "every word of the command alone is, with less quiet around it", not expected - unpadded_words


def build_galleries(
    settings: Settings, dataset: Dataset, household_size: int, rng: np.random.Generator
) -> list[Gallery]:
    """Partitions the speakers of `dataset` into households at random, and returns the live gallery of each."""
    household = Household(settings)
    model, threshold_offset = household.gallery_loader.model, read_calibration(household.store, settings).offset
    all_speakers = PreparedDataset(dataset, settings.speech).train_speakers(model)
    households = sample_households(all_speakers, HouseholdPlan(household_size, 1, 0, False), rng)
    galleries = [Gallery(settings, model, speakers, threshold_offset, live=True) for speakers in households]
    if not galleries[0].thresholds.calibrated:
        raise EdgedError(UNCALIBRATED_MESSAGE)
    if not all(dataset.test.keys() - set(gallery.names) for gallery in galleries):
        raise EdgedError(f"a household of {household_size} leaves no impostors; choose a smaller --household")
    return galleries


def sample_target_clips(
    galleries: list[Gallery], dataset: Dataset, max_count: int, rng: np.random.Generator
) -> list[tuple[Gallery, str, FloatArray]]:
    """Returns up to `max_count` random test clips of enrolled speakers, each after its gallery and speaker name."""
    targets = [
        (gallery, name, clip) for gallery in galleries for name in gallery.names for clip in dataset.test.get(name, [])
    ]
    return [targets[index] for index in rng.permutation(len(targets))[:max_count]]


def evaluate_commands(
    settings: Settings, dataset: Dataset, household_size: int, max_clips: int, transcribe: Transcriber | None
) -> dict[str, list[bool]]:
    """Returns, for each measure, its outcome on each of up to `max_clips` random test clips."""
    rng = np.random.default_rng(0)
    galleries = build_galleries(settings, dataset, household_size, rng)
    audio_by_speaker = {name: np.concatenate(clips) for name, clips in dataset.test.items()}
    outcomes: dict[str, list[bool]] = {}
    for gallery, name, clip in track_progress(sample_target_clips(galleries, dataset, max_clips, rng), "Commands"):
        impostor = audio_by_speaker[str(rng.choice(sorted(audio_by_speaker.keys() - set(gallery.names))))]
        for measure, outcome in _CommandTrials(gallery, settings, transcribe).run_clip(name, clip, impostor, rng):
            outcomes.setdefault(measure, []).append(outcome)
    return outcomes
