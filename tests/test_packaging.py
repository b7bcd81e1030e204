import subprocess
import sys

import pytest

from tests.support.audio import ROOT
from tests.support.docs import run_command, write_python_examples
from tests.support.wheel import activate_installation, install_package


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_demo_and_has_types(request, tmp_path, monkeypatch, source):
    if source == "wheel":
        site_directory = request.getfixturevalue("wheel_site_directory")
    elif (ROOT / ".git").exists():
        site_directory = install_package(f"git+{ROOT.as_uri()}", tmp_path / "site")
    else:
        pytest.skip("this is not a git checkout")
    activate_installation(site_directory, tmp_path, monkeypatch)
    assert '"speaker": "john", "reason": "match"' in run_command("edged-tools demo")
    scripts = write_python_examples(ROOT / "docs" / "api.md", tmp_path)
    with scripts[0].open("a") as file:
        file.write("reveal_type(edged.Household().identify('clip.wav').speaker)\n")
    report = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", *scripts], capture_output=True, text=True, check=False
    )
    assert report.returncode == 0 and 'type is "str | None"' in report.stdout, report.stdout
