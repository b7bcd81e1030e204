"""A segment's scores against the gallery, and the calibrated log odds that are derived from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edged.audio import FloatArray
from edged.backend.calibration import Thresholds
from edged.backend.interface import SegmentFeatures
from edged.diarization.similarity import pool_segments
from edged.scoring.gallery import Gallery


@dataclass(frozen=True, slots=True, eq=False)
class Evidence:
    """The scores of one speech segment against every speaker in `gallery`. It holds no audio."""

    gallery: Gallery
    thresholds: Thresholds  # `gallery.thresholds`, or `gallery.first_pass_thresholds` between decisions
    scores: FloatArray  # (speakers,)
    base_thresholds: FloatArray  # (speakers,), before the strictness and calibration offsets
    features: SegmentFeatures  # one row in each array
    speech_s: float
    weight_s: float  # effective duration: distant speech counts less, and merged previous speech is included
    is_narrowband: bool = False  # set only by `score_clip`
    diarization_embedding: FloatArray | None = None  # set by `SegmentBuffer.score_turn`
    unmerged: Evidence | None = None  # this segment alone, if the previous utterance was merged into it

    def get_thresholds(self, early: bool = False) -> FloatArray:
        """Returns each speaker's threshold with offsets, shape (speakers,). `early` adds `early_margin`."""
        return self.base_thresholds + self.thresholds.offsets + np.float32(self.thresholds.early_margin if early else 0)

    def reaches_threshold(self, speaker_index: int) -> bool:
        """Returns whether that speaker's score is at or above the threshold for a final decision."""
        return bool(self.scores[speaker_index] >= self.get_thresholds()[speaker_index])

    def with_gallery(self, view: Gallery) -> Evidence:
        """Returns the same final scores under `view`, which comes from `self.gallery.relabel`."""
        unmerged = self.unmerged and self.unmerged.with_gallery(view)
        return replace(self, gallery=view, thresholds=view.thresholds, unmerged=unmerged)

    @property
    def best_index(self) -> int:
        """The index of the top-scoring speaker. The gallery must not be empty."""
        return int(self.scores.argmax())

    @property
    def excess_log_odds(self) -> float:
        """The most by which a speaker exceeds the threshold of a final decision. 0 without fitted coefficients."""
        coefficients = self.thresholds.coefficients
        return coefficients.slope * float((self.scores - self.get_thresholds()).max()) if coefficients else 0.0

    @property
    def margins(self) -> FloatArray:
        """Scores minus base thresholds. Offsets are excluded: strictness changes decisions, not the evidence."""
        return self.scores - self.base_thresholds


def compute_evidence(
    gallery: Gallery, thresholds: Thresholds, features: SegmentFeatures, speech_s: Sequence[float], weight_s: FloatArray
) -> list[Evidence]:
    """Scores each row of `features` with `thresholds.scorer`. `speech_s` and `weight_s` have one value per row."""
    batch = thresholds.scorer.compute_scores(features)
    base_thresholds = thresholds.compute_base_thresholds(batch, weight_s)
    rows = ({name: array[i : i + 1] for name, array in features.items()} for i in range(len(speech_s)))
    columns = zip(batch.scores, base_thresholds, rows, speech_s, weight_s.tolist(), strict=True)
    return [Evidence(gallery, thresholds, *values) for values in columns]


def create_empty_evidence(gallery: Gallery) -> Evidence:
    """Returns evidence with no speech and a score of 0 for every speaker in `gallery`."""
    zeros = np.zeros(len(gallery.names), np.float32)
    return Evidence(gallery, gallery.thresholds, zeros, zeros, {}, 0, 0)


def merge_evidence(segments: Sequence[Evidence]) -> Evidence:
    """Averages the features of `segments`, weighted by `weight_s`, and scores the result against their gallery."""
    weights = np.array([[segment.weight_s for segment in segments]], np.float32)
    fractions, first = (weights + 1e-6) / (weights + 1e-6).sum(), segments[0]
    rows = [segment.features for segment in segments]
    features = {name: fractions @ np.concatenate([row[name] for row in rows]) for name in first.features}
    speech_s = sum(segment.speech_s for segment in segments)
    (merged,) = compute_evidence(first.gallery, first.thresholds, features, [speech_s], weights.sum(axis=1))
    embeddings = [segment.diarization_embedding for segment in segments if segment.diarization_embedding is not None]
    return replace(
        merged,
        is_narrowband=all(segment.is_narrowband for segment in segments),
        diarization_embedding=pool_segments(np.array(embeddings)) if embeddings else None,
    )


def compute_target_log_odds(segment: Evidence, speaker_index: int) -> float | None:
    """Returns the log odds that `segment`, of any duration, is from that speaker and not from an impostor.

    Returns None if the model has no fitted coefficients.
    """
    thresholds = segment.thresholds
    return float(thresholds.compute_log_odds(segment.margins)[speaker_index]) if thresholds.coefficients else None
