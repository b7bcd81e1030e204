"""The early decision on an utterance: a sequential probability ratio test (SPRT) on the calibrated log odds.

Each bound is in log odds above the threshold of a final decision. The upper bound is `Thresholds.early_log_odds`.
"""

from edged.backend.quality_measures import MIN_SPEECH_S
from edged.features.levels import count_speech_seconds
from edged.scoring.decisions import identify_speaker
from edged.scoring.evidence import Evidence
from edged.scoring.segments import SegmentBuffer

LOWER_LOG_ODDS = -2.0  # below it, the test ends and leaves the utterance to the final decision
MIN_BUILTIN_SPEECH_S = 0.9  # on less, the built-in models accept impostors whom the final decision would reject
MAX_FINAL_SCORINGS = 2  # per utterance, since each may run the pretrained encoder


class SequentialTest:
    """Tests one utterance as it grows, until it accepts a speaker or rejects all of them."""

    def __init__(self) -> None:
        self._remaining_scorings = MAX_FINAL_SCORINGS  # 0 once the test has ended

    def test_buffer(self, buffer: SegmentBuffer) -> Evidence | None:
        """Returns the evidence for an early decision on `buffer`, at most once. Call it after each chunk."""
        gallery = buffer.gallery
        if not (self._remaining_scorings and gallery.thresholds.coefficients and gallery.names):
            return None
        is_pretrained = gallery.scorer.has_pretrained_encoder
        if count_speech_seconds(buffer.chunks) < (MIN_SPEECH_S if is_pretrained else MIN_BUILTIN_SPEECH_S):
            return None
        (evidence,) = buffer.score_first_pass(buffer.indices)
        # A pretrained encoder may accept what its first pass finds merely possible.
        gate = LOWER_LOG_ODDS if is_pretrained else gallery.thresholds.early_log_odds
        if evidence.excess_log_odds >= gate:
            self._remaining_scorings -= 1
            evidence = buffer.score_final(buffer.indices)
            if (reason := identify_speaker(evidence, early=True).reason) in ("match", "ignored"):
                self._remaining_scorings = 0
                return evidence if reason == "match" else None
        if evidence.excess_log_odds < LOWER_LOG_ODDS:
            self._remaining_scorings = 0
        return None
