"""Runs every example of docs/http.md from an installed wheel, in order, as its reader would."""

import json
import shlex
import sys

from edged_tools.fakes.wyoming import find_free_port
from tests.support import docs
from tests.support.audio import ROOT, join_clips, load_clip, write_wav


def test_examples_run_with_curl(installed_wheel, start_daemon, mqtt_client, tmp_path, monkeypatch):
    page = tmp_path / "http.md"
    page.write_text((ROOT / "docs" / "http.md").read_text().replace(":8099", f":{find_free_port()}"))
    (tmp_path / "config" / "edged" / "edged.toml").write_text("".join(docs.read_code_blocks(page, "toml")))
    write_wav(tmp_path / "alice.wav", load_clip("ljspeech-enroll"))
    write_wav(tmp_path / "clip.wav", load_clip("ljspeech-1"))
    write_wav(tmp_path / "meeting.wav", join_clips("ljspeech-1", "john-1", "ljspeech-2", "john-2"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    start_daemon(None)
    mqtt_client.wait_for_message("available", "online")

    lines = "".join(docs.read_code_blocks(page, "sh")).splitlines()
    (python_path,) = docs.write_python_examples(page, tmp_path)
    lines.append(f"TOKEN=$TOKEN {shlex.join([sys.executable, str(python_path)])}")
    script = "".join(f"{line}\nprintf '\\0'\n" for line in lines)
    outputs = dict(zip(lines, docs.run_command(script).split("\0"), strict=False))

    def get_output(text):
        (output,) = [output for line, output in outputs.items() if text in line]
        return output

    assert json.loads(get_output('/v1/identify"'))["speaker"] == "Alice"
    assert json.loads(get_output("/v1/verify"))["accepted"] and json.loads(get_output("/v1/compare"))["same_speaker"]
    assert " Alice " in get_output("/v1/diarize") and " speaker_1 " in get_output("/v1/diarize")
    assert json.loads(get_output("/v1/import")) == {"names": ["Alice"]}
    assert json.loads(get_output("/v1/commands/lookup"))["area"] == "hall"
    assert "edged_decisions_total{" in get_output("/metrics")
    assert [mqtt_client.wait_for_next("command")["text"] for _ in range(2)] == ["lights on", "what time is it"]
