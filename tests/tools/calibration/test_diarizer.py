"""The fit of the diarizer's parameters."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from edged_tools.calibration.diarizer import fit_logistic_model


def test_logistic_model_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2000, 2))
    labels = inputs @ [2, -1] + rng.logistic(size=2000) > 1
    actual = fit_logistic_model([{"a": a, "b": b} for a, b in inputs], labels.tolist())
    expected = LogisticRegression(alpha=1e-9, class_weight="balanced").fit(inputs, labels)
    assert [*actual.weights.values(), actual.bias] == pytest.approx(
        [*expected.coef_[0], *expected.intercept_], abs=0.02
    )
