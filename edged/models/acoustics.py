"""Quality measures that need no network: bandwidth, pitch, hazards, and the loss of log mel variance.

"log_mel_std" is the log mel standard deviation over time, in nepers, averaged over the bands. It is about 2.5 in clean
speech, and noise and reverberation lower it.
"""

from collections.abc import Sequence

import numpy as np

from edged.audio import FloatArray
from edged.backend.hazards import HAZARD_MESSAGES, find_hazards
from edged.backend.interface import AugmentedRecording, QualityMeasures, SegmentFeatures, Voiceprint
from edged.features.frontend import FEATURE_DIM, MEL_BAND_COUNT, PITCH_BIN_COUNT, PITCHES_HZ, Chunk
from edged.features.levels import MIN_NARROWBAND_FRACTION, detect_narrowband_frames, is_narrowband
from edged.features.linalg import build_sum_matrix
from edged.models.embeddings import is_session

ACOUSTIC_STATISTICS_DIM = 2 * MEL_BAND_COUNT + 2
RELEVANCE_CHUNKS = 3  # relevance factor: with this many chunks, half of the short clips' std deficit is applied
STD_TOLERANCE = 0.6  # nepers: the std of a few words can be this far below that of a whole enrollment
# Young children's voices are very alike to the encoders. "high_pitch" rises from 0 to 1 between these median pitches.
HIGH_PITCH_RANGE_HZ = (230, 260)

# Maps the sum of an output frame's two feature frames to its mean log mel energies.
_FRAME_AVERAGE = np.zeros((FEATURE_DIM, MEL_BAND_COUNT), np.float32)
_FRAME_AVERAGE[: 2 * MEL_BAND_COUNT] = np.tile(np.eye(MEL_BAND_COUNT), (2, 1)) / 4


def build_pooling_matrix(chunks: Sequence[Chunk], non_speech_weight: float = 0) -> FloatArray:
    """Returns (chunks, output frames): it sums each chunk's frames, with weight 1 for speech or `non_speech_weight`."""
    matrix = build_sum_matrix(chunk.speech_mask for chunk in chunks)
    matrix *= np.maximum(np.concatenate([chunk.speech_mask for chunk in chunks]), np.float32(non_speech_weight))
    return matrix


def compute_acoustic_statistics(chunks: Sequence[Chunk]) -> FloatArray:
    """Returns (chunks, ACOUSTIC_STATISTICS_DIM): Σ [log mel, log mel², is narrowband, 1] over speech frames."""
    features = np.concatenate([chunk.features for chunk in chunks])
    frames = (features[0::2] + features[1::2]) @ _FRAME_AVERAGE
    columns = [frames, np.square(frames), detect_narrowband_frames(chunks), np.ones((len(frames), 1), np.float32)]
    statistics: FloatArray = build_pooling_matrix(chunks) @ np.concatenate(columns, axis=1)
    return statistics


def compute_acoustic_features(statistics: FloatArray) -> SegmentFeatures:
    """Returns the features of summed acoustic `statistics`, each (segments, 1)."""
    means = statistics[:, :-1] / (statistics[:, -1:] + np.float32(1e-9))
    variances = np.maximum(means[:, MEL_BAND_COUNT:-1] - np.square(means[:, :MEL_BAND_COUNT]), 0)
    log_mel_std = np.sqrt(variances).sum(axis=1, keepdims=True) / MEL_BAND_COUNT
    return {"narrowband": (means[:, -1:] > MIN_NARROWBAND_FRACTION).astype(np.float32), "log_mel_std": log_mel_std}


def _compute_pooled_features(recordings: Sequence[list[Chunk]]) -> SegmentFeatures:
    statistics = [compute_acoustic_statistics([chunk]) for chunks in recordings for chunk in chunks]
    return compute_acoustic_features(np.sum(statistics, axis=0))


def estimate_median_pitch(chunks: Sequence[Chunk]) -> float:
    """Returns the median, in Hz, of each speech frame's most salient pitch, weighted by its squared salience."""
    saliences = np.concatenate([chunk.features[chunk.speech_mask.repeat(2), -PITCH_BIN_COUNT:] for chunk in chunks])
    cumulative = np.bincount(saliences.argmax(axis=1), np.square(saliences.max(axis=1))).cumsum()
    return float(PITCHES_HZ[np.searchsorted(cumulative, cumulative[-1] / 2)])


def train_acoustics(recordings: Sequence[AugmentedRecording]) -> Voiceprint:
    """Returns the acoustic fields of a voiceprint, each (1,). Each hazard's field is 1 if a recording has it."""
    unaugmented = [recording.unaugmented for recording in recordings]
    wideband = [chunks for chunks in unaugmented if not is_narrowband(chunks)]
    log_mel_std = expected_std = _compute_pooled_features(wideband or unaugmented)["log_mel_std"][0]
    # Once short clips from a channel with a lower std are enrolled, its test speech needs no threshold compensation.
    if clips := [chunks for chunks in wideband if not is_session(chunks)]:
        deficit = np.maximum(log_mel_std - _compute_pooled_features(clips)["log_mel_std"][0], 0)
        chunk_count = sum(map(len, clips))
        expected_std = log_mel_std - deficit * np.float32(chunk_count / (chunk_count + RELEVANCE_CHUNKS))
    hazards = find_hazards(unaugmented)
    flags = {hazard: hazard in hazards for hazard in HAZARD_MESSAGES}
    flags["has_narrowband"] = len(wideband) < len(recordings)
    values = flags | {"pitch_hz": estimate_median_pitch([chunk for chunks in unaugmented for chunk in chunks])}
    fields = {name: np.array([value], np.float32) for name, value in values.items()}
    return fields | {"log_mel_std": log_mel_std, "expected_log_mel_std": expected_std}


def concatenate_field(voiceprints: Sequence[Voiceprint], key: str) -> FloatArray:
    """Returns the arrays under `key` in all `voiceprints`, concatenated along the first axis."""
    return np.concatenate([voiceprint[key] for voiceprint in voiceprints])


class EnrollmentAcoustics:
    """The acoustic quality measures of a set of `voiceprints`. Each of `enrollment_measures` is (speakers,)."""

    def __init__(self, voiceprints: Sequence[Voiceprint]) -> None:
        self.enrollment_measures = {hazard: concatenate_field(voiceprints, hazard) for hazard in HAZARD_MESSAGES}
        self.enrollment_measures["enroll_log_mel_std"] = concatenate_field(voiceprints, "log_mel_std")
        high_pitch = np.interp(concatenate_field(voiceprints, "pitch_hz"), HIGH_PITCH_RANGE_HZ, (0, 1))
        self.high_pitch = high_pitch.astype(np.float32) * (1 - self.enrollment_measures["whispered"])  # (speakers,)
        self._has_narrowband = concatenate_field(voiceprints, "has_narrowband")
        self._min_expected_std = concatenate_field(voiceprints, "expected_log_mel_std") - np.float32(STD_TOLERANCE)

    def compute_test_measures(self, features: SegmentFeatures) -> QualityMeasures:
        """Returns the measures of the test `features`, each (segments, speakers).

        Telephone-band test speech has "narrowband_match" if one of the speaker's recordings is telephone-band too, and
        otherwise "narrowband_mismatch". With a match the std deficit is 0, since the expected std is a wideband one.
        """
        match = features["narrowband"] * self._has_narrowband
        return {
            "narrowband_match": match,
            "narrowband_mismatch": features["narrowband"] - match,
            "test_std_deficit": np.maximum(self._min_expected_std - features["log_mel_std"], 0) * (1 - match),
        }
