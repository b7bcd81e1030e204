from prometheus_client.parser import text_string_to_metric_families

from tests.support.audio import get_clip_path, join_clips, load_clip
from tests.support.processes import wait_until


def test_metrics_follow_decisions_the_source_and_the_broker(start_api, broker, mqtt_client):
    def get_value(name, **labels):
        text = api.send_request("GET /metrics").body.decode()
        assert not any(word in text for word in ("Ann", "Bob", "assist", "kitchen"))
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        (value,) = [item.value for item in samples if (item.name, item.labels) == (name, labels | {"node": "test"})]
        return value

    api = start_api(source="-")
    mqtt_client.wait_for_message("available", "online")
    assert get_value("edged_decisions_total", origin="stream", reason="match") == 0
    api.daemon.send_audio(join_clips("john-1", "cori-1"))
    api.send_request("POST /v1/identify", get_clip_path("john-1").read_bytes())
    api.send_command(load_clip("ljspeech-1"), satellite="kitchen")
    for origin, reason, count in (("stream", "match", 1), ("stream", "unknown", 1), ("http", "match", 2)):
        wait_until(lambda: get_value("edged_decisions_total", origin=origin, reason=reason) == count)  # noqa: B023
    wait_until(lambda: get_value("edged_decision_latency_seconds_count", origin="http") == 2)
    assert get_value("edged_decision_latency_seconds_sum", origin="stream") > 0
    assert (get_value("edged_lost_audio_seconds_total"), get_value("edged_broker_connected")) == (0, 1)

    mqtt_client.publish("mute/set", "ON")
    wait_until(lambda: get_value("edged_source_state", state="muted") == 1)
    assert get_value("edged_source_state", state="ok") == 0
    broker.stop()
    wait_until(lambda: get_value("edged_broker_connected") == 0)
