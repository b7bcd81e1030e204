import numpy as np

from edged.backend.interface import ScoreBatch
from edged.backend.quality_measures import compute_others_mean, compute_test_measures


def test_others_mean_clips_scores_and_counts_own_as_zero():
    scores = np.float32([[9, 1, 3, -7], [3, 3, 3, 3]])
    expected = np.float32([[1 + 3 - 2, 4 + 3 - 2, 4 + 1 - 2, 4 + 1 + 3], [9, 9, 9, 9]]) / 4
    np.testing.assert_allclose(compute_others_mean(scores), expected)


def test_other_speakers_count_only_for_wideband_speech():
    flags = {"narrowband_match": np.float32([[0, 0], [1, 0]]), "narrowband_mismatch": np.float32([[0, 0], [0, 1]])}
    measures = compute_test_measures(ScoreBatch(np.float32([[3, 1], [3, 1]]), flags), np.float32([2, 2]))
    assert measures["others_mean_score"].tolist() == [[0.5, 1.5], [0, 0]]
    assert measures["inverse_speaker_count"].tolist() == [[0.5, 0.5], [0, 0]]
