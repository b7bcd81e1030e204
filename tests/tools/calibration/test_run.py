import soxr

from edged.backend.calibration import read_coefficients
from edged.household import Household
from edged.models.pretrained import UNUSED_MEASURES
from edged_tools.calibration.fitting import MEASURE_NAMES
from tests.support.audio import load_clip, write_wav
from tests.support.models import write_tiny_model
from tests.support.processes import parse_json_lines, run_tools


def test_fit_decision_calibrates_custom_onnx_model(enrolled_store, tmp_path):
    for voice in ("john", "ljspeech", "cori"):
        for speed in (0.7, 0.82, 1, 1.18, 1.36):
            for suffix, duration_s in {"enroll": 7, "1": 3, "2": 3}.items():
                samples = soxr.resample(load_clip(f"{voice}-{suffix}"), 16000 * speed, 16000)[: duration_s * 16000]
                split = "enroll" if suffix == "enroll" else "test"
                write_wav(tmp_path / split / f"{voice} {speed}" / f"{suffix}.wav", samples)
    model, directories = str(write_tiny_model(tmp_path / "custom.onnx")), (tmp_path / "enroll", tmp_path / "test")
    env, group, crossed = {"EDGED_MODEL": model}, ",".join(map(str, directories)), ("--crossed", tmp_path / "folds")
    assert "needs 12" in run_tools("fit-decision", group, "--only", "john*", env=env, expected_status=2).stderr
    assert Household(enrolled_store, model=model).identify(load_clip("john-1")).reason == "uncalibrated"

    assert "got 'pitch'" in run_tools("fit-decision", group, "--without", "pitch", env=env, expected_status=2).stderr

    options = "--homes", 1, "--without", "znorm_offset", *crossed
    assert "one room" in run_tools("fit-decision", f"{group}=10%", *options, env=env).stdout
    unused = {"znorm_offset", *UNUSED_MEASURES}
    assert read_coefficients(tmp_path / "custom.decision.json").weights.keys() == set(MEASURE_NAMES) - unused
    household = Household(enrolled_store, model=model)
    assert [household.identify(load_clip(name)).speaker for name in ("john-1", "cori-1")] == ["Bob", None]

    # Folds of 8 and 7 speakers give 2 + 2 households of three. Without the folds, the 15 speakers would give 5.
    (results,) = parse_json_lines(run_tools("evaluate", *directories, "--household", 3, *crossed, "--json", env=env))
    assert results["households"]["households"] == 2 + 2
