import hashlib
import sys

import pytest

from edged.cli.model import CAMPPLUS_HINT
from edged.config.loader import get_user_settings_file, load_settings
from edged.daemon.model_choice import ModelChoice
from edged.store.store import Store
from edged.weights.onnx_files import CAMPPLUS_FILE
from tests.support.audio import get_clip_path
from tests.support.models import write_tiny_model
from tests.support.processes import build_command, run_at_terminal, run_edged


@pytest.fixture
def download_command(data_dir):
    """`edged model download`, for which a tiny model is already present and has the pinned checksum."""
    (data_dir / "models").mkdir(parents=True)
    digest = hashlib.sha256(write_tiny_model(data_dir / "models" / CAMPPLUS_FILE).read_bytes()).hexdigest()
    program = f"from edged.weights import onnx_files; onnx_files.CAMPPLUS_SHA256 = {digest!r}; import edged.__main__"
    return sys.executable, "-c", program, "model", "download"


def test_download_switches_model_only_if_confirmed(download_command):
    path, text = get_user_settings_file(), 'node = "hall"  # upstairs\n\n[mqtt]\nhost = "broker"\n'
    path.write_text(text)
    path.chmod(0o640)
    assert 'To use it, set model = "campplus"' in run_at_terminal(*download_command, typed="n\n")
    assert path.read_text() == text

    assert str(path) in run_at_terminal(*download_command, typed="\n")
    assert path.read_text().replace('model = "campplus"\n', "") == text
    assert (load_settings().model, path.stat().st_mode & 0o777) == ("campplus", 0o640)
    assert "Use it" not in run_at_terminal(*download_command)


def test_switch_creates_settings_file_and_reports_override(download_command, tmp_path):
    env = {"XDG_CONFIG_HOME": str(tmp_path / "new"), "EDGED_MODEL": "hybrid"}
    assert "EDGED_MODEL overrides" in run_at_terminal(*download_command, typed="y\n", env=env)
    assert (tmp_path / "new" / "edged" / "edged.toml").read_text() == 'model = "campplus"\n'


def test_enrollment_suggests_campplus_only_at_terminal_and_if_hybrid_was_not_selected(data_dir):
    arguments = "enroll", "Bob", get_clip_path("john-enroll")
    assert CAMPPLUS_HINT in run_at_terminal(*build_command(*arguments))
    assert "campplus" not in run_edged(*arguments).stderr
    ModelChoice("hybrid", "too little memory").save(Store(data_dir))
    assert "campplus" not in run_at_terminal(*build_command(*arguments))
