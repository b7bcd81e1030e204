import io
import subprocess

import pytest

from edged.config.editing import apply_changes
from edged.errors import EdgedError
from edged.setup.installer import __main__ as installer_main
from edged.setup.installer import flags, paths, prompts
from edged.setup.installer.activation import Snapshot
from edged.setup.installer.settings_file import parse_settings
from tests.support.audio import ROOT

TEMPLATE = (ROOT / "systemd" / "edged.toml").read_text()


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def run_wizard(monkeypatch, broker):
    """A function that runs the wizard and returns the settings and password. It connects only to this test's broker."""

    def run_wizard(*arguments, answers=(), text=TEMPLATE, microphones=(), stdin=io.StringIO, port=broker.port):
        monkeypatch.setattr(prompts, "list_microphones", lambda: list(microphones))
        monkeypatch.setattr("sys.stdin", stdin("".join(f"{answer}\n" for answer in answers)))
        monkeypatch.setattr("getpass.getpass", input)
        options = flags.parse_flags(["--broker", "127.0.0.1", "--port", str(port), *arguments])
        wizard = prompts.SetupWizard(options, text, "", is_first_install=text == TEMPLATE)
        return parse_settings(wizard.build_settings_text()), wizard.password

    return run_wizard


def test_defaults_open_no_unauthenticated_port(run_wizard, capsys):
    settings, _ = run_wizard(microphones=["USB", "HAT"])
    assert (settings.microphone, settings.audio.device, settings.review.keep_audio) == (True, "USB", False)
    assert (settings.wyoming.listen, settings.web.listen) == (None, "0.0.0.0:8099")
    assert "answers in" in capsys.readouterr().out


def test_answers_are_stored_verbatim_and_match_equivalent_flags(run_wizard):
    room = 'Zoë\'s "den" \\1'
    answers = [room, "none", "whisper:10300", "no", "no", "a b", ' p"w ']
    settings, password = run_wizard(answers=answers, microphones=["USB"])
    assert (settings.node, settings.microphone, settings.web.listen) == (room, False, None)
    assert (settings.mqtt.username, settings.mqtt.password_file, password) == ("a b", paths.PASSWORD, ' p"w ')
    assert settings.wyoming.upstream == "tcp://whisper:10300"
    input_flags = "--room", room, "--microphone", "none", "--upstream", "whisper:10300", "--page", "none"
    assert run_wizard("--yes", *input_flags, "--username", "a b")[0] == settings


def test_invalid_answer_reprompts_on_terminal_and_fails_on_pipe(run_wizard):
    assert run_wizard(answers=["a/b", "hall"], stdin=FakeTerminal)[0].node == "hall"
    with pytest.raises(EdgedError, match="cannot hold /"):
        run_wizard(answers=["a/b", "hall"])


def test_wrong_password_is_detected_and_prompted_again(run_wizard, broker, tmp_path, capsys):
    (tmp_path / "passwords").write_text("me:right\n")
    subprocess.run(["mosquitto_passwd", "-U", tmp_path / "passwords"], check=True)
    broker.stop()
    broker.start(f"password_file {tmp_path / 'passwords'}")
    answers = ["", "", "no", "no", "me", "wrong", "yes", "", "", "", "", "right"]
    assert run_wizard(answers=answers, stdin=FakeTerminal, port=broker.restricted_port)[1] == "right"
    output = capsys.readouterr().out
    assert output.index("the broker refused") < output.index("answers in")


def test_reinstall_changes_only_settings_given_as_flags(run_wizard):
    text = 'Node = "hall"  # mine\nwyoming = {listen = "tcp://a:1", upstream = "tcp://b:2"}\n[MQTT]\nQos = 1\n'
    settings, _ = run_wizard("--upstream", "c:3", text=text, answers=["not a question"])
    assert (settings.node, settings.mqtt.qos, settings.web.listen) == ("hall", 1, None)
    assert (settings.wyoming.listen, settings.wyoming.upstream) == ("tcp://a:1", "tcp://c:3")
    assert apply_changes(text, {"node": "den"}) == text.replace("hall", "den")


def test_new_key_replaces_its_commented_example():
    example = '# listen = "0.0.0.0:8099"'
    assert apply_changes(TEMPLATE, {"web.listen": "a:1"}) == TEMPLATE.replace(example, 'listen = "a:1"')


def test_snapshot_reverts_changes_removals_and_additions(tmp_path):
    store, unit = tmp_path / "store", tmp_path / "unit"
    (store / "speakers").mkdir(parents=True)
    for name in "ab":
        (store / "speakers" / name).write_text(name)
    snapshot = Snapshot(tmp_path / "copy", [store, unit])
    snapshot.create()
    (store / "speakers" / "a").write_text("of a newer format")
    (store / "speakers" / "b").unlink()
    (store / "new" / "deep").mkdir(parents=True)
    unit.touch()
    snapshot.restore()
    contents = {path.name: path.is_dir() or path.read_text() for path in store.rglob("*")}
    assert contents == {"speakers": True, "a": "a", "b": "b"}
    assert not unit.exists()


def test_source_digest_depends_only_on_installed_files(tmp_path, monkeypatch):
    monkeypatch.setattr(installer_main, "CHECKOUT", tmp_path)
    digests = [installer_main.compute_source_digest()]
    for name, text in (("edged/web/a.js", "1"), ("edged/web/a.js", "2"), ("edged/__pycache__/a.pyc", ""), (".env", "")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        digests.append(installer_main.compute_source_digest())
    assert len(set(digests[:3])) == 3 and len(set(digests[2:])) == 1
