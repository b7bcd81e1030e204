import shutil

from edged.adaptation.coefficients import AdaptationCoefficients, get_adaptation_file
from edged.config.validation import decode_json
from tests.support.audio import CORPUS, needs_corpus
from tests.support.processes import run_tools


@needs_corpus
def test_fit_writes_a_file_with_the_bundled_measures(tmp_path):
    for condition in ("enroll", "other-session"):
        for directory in sorted((CORPUS / "dev" / "adults" / condition).iterdir())[:30:3]:
            shutil.copytree(directory, tmp_path / condition / directory.name)
    group, path = f"{tmp_path / 'enroll'},{tmp_path / 'other-session'}=2%", tmp_path / "adaptation.json"
    run_tools("fit-adaptation", group, "--homes", 9, "--out", path)
    fitted, bundled = (
        decode_json(each.read_bytes(), AdaptationCoefficients) for each in (path, get_adaptation_file("hybrid"))
    )
    assert fitted.cluster.weights.keys() == bundled.cluster.weights.keys()
    assert fitted.utterance.weights.keys() == bundled.utterance.weights.keys()
    assert fitted.cluster.weights["static_log_odds"] > 0 and fitted.utterance.weights["similarity"] > 0


def test_invalid_arguments_name_their_cause(tmp_path):
    for arguments, expected_error in [
        (("a,b=2%",), "--out"),
        (("a=2%", "--out", tmp_path / "a.json"), "ENROLL,TEST"),
        (("a,b=2%", "--out", tmp_path / "a.json", "--room", "room.flac"), "--noise"),
    ]:
        assert expected_error in run_tools("fit-adaptation", *arguments, expected_status=2).stderr
