import json

import numpy as np
import pytest

from edged import EdgedError, Household, InsufficientSpeechError
from edged.audio import RATE_HZ
from tests.support.audio import get_clip_path, load_clip, load_trimmed_clip, make_silence
from tests.support.models import write_tiny_model
from tests.support.processes import run_edged


@pytest.mark.parametrize("model", ["hybrid", "cepstral"])
def test_comparison_tells_speakers_apart_with_nobody_enrolled(model, data_dir):
    household = Household(model=model)
    same = household.compare_speakers(load_clip("john-1"), get_clip_path("john-2"))
    different = household.compare_speakers(load_clip("john-1"), load_clip("cori-1"))
    assert (same.same_speaker, different.same_speaker) == (True, False)
    assert same.confidence > 0.9 and different.confidence < 0.1
    assert household.compare_speakers(load_clip("cori-1"), load_clip("john-1")).confidence == different.confidence
    assert not data_dir.exists()


def test_score_is_cosine_of_unit_length_embeddings(household):
    clips = load_trimmed_clip("john-1")[:RATE_HZ], load_clip("john-enroll")
    first, second = map(household.extract_embedding, clips)
    assert (first.dtype, first.ndim, first.shape) == (np.float32, 1, second.shape)
    assert np.linalg.norm([first, second], axis=1) == pytest.approx([1, 1], abs=1e-5)
    comparison = household.compare_speakers(*clips)
    assert (comparison.score, comparison.same_speaker) == (pytest.approx(first @ second), True)


def test_clip_without_speech_is_refused_by_position(household):
    with pytest.raises(InsufficientSpeechError, match="no speech was found in the second clip"):
        household.compare_speakers(load_clip("john-1"), make_silence(2))
    with pytest.raises(InsufficientSpeechError, match="no speech was found in the audio"):
        household.extract_embedding([])


def test_onnx_model_without_coefficients_gives_only_a_score(tmp_path):
    household = Household(model=str(write_tiny_model(tmp_path / "tiny.onnx")))
    assert household.extract_embedding(load_clip("john-1")).shape == (80 * 80,)
    comparison = household.compare_speakers(load_clip("john-1"), load_clip("john-1"))
    assert (comparison.same_speaker, comparison.confidence, comparison.score) == (
        None,
        None,
        pytest.approx(1, abs=1e-4),
    )
    (tmp_path / "tiny.comparison.json").write_text("{}")
    with pytest.raises(EdgedError, match=r"tiny\.comparison\.json is not a readable file"):
        household.compare_speakers(load_clip("john-1"), load_clip("john-1"))


def test_compare_command_prints_decision(household):
    paths = [str(get_clip_path(name)) for name in ("john-1", "cori-1")]
    expected = {"files": paths} | household.compare_speakers(*paths).to_dict()
    assert json.loads(run_edged("compare", "--json", *paths).stdout) == expected
    assert run_edged("compare", *paths).stdout.startswith("different speakers  score ")
