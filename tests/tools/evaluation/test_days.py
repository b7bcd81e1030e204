from matplotlib.image import imread

from tests.support.audio import CORPUS, needs_corpus
from tests.support.processes import parse_json_lines, run_tools


@needs_corpus
def test_day_names_more_members_and_is_plotted(tmp_path, data_dir):
    for condition in ("enroll", "other-session"):
        for directory in sorted((CORPUS / "dev" / "adults" / condition).iterdir())[:18:3]:
            (tmp_path / condition).mkdir(exist_ok=True)
            (tmp_path / condition / directory.name).symlink_to(directory)
    options = "--test-seconds", 1.5, "--household", 3, "--strangers", 16, "--plot", tmp_path / "day.png", "--json"
    options += "--room", CORPUS / "train/rooms/phone_lecture1_hfrp_1.flac"  # clean speech leaves nothing to gain
    options += "--noise", CORPUS / "train/noises/boiler.opus"
    days = "--day", "visitors", "--day", "silent-member"
    visitors, silent = parse_json_lines(
        run_tools("evaluate", tmp_path / "enroll", tmp_path / "other-session", *options, *days)
    )
    static, adapted = (visitors["rates"][stage]["members_named"] for stage in ("static", "adapted"))
    assert (visitors["curve"]["0"], visitors["curve"]["12"]) == (static, adapted) and adapted > static
    assert silent["rates"]["adapted"]["visitors_named"] <= silent["rates"]["static"]["visitors_named"] + 0.1
    assert imread(tmp_path / "day.png").std() > 0 and not data_dir.exists()


def test_invalid_day_options_name_their_cause(speaker_directory):
    for options, expected_error in [
        (("--day", "week"), "visitors, alike"),
        (("--plot", "day.png"), "--day visitors"),
        (("--day", "visitors", "--enroll-seconds", 15), "needs 8 speakers"),
    ]:
        assert expected_error in run_tools("evaluate", speaker_directory, *options, expected_status=2).stderr
