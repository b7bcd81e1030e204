from edged import Household
from tests.support.audio import load_clip
from tests.support.models import write_tiny_model
from tests.support.processes import run_tools


def test_fitted_file_gives_onnx_model_a_confidence(speaker_directory, tmp_path):
    model = str(write_tiny_model(tmp_path / "tiny.onnx"))
    result = run_tools("--model", model, "fit-comparison", speaker_directory, "--held-out", speaker_directory)
    assert "On the held-out groups" in result.stdout and "0.9 to 0.99" in result.stdout
    household, clip = Household(model=model), load_clip("john-enroll")
    same, different = (household.compare_speakers(clip, load_clip(name)) for name in ("john-1", "cori-1"))
    assert (same.same_speaker, different.same_speaker) == (True, False)
