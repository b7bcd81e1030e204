from tests.support.adaptation import load_commands
from tests.support.web import list_speakers


def test_proxy_learns_as_a_source_of_its_own(proxy, mqtt_client):
    for command in load_commands("ljspeech")[:6] + load_commands("cori")[:4]:
        proxy.transcribe(command)
    assert proxy.daemon.stop() == 0
    assert {name: list(entry["learned"]) for name, entry in list_speakers().items()} == {
        "Ann": ["test/proxy"],
        "Bob": [],
    }
