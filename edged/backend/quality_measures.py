"""The quality measures that need no model: from the speech duration, and from the other enrolled speakers' scores.

Each `Scorer` adds its own. A measure's name is its key in the decision files, and docs/method.md lists them all.
"""

import numpy as np

from edged.audio import FloatArray
from edged.backend.interface import QualityMeasures, ScoreBatch

MIN_SPEECH_S = 0.6  # no speaker is accepted on less speech
MIN_EFFECTIVE_S = 0.4  # the shortest duration that the calibration is fitted on
MAX_EFFECTIVE_S = 8.0  # beyond it, errors are due to the speaker and the channel, and more speech does not reduce them
# Another speaker's score varies with the channel in this range. Beyond it, it reflects how similar their voice is.
MIN_OTHER_SCORE, MAX_OTHER_SCORE = -2, 4


def compute_log_duration(speech_s: FloatArray) -> FloatArray:
    """Returns the logarithm of `speech_s`, clipped to [`MIN_EFFECTIVE_S`, `MAX_EFFECTIVE_S`]."""
    log_duration: FloatArray = np.log(np.minimum(np.maximum(speech_s, MIN_EFFECTIVE_S), MAX_EFFECTIVE_S))
    return log_duration


def compute_others_mean(scores: FloatArray) -> FloatArray:
    """Returns the mean of the other speakers' `scores`, (segments, speakers), in which one's own counts as 0.

    The other speakers are a t-norm cohort: a channel that raises all of their scores raises an impostor's too. The
    scores are clipped, so that enrolling a similar voice causes few false rejections.
    """
    scores = np.minimum(np.maximum(scores, MIN_OTHER_SCORE), MAX_OTHER_SCORE)
    mean: FloatArray = (scores.sum(axis=1, keepdims=True) - scores) / np.float32(scores.shape[1])
    return mean


def compute_test_measures(batch: ScoreBatch, speech_s: FloatArray) -> QualityMeasures:
    """Returns every measure that depends on the test speech, (segments, speakers or 1). `speech_s` is (segments,)."""
    measures = batch.quality_measures | {"log_test_duration": compute_log_duration(speech_s[:, None])}
    # The other speakers' weights are fitted on wideband speech, and a telephone channel shifts all of their scores.
    zeros = np.zeros(1, np.float32)
    is_wideband = 1 - measures.get("narrowband_match", zeros) - measures.get("narrowband_mismatch", zeros)
    speaker_count = batch.scores.shape[1]
    # With this measure, a speaker's own entry in "others_mean_score" counts as a fitted prior score, and not as 0.
    measures["inverse_speaker_count"] = is_wideband / max(speaker_count, 1)
    if speaker_count > 1:
        measures["others_mean_score"] = is_wideband * compute_others_mean(batch.scores)
    return measures
