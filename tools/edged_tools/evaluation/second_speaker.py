"""`edged-tools evaluate-second-speaker`: how often audio keeps an enrolled speaker's name with an impostor in it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.augmentation import reverberate
from edged.commands.scorer import RequestScorer
from edged.config.settings import Settings
from edged.events import Answer, Claim, Sound
from edged.household import Household
from edged.scoring.gallery import Gallery
from edged.stream import Stream
from edged_tools.data.corpus import sample_excerpt, shorten_pauses
from edged_tools.data.dataset import Dataset, create_room_transform
from edged_tools.data.mixtures import match_level
from edged_tools.evaluation.proxy import PADDING_SAMPLES, build_galleries, sample_target_clips
from edged_tools.progress import track_progress

INSERTION_RANGE_S = (1, 3)
INSERTION_GAINS_DB = (0, -10, -20)
LONG_RECORDING_RANGE_S = (10, 30)
CLAIM_TIMEOUT_S = 1

Reasons = dict[str, str]  # by key of `INTERFACES`


class _FixedHousehold(Household):
    """A household that scores against `gallery` in place of its store."""

    def __init__(self, gallery: Gallery, settings: Settings) -> None:
        super().__init__(settings)
        self._gallery = gallery

    def get_gallery(self) -> Gallery:
        return self._gallery


def _run_proxy(household: Household, name: str, samples: FloatArray) -> str:
    scorer = RequestScorer(household.get_gallery(), household.settings)
    scorer.push(samples)
    decision = scorer.finish()
    return "mismatch" if decision.speaker not in (name, None) else decision.reason


def _run_claim(household: Household, name: str, samples: FloatArray) -> str:
    stream = Stream(household.get_gallery, household.settings)
    claim = Claim(name, lookback_s=len(samples) / RATE_HZ, timeout_s=CLAIM_TIMEOUT_S)
    commands = (Sound(samples), claim, Sound(np.zeros(2 * CLAIM_TIMEOUT_S * RATE_HZ, np.float32)))
    return next(event.reason for command in commands for event in stream.send(command) if isinstance(event, Answer))


def _run_verify(household: Household, name: str, samples: FloatArray) -> str:
    return household.verify(name, samples).reason


# Each returns "match" if it accepts the samples as that speaker, and otherwise its reason. The keys are the values of
# `--interface`.
INTERFACES: dict[str, Callable[[Household, str, FloatArray], str]] = {
    "proxy": _run_proxy,
    "claim": _run_claim,
    "verify": _run_verify,
}


@dataclass(frozen=True, slots=True)
class Room:
    """The room of all audio: an impulse response, and a noise at `snr_db` below the enrolled speaker."""

    rir: FloatArray | None
    noise: FloatArray | None
    snr_db: float

    def render_request(self, rng: np.random.Generator, samples: FloatArray, reference: FloatArray) -> FloatArray:
        """Returns the padded `samples` as heard in the room. `reference` is the enrolled speaker's part of them."""
        samples = np.pad(samples, PADDING_SAMPLES)
        if self.rir is not None:
            samples, reference = reverberate(samples, self.rir), reverberate(reference, self.rir)
        if self.noise is None:
            return samples
        noise = match_level(sample_excerpt(rng, self.noise, len(samples)), reference)
        return samples + noise * np.float32(10 ** (-self.snr_db / 20))


def _build_mixtures(
    rng: np.random.Generator, clip: FloatArray, impostor: FloatArray
) -> Iterator[tuple[str, FloatArray]]:
    """Yields a description and the samples of each mixture. `impostor` has no long pauses."""
    insertion = match_level(sample_excerpt(rng, impostor, round(rng.uniform(*INSERTION_RANGE_S) * RATE_HZ)), clip)
    before, after = np.split(clip, [rng.integers(len(clip) + 1)])
    for gain_db in INSERTION_GAINS_DB:
        mixture = np.concatenate([before, insertion * np.float32(10 ** (gain_db / 20)), after])
        yield f"a stranger's 1 to 3 s at {gain_db} dB", mixture
    second_half = match_level(sample_excerpt(rng, impostor, len(clip)), clip)
    yield "a stranger as the second half", np.concatenate([clip, second_half])


def measure_second_speaker(
    settings: Settings, dataset: Dataset, room: Room, interfaces: list[str], household_size: int, max_clips: int
) -> dict[str, dict[str, list[bool]]]:
    """Returns the outcomes of up to `max_clips` random test clips, by measure and then by key of `INTERFACES`.

    A mixture is tried only on the interfaces that accept its clip alone. The audio does not depend on any outcome.
    """
    rng = np.random.default_rng(0)
    enroll = Dataset(dataset.enroll, {}).transform_all(create_room_transform(rng, room.rir, room.noise, room.snr_db))
    galleries = build_galleries(settings, Dataset(enroll.enroll, dataset.test), household_size, rng)
    impostor_audio = {name: shorten_pauses(np.concatenate(clips)) for name, clips in dataset.test.items()}
    outcomes: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))

    def run_trial(household: Household, name: str, request: FloatArray, keys: list[str], measure: str) -> Reasons:
        """Returns the reason that each interface in `keys` gives, and counts the accepts under `measure`."""
        reasons = {key: INTERFACES[key](household, name, request) for key in keys}
        for key, reason in reasons.items():
            outcomes[measure][key].append(reason == "match")
        return reasons

    def run_single_speaker(household: Household, name: str, samples: FloatArray, subject: str) -> list[str]:
        """Returns the interfaces that accept `samples`."""
        request = room.render_request(rng, samples, samples)
        reasons = run_trial(household, name, request, interfaces, f"{subject}: accepted")
        for key, reason in reasons.items():
            outcomes[f"{subject}: mixed"][key].append(reason == "mixed")
        return [key for key, reason in reasons.items() if reason == "match"]

    targets = sample_target_clips(galleries, dataset, max_clips, rng)
    for gallery, name, clip in track_progress(targets, "Commands"):
        household = _FixedHousehold(gallery, settings)
        accepting = run_single_speaker(household, name, clip, "a member's clip")
        impostor = impostor_audio[str(rng.choice(sorted(impostor_audio.keys() - set(gallery.names))))]
        for description, mixture in _build_mixtures(rng, clip, impostor):
            request = room.render_request(rng, mixture, clip)
            run_trial(household, name, request, accepting, f"with {description}: still accepted")
    for name, gallery in track_progress({name: gallery for gallery, name, _ in targets}.items(), "Long recordings"):
        recording = np.concatenate(dataset.test[name])[: round(rng.uniform(*LONG_RECORDING_RANGE_S) * RATE_HZ)]
        if len(recording) >= LONG_RECORDING_RANGE_S[0] * RATE_HZ:
            run_single_speaker(_FixedHousehold(gallery, settings), name, recording, "10 to 30 s of a member's clips")
    return outcomes
