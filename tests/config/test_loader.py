import json
import re
import tomllib

import pytest

from edged.config import loader
from edged.config.loader import load_settings, to_environment
from edged.config.settings import Settings
from edged.errors import EdgedError
from tests.support.audio import ROOT


def test_flags_override_environment_which_overrides_file(tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text('node = "file"\nmodel = "campplus"\n[mqtt]\nhost = "file"\nport = 1\n')
    for name, value in {"NODE": "007", "MODEL": "hybrid", "MQTT__PORT": "2", "MQTT__USERNAME": "123"}.items():
        monkeypatch.setenv(f"EDGED_{name}", value)
    settings = load_settings(tmp_path / "a.toml", model="cepstral")
    assert (settings.model, settings.get_node_name(), settings.mqtt.address) == ("cepstral", "007", ("file", 2))
    assert settings.mqtt.username == "123"


def test_user_file_takes_precedence_over_system_file(tmp_path):
    loader.SYSTEM_FILE.write_text('node = "system"')
    (user_file := tmp_path / "config" / "edged" / "edged.toml").write_text('node = "user"')
    assert load_settings().node == "user"
    user_file.unlink()
    assert load_settings().node == "system"


def test_unquoted_decimal_keeps_its_digits_as_text(tmp_path):
    (tmp_path / "a.toml").write_text("node = 1.10\n[decisions]\nstrictness = +1.50\nforget_s = 1_200.0")
    settings = load_settings(tmp_path / "a.toml")
    assert settings.node == "1.10"
    assert (settings.decisions.strictness, settings.decisions.forget_s) == (1.5, 1200)


def test_file_may_have_bom_crlf_and_mixed_case(tmp_path):
    (tmp_path / "a.toml").write_bytes(
        '\ufeffNode = "Küche"\r\nMODEL = "Cepstral"\r\n[Codebook]\r\nQuantizer = "FCM"\r\n'.encode()
    )
    settings = load_settings(tmp_path / "a.toml")
    assert (settings.node, settings.model, settings.codebook.quantizer) == ("Küche", "cepstral", "fcm")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[mqtt]\nhots = 1", "mqtt.hots: unknown key"),
        (b"[mqtt]\nport = 0", "mqtt.port"),
        (b"[features]\nrate_hz = [1]", "features.rate_hz"),
        (b'node = "a/#"', "node: it is part of a topic"),
        (b"node = kitchen", "not valid TOML.*line 1"),
        (b'node = "a"\nNODE = "b"', "node is defined twice"),
        ('node = "a"'.encode("utf-16"), "not UTF-8"),
        (b'[mqtt]\npassword = "hunter2"', "a password needs a username"),
        (b'[wyoming]\nlisten = "tcp://127.0.0.1:1"', "needs both listen and upstream"),
        (b'[wyoming]\nlisten = "127.0.0.1:1"', "wyoming.listen: it must look like tcp://HOST:PORT"),
        (b'[web]\nlisten = ":8099"', "web.listen: it must look like HOST:PORT"),
        (b'[[sources]]\nname = "a"', "sources.0: a source needs either"),
        (b'[[sources]]\nName = "a"\nURL = "http://me:hunter2@a/"', "sources.0: .* rtsp://"),
        (b'[[sources]]\nname = "a"\nurl = "rtsp://me:hunter2/a"', "sources.0: .* rtsp://"),
        (b'[[sources]]\nname = "a"\ndevice = "b"\n' * 2, "'a' is the name of two nodes"),
    ],
)
def test_invalid_file_error_names_cause_but_not_password(tmp_path, content, cause):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(EdgedError, match=cause) as error:
        load_settings(tmp_path / "a.toml")
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("MQTT_HOST", "EDGED_MQTT_HOST"),
        ("MQTT__HOTS", "mqtt.hots"),
        ("FEATURES__FILTER", "features.filter"),
        ("MODEL", "model: it must be"),
    ],
)
def test_invalid_variable_error_names_key(monkeypatch, name, cause):
    monkeypatch.setenv(f"EDGED_{name}", "square")
    with pytest.raises(EdgedError, match=cause):
        load_settings()


def test_settings_round_trip_through_environment_and_json(monkeypatch):
    mqtt = {"username": "null", "password": '{"a": 1}', "tls": True}
    settings = Settings().with_changes(node="a b", features={"rate_hz": 8000}, mqtt=mqtt, decisions={"claim": "[1]"})
    settings = settings.with_changes(
        sources=[{"name": "Porch", "url": "rtsp://a:b@c/d"}, {"name": "hall", "device": "1"}]
    )
    for name, value in to_environment(settings).items():
        monkeypatch.setenv(name, value)
    assert load_settings() == settings
    assert Settings.from_dict(json.loads(json.dumps(settings.to_dict()))) == settings
    assert "a:b" not in repr(settings) and '"a": 1' not in repr(settings)


def test_default_node_name_is_stable_and_depends_on_data_dir(tmp_path):
    first, repeated, other = (Settings(data_dir=tmp_path / name).get_node_name() for name in "aab")
    assert first == repeated != other


def test_docs_list_every_setting_with_its_default():
    def flatten_defaults(section, prefix=""):
        for key, value in section.items():
            if isinstance(value, dict):
                yield from flatten_defaults(value, f"{key}.")
            else:
                yield prefix + key, None if key == "data_dir" else [] if value == () else value

    rows = re.findall(r"^\| `([\w.]+)` \| (?:`(.*?)`)?", (ROOT / "docs" / "settings.md").read_text(), re.M)
    documented = {key: tomllib.loads(f"x = {text}")["x"] if text else None for key, text in rows}
    assert documented == dict(flatten_defaults(Settings().to_dict()))


def test_examples_in_settings_template_are_valid(tmp_path):
    template = (ROOT / "systemd" / "edged.toml").read_text()
    (tmp_path / "a.toml").write_text(re.sub(r"^# (\w+ = |\[\[)", r"\1", template, flags=re.M))
    assert load_settings(tmp_path / "a.toml").mqtt.encrypted
