"""Measures the VAD: its recall of the speech that Silero VAD finds, and its false alarms on non-speech."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import NDArray

from edged.audio import RATE_HZ, FloatArray
from edged.config.settings import SpeechSettings
from edged.features.frontend import OUTPUT_FRAME_SIZE
from edged.vad.detector import Fragment, Pause, VoiceActivityDetector, find_speech
from edged_tools.data.silero import detect_speech_with_silero


@dataclass(frozen=True, slots=True)
class SpeechOverlap:
    """Seconds of speech in one speaker's recordings."""

    silero_s: float
    detected_s: float  # labeled as speech within an utterance
    common_s: float

    @property
    def recall(self) -> float:
        """The share of Silero's speech that was detected. Undefined if `silero_s` is 0."""
        return self.common_s / self.silero_s


@dataclass(frozen=True, slots=True)
class FalseAlarms:
    """What the VAD reported in `duration_s` of non-speech."""

    duration_s: float
    utterance_count: int
    fragment_count: int


def detect_speech(samples: FloatArray, settings: SpeechSettings) -> NDArray[np.bool_]:
    """Returns the mask, (samples,), of the frames that the VAD labels as speech within an utterance."""
    speech_mask = np.zeros(len(samples), bool)
    for chunk in find_speech([samples], settings):
        speech_mask[chunk.start : chunk.start + len(chunk.samples)] = chunk.speech_mask.repeat(OUTPUT_FRAME_SIZE)
    return speech_mask


def measure_overlap(recordings: Sequence[FloatArray], settings: SpeechSettings, speed: float = 1) -> SpeechOverlap:
    """Runs both detectors on each of `recordings`, resampled to play `speed` times as fast."""
    counts = np.zeros(3)
    for recording in recordings:
        samples = recording if speed == 1 else soxr.resample(recording, RATE_HZ * speed, RATE_HZ)
        silero_mask, detected_mask = detect_speech_with_silero(samples), detect_speech(samples, settings)
        counts += [mask.sum() for mask in (silero_mask, detected_mask, silero_mask & detected_mask)]
    return SpeechOverlap(*(counts / RATE_HZ).tolist())


def count_false_alarms(recordings: Sequence[FloatArray], settings: SpeechSettings) -> FalseAlarms:
    """Counts the utterances and fragments in `recordings`, which hold no speech."""
    event_types: list[type] = []
    for samples in recordings:
        detector = VoiceActivityDetector(settings)
        event_types += map(type, [*detector.push(samples), *detector.finish()])
    return FalseAlarms(sum(map(len, recordings)) / RATE_HZ, event_types.count(Pause), event_types.count(Fragment))
