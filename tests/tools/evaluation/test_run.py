import base64
import csv
import io
import re
from pathlib import Path

from matplotlib.image import imread

from tests.support.audio import CORPUS, needs_corpus
from tests.support.processes import parse_json_lines, run_tools


def test_evaluate_prints_json_and_creates_no_store(speaker_directory, tmp_path, data_dir):
    options = ("--enroll-seconds", 15, "--household", 2, "--json", "--html", tmp_path / "report.html")
    (results,) = parse_json_lines(run_tools("evaluate", speaker_directory, *options))
    clips, rates = results["clips"], results["households"]["rates"]
    assert (clips["clips"], clips["identified"]["value"], clips["eer"]["value"]) == (6, 1, 0)
    assert (rates["members_named"]["value"], rates["strangers_named"]["value"]) == (1, 0)
    assert 0.6 <= results["households"]["latency_s"] <= 1.6
    assert not data_dir.exists()


def test_report_lists_confusions_escapes_names_and_embeds_images(speaker_directory, tmp_path):
    john, report_path = speaker_directory / "john", tmp_path / "report.html"
    (john / "later clips" / "é 2.opus").unlink()
    (speaker_directory / "Zoë <b>$1$" / "later clips" / "é 1.opus").rename(john / "mislabeled.opus")
    output = run_tools("evaluate", speaker_directory, "--enroll-seconds", 15, "--html", report_path).stdout
    assert re.search(r"john +Zoë <b>\$1\$ +1 +1", output)
    html = report_path.read_text()
    assert "Zoë &lt;b&gt;" in html
    images = [imread(io.BytesIO(base64.b64decode(uri.split(",")[1]))) for uri in re.findall('src="(.*?)"', html)]
    assert [image.std() > 0 for image in images] == [True, True]


def test_csv_has_every_trial_and_escapes_formulas(speaker_directory, tmp_path):
    (speaker_directory / "john").rename(speaker_directory / "=1+1")
    run_tools("evaluate", speaker_directory, "--enroll-seconds", 15, "--csv", tmp_path / "trials.csv")
    with (tmp_path / "trials.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 6 * 3
    assert {row["speaker"] for row in rows} == {"'=1+1", "Mary Ann", "Zoë <b>$1$"}
    for row in rows:
        assert (row["speaker"] == row["enrolled"]) == (row["target"] == "1")
        assert (float(row["score"]) > float(row["threshold"])) == (row["target"] == "1")
        assert Path(row["file"]).parent == speaker_directory / row["speaker"].lstrip("'") / "later clips"
    assert len({row["file"] for row in rows}) == 6


@needs_corpus
def test_households_of_real_children_reject_impostors():
    children = CORPUS / "dev" / "children"
    result = run_tools("evaluate", children / "enroll", children / "same-session", "--household", 5, "--json")
    (results,) = parse_json_lines(result)
    assert results["clips"]["eer"]["value"] <= 0.045
    assert results["households"]["rates"]["members_named"]["value"] >= 0.5  # loose: there are only three households
    assert results["households"]["rates"]["strangers_named"]["value"] <= 0.05
