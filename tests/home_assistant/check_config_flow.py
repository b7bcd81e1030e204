"""The integration's flows and diagnostics, against a real daemon."""

import json

import pytest
from homeassistant.exceptions import ServiceValidationError
from homeassistant.helpers import translation
from homeassistant.helpers.service_info.hassio import HassioServiceInfo
from homeassistant.setup import async_setup_component
from integration import WRAPPER_ENGINE

from custom_components.edged.diagnostics import async_get_config_entry_diagnostics

APP_SCRIPT = (
    "import json, pathlib, sys; from edged.setup.app import Store, renew_credentials;"
    "print(json.dumps(renew_credentials(Store(pathlib.Path(sys.argv[1])))))"
)


async def assert_translated(hass, result, category="config"):
    """Asserts that the user has a text for each field, error and abort reason of the flow's `result`."""
    domain = result.get("translation_domain") or "edged"
    texts = await translation.async_get_translations(hass, "en", category.split(".")[0], [domain])
    keys = [f"error.{error}" for error in (result.get("errors") or {}).values()]
    if result["type"] == "abort":
        keys.append(f"abort.{result['reason']}")
    for field in result["data_schema"].schema if result["type"] == "form" else ():
        keys += [f"step.{result['step_id']}.{part}.{field}" for part in ("data", "data_description")]
    assert keys and not [key for key in keys if f"component.{domain}.{category}.{key}" not in texts]


def get_suggestion(form):
    (key,) = form["data_schema"].schema
    return key.description["suggested_value"]


async def test_user_flow_recovers_from_each_error_and_adds_a_daemon_once(home, hass, integration):
    await integration.start_daemon()
    flows, token = hass.config_entries.flow, integration.create_token("--source", "assist", "source")
    form = await flows.async_init("edged", context={"source": "user"})
    for changes, errors in (
        ({"url": f"127.0.0.1:{home.proxy_port}"}, {"base": "cannot_connect"}),
        ({"url": "http://[no address"}, {"base": "cannot_connect"}),
        ({"url": f"{integration.address}/elsewhere"}, {"base": "cannot_connect"}),
        ({"token": "edged_wrong"}, {"token": "invalid_auth"}),
        ({"token": integration.create_token("plain")}, {"token": "not_a_source"}),
        ({"url": f" http://{integration.address}/", "token": f"{token}\n"}, None),
    ):
        form = await flows.async_configure(form["flow_id"], {"url": integration.address, "token": token} | changes)
        assert form["errors"] == errors
        await assert_translated(hass, form)
    assert get_suggestion(form) == ["stt.fake"]
    entry = (await flows.async_configure(form["flow_id"], {"engines": ["stt.fake"]}))["result"]
    assert (entry.title, entry.data) == ("edged kitchen", {"url": f"http://{integration.address}", "token": token})
    assert hass.states.get(WRAPPER_ENGINE).state == "unknown"

    result = await flows.async_init("edged", context={"source": "user"}, data=dict(entry.data))
    assert result["reason"] == "already_configured"
    await assert_translated(hass, result)
    diagnostics = await async_get_config_entry_diagnostics(hass, entry)
    assert (diagnostics["daemon"]["node"], diagnostics["engines"]) == ("kitchen", ["stt.fake"])
    assert not [secret for secret in (token, integration.address, "Bob") if secret in json.dumps(diagnostics)]

    form = await hass.config_entries.options.async_init(entry.entry_id)
    await assert_translated(hass, form, "options")
    assert get_suggestion(form) == ["stt.fake"]
    assert form["data_schema"].schema["engines"].config["exclude_entities"] == [WRAPPER_ENGINE]
    await hass.config_entries.options.async_configure(form["flow_id"], {})
    await hass.async_block_till_done()
    assert hass.states.get(WRAPPER_ENGINE) is None
    await hass.config_entries.async_remove(entry.entry_id)
    with pytest.raises(ServiceValidationError, match="No edged is set up"):
        await integration.get_speaker("anything")


async def test_revoked_token_starts_reauthentication_and_commands_go_on(home, hass, integration):
    await integration.set_up_wrapper()
    await integration.use_agent()
    home.run_edged("tokens", "revoke", "home-assistant")
    assert await integration.get_prompt_speakers("john-music") == [None]
    assert await hass.config_entries.async_reload(integration.entry.entry_id)  # as after a restart
    assert await integration.get_prompt_speakers("john-music") == [None]
    flows = hass.config_entries.flow
    (flow,) = flows.async_progress_by_handler("edged")
    form = await flows.async_configure(flow["flow_id"], {"token": integration.token})
    assert form["errors"] == {"token": "invalid_auth"}
    await assert_translated(hass, form)
    token = integration.create_token("--source", "assist", "new")
    assert (await flows.async_configure(flow["flow_id"], {"token": token}))["reason"] == "reauth_successful"
    await hass.async_block_till_done()
    assert await integration.get_prompt_speakers("john-music") == ["Bob"]

    url = f"http://{integration.address.replace('127.0.0.1', 'localhost')}"
    for unique_id, reason in ((integration.entry.unique_id, "reconfigure_successful"), ("other", "unique_id_mismatch")):
        hass.config_entries.async_update_entry(integration.entry, unique_id=unique_id)
        form = await flows.async_init(
            "edged", context={"source": "reconfigure", "entry_id": integration.entry.entry_id}
        )
        await assert_translated(hass, form)
        result = await flows.async_configure(form["flow_id"], {"url": url, "token": token})
        assert (result["reason"], integration.entry.data["url"]) == (reason, url)
        await assert_translated(hass, result)
        await hass.async_block_till_done()


async def test_app_is_added_without_typing_and_renews_its_token(home, hass, integration, tmp_path):
    await integration.start_daemon()
    flows = hass.config_entries.flow

    async def announce_app():
        config = json.loads(home.run_python(APP_SCRIPT, tmp_path / "data")) | {"url": f"http://{integration.address}"}
        discovery_info = HassioServiceInfo(config, name="edged", slug="edged", uuid="0" * 32)
        return await flows.async_init("edged", context={"source": "hassio"}, data=discovery_info)

    await announce_app()
    form = await announce_app()  # the app has restarted before the user confirms
    assert len(flows.async_progress_by_handler("edged")) == 1
    entry = (await flows.async_configure(form["flow_id"], {"engines": get_suggestion(form)}))["result"]
    assert hass.states.get(WRAPPER_ENGINE)
    assert (await integration.get_speaker("anything"))["reason"] == "no_such_command"

    home.run_python(APP_SCRIPT, tmp_path / "data")  # a command comes between a restart and its announcement
    assert (await integration.get_speaker("anything"))["reason"] == "unavailable"
    await hass.async_block_till_done()
    assert (await announce_app())["reason"] == "already_configured"
    await hass.async_block_till_done()
    assert (await integration.get_speaker("anything"))["reason"] == "no_such_command"
    assert hass.config_entries.async_entries("edged") == [entry]
    assert not flows.async_progress_by_handler("edged")


async def test_link_flow_says_why_it_cannot_link(home, hass, integration):
    await integration.set_up_wrapper()
    assert await async_setup_component(hass, "person", {"person": [{"id": "robert", "name": "Robert"}]})

    async def start_flow():
        handler = (integration.entry.entry_id, "person")
        result = await hass.config_entries.subentries.async_init(handler, context={"source": "user"})
        await assert_translated(hass, result, "config_subentries.person")
        return result.get("reason")

    assert await start_flow() is None
    for speaker in ("Ann", "Bob"):
        await integration.link_person(speaker, "person.robert")
    assert await start_flow() == "no_speakers"
    home.kill_daemon()
    assert await start_flow() == "cannot_connect"
    await hass.config_entries.async_unload(integration.entry.entry_id)
    assert await start_flow() == "cannot_connect"
