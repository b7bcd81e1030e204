"""Hazardous enrollments: speech that is so degraded that impostors with the same degradation score like the speaker.

Such a speaker gets a penalty from the decision file, so that the other speakers' thresholds need not allow for it.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from edged.features.frontend import MEL_ENERGY_FLOOR, PITCH_BIN_COUNT, Chunk
from edged.features.levels import count_speech_seconds
from edged.messages import Message

# The keys are quality measures, and keys of `Coefficients.penalties`.
HAZARD_MESSAGES = {
    "clipped": "is heavily clipped",
    "erased": "was mostly erased by a noise suppressor",
    "whispered": "is whispered",
}
MIN_CHECKED_S = 5.0  # of speech; the statistics of less are unreliable
PEAK_QUANTILE = 0.999  # of the sample magnitudes; a codec after the clipping overshoots in a few samples
NEAR_PEAK_RATIO, MAX_NEAR_PEAK_FRACTION = 0.8, 0.04  # of the samples; unclipped speech has about 0.005
FORMANT_BANDS = slice(20, 33)  # mel bands inside the telephone band, in which all speech has energy
MAX_ERASED_FRACTION = 0.16  # of those bands' energies, that are within 3 dB of `MEL_ENERGY_FLOOR`
LOUD_QUANTILE = 0.6  # of frame power; louder frames are mostly vowels
MIN_VOICING = 0.125  # their mean pitch salience: about 0.1 if whispered, 0.2 in noise, and 0.3 in clean speech


def _detect_hazards(chunks: Sequence[Chunk]) -> set[str]:
    magnitudes = abs(np.concatenate([chunk.samples for chunk in chunks]))
    is_speech = np.concatenate([chunk.speech_mask for chunk in chunks]).repeat(2)
    features = np.concatenate([chunk.features for chunk in chunks])[is_speech]
    powers = np.concatenate([chunk.power.sum(axis=1) for chunk in chunks]).reshape(len(is_speech), -1).sum(axis=1)
    is_loud = powers[is_speech] >= np.quantile(powers[is_speech], LOUD_QUANTILE)
    peak = np.quantile(magnitudes, PEAK_QUANTILE)
    detected = {
        "clipped": np.mean(magnitudes > NEAR_PEAK_RATIO * peak) > MAX_NEAR_PEAK_FRACTION,
        "erased": np.mean(features[:, FORMANT_BANDS] < np.log(2 * MEL_ENERGY_FLOOR)) > MAX_ERASED_FRACTION,
        "whispered": features[is_loud, -PITCH_BIN_COUNT:].max(axis=1).mean() < MIN_VOICING,
    }
    return {hazard for hazard, is_detected in detected.items() if is_detected}


def find_hazards(recordings: Sequence[Sequence[Chunk]]) -> list[str]:
    """Returns the keys of `HAZARD_MESSAGES` that apply to any of `recordings`. Short ones are checked together."""
    short = list(chain(*(chunks for chunks in recordings if count_speech_seconds(chunks) < MIN_CHECKED_S)))
    found = [_detect_hazards(part) for part in (*recordings, short) if count_speech_seconds(part) >= MIN_CHECKED_S]
    return sorted(set().union(*found))


def describe_hazard(name: str, hazard: str) -> str:
    """Returns the message for the user about the speaker `name`, whose enrollment has `hazard`."""
    text = (
        f"speech that is enrolled for {name} {HAZARD_MESSAGES[hazard]}, which makes strangers sound like {name}, so "
        f"a stricter threshold is in force; remove that recording and enroll again"
    )
    return Message(text, "hazard", name=name)
