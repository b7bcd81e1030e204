"""An enrollment from the page publishes its final state on MQTT."""

import pytest

from tests.support.audio import join_clips
from tests.support.web import WebDaemon


@pytest.fixture
def web_daemon(enrolled_store, start_daemon, mqtt_client):
    web_daemon = WebDaemon(start_daemon)
    mqtt_client.wait_for_message("available", "online")
    return web_daemon


def record_speech(web_daemon, name, clip_prefix):
    """Returns the body of the requests about that enrollment."""
    status, enrollment = web_daemon.post("start_enrollment", {"node": "test", "name": name, "ignore": False})
    assert status == 200
    web_daemon.daemon.send_audio(join_clips(f"{clip_prefix}-enroll", f"{clip_prefix}-2", f"{clip_prefix}-1"))
    return {"id": enrollment["id"]}


def test_stored_enrollment_ends_in_done_and_cannot_be_cancelled(web_daemon, mqtt_client):
    body = record_speech(web_daemon, "Cy", "cori")
    assert "Cy is enrolled" in mqtt_client.wait_for_message("enroll", state="done", progress=1)["message"]
    assert web_daemon.post("cancel_enrollment", body)[1]["state"] == "done"


def test_refused_enrollment_ends_in_failed_and_can_still_be_confirmed(web_daemon, mqtt_client):
    body = record_speech(web_daemon, "Ann", "cori")
    assert "does not sound like Ann" in mqtt_client.wait_for_message("enroll", state="failed")["message"]
    assert web_daemon.post("cancel_enrollment", {"id": "another"})[1]["state"] == "lost"
    assert web_daemon.post("enrollment", body)[1]["state"] == "refused"
    assert web_daemon.post("confirm_enrollment", body)[1]["state"] == "done"
    mqtt_client.wait_for_message("enroll", state="done", speaker="Ann")
