"""Runs the documentation's examples from an installed wheel. An example of `edged` is run unless a pattern excludes it.

check_tools.py runs those of `edged-tools`, and tests/web/test_http_docs.py those of http.md.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from edged_tools.fakes.wyoming import find_free_port
from tests.support import docs
from tests.support.audio import join_clips
from tests.support.processes import parse_json_lines, run_edged, wait_until

NEEDS_DAEMON = r"^edged (web|recent|teach|nodes)\b"
NEEDS_MICROPHONE_OR_NETWORK = r"^edged (enroll \S+$|run\b|monitor\b|doctor\b|model download)"

PARSE_COMMANDS = """
import json, sys
from edged.cli.main import app
from edged_tools.cli import app as tools_app

for program, *arguments in json.load(sys.stdin):
    (app if program == "edged" else tools_app)([*arguments, "--help"], program, standalone_mode=False)
"""


PYTHON_PAGES = [page for page in docs.PAGES if docs.read_code_blocks(page, "python") and page.name != "http.md"]


@pytest.mark.parametrize("page", PYTHON_PAGES, ids=lambda page: page.name)
def test_python_examples_print_documented_output(page, example_files, tmp_path):
    scripts = docs.write_python_examples(page, tmp_path)
    output = "".join(subprocess.check_output([sys.executable, script], text=True) for script in scripts)
    assert output == "".join(docs.read_code_blocks(page, "text"))


def test_commands_succeed(example_files, data_dir, monkeypatch):
    archive = next((data_dir / "speakers").glob("ann-*.zip"))
    conflict_copy = shutil.copy(archive, archive.with_suffix(".sync-conflict-20270109-041500-ABCDEFG.zip"))
    monkeypatch.setenv("CONFLICT_COPY", str(conflict_copy))
    commands = docs.select_commands("^edged ", f"{NEEDS_DAEMON}|{NEEDS_MICROPHONE_OR_NETWORK}")
    assert "edged enroll Ann memo.m4a clips/" in commands
    for command in commands:
        docs.run_command(command)


def test_commands_of_running_daemon_succeed(example_files, start_daemon, mqtt_client):
    retired_daemon = start_daemon(node="kitchen")
    mqtt_client.wait_for_message("/edged/kitchen/available", "online")
    retired_daemon.stop()
    mqtt_client.wait_for_message("/edged/kitchen/available", "offline")
    daemon = start_daemon(review__keep_audio=True, web__listen=f"127.0.0.1:{find_free_port()}")
    mqtt_client.wait_for_message("available", "online")
    daemon.send_audio(join_clips("ljspeech-1", "ljspeech-2"))
    entries = wait_until(lambda: len(entries := parse_json_lines(run_edged("recent", "--json"))) > 1 and entries)
    commands = docs.select_commands(NEEDS_DAEMON)
    assert len(commands) >= 5
    for command in commands:
        utterance_ids = (entry["utterance"] for entry in entries)
        docs.run_command(re.sub(r"\b[0-9a-f]{6}-\d+\b", lambda _, ids=utterance_ids: next(ids), command))


def test_every_command_has_known_flags(installed_wheel):
    commands = [shlex.split(docs.include_optional_flags(command)) for command in docs.select_commands("edged")]
    arguments = [[word for word in words if not re.match(r"EDGED_\w+=", word)] for words in commands]
    assert len(arguments) > 30
    options = {"input": json.dumps(arguments), "text": True, "stdout": subprocess.DEVNULL}
    subprocess.run([sys.executable, "-c", PARSE_COMMANDS], check=True, **options)


def test_settings_examples_are_valid(installed_wheel, tmp_path):
    paths = []
    for page in docs.PAGES:
        for index, block in enumerate(docs.read_code_blocks(page, "toml")):
            paths.append(path := tmp_path / f"{page.stem}-{index}.toml")
            path.write_text(block)
    assert paths
    program = "import sys, edged\nfor path in sys.argv[1:]: edged.Household(config=path)"
    subprocess.run([sys.executable, "-c", program, *paths], check=True)
