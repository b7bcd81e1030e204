"""The flows that add a daemon, choose the speech-to-text entities to wrap, and link a speaker to a person."""

from collections.abc import Iterable, Mapping
from typing import Any, override

import probatio
from homeassistant.config_entries import (
    ConfigEntry,
    ConfigEntryState,
    ConfigFlow,
    ConfigFlowResult,
    ConfigSubentryFlow,
    OptionsFlowWithReload,
    SubentryFlowResult,
)
from homeassistant.const import CONF_ID, CONF_TOKEN, CONF_URL
from homeassistant.core import HomeAssistant, callback
from homeassistant.helpers import selector
from homeassistant.helpers.aiohttp_client import async_get_clientsession
from homeassistant.helpers.service_info.hassio import HassioServiceInfo

from .client import AuthenticationError, EdgedClient, EdgedError
from .const import CONF_ENGINES, CONF_PERSON, DOMAIN
from .daemon import Daemon
from .entities import get_reference, list_wrappable_engines, resolve_reference

CONF_SPEAKER = "speaker"
TOKEN_SCHEMA = probatio.Schema(
    {probatio.Required(CONF_TOKEN): selector.TextSelector({"type": selector.TextSelectorType.PASSWORD})}
)
CONNECTION_SCHEMA = probatio.Schema({probatio.Required(CONF_URL): selector.TextSelector()}).extend(TOKEN_SCHEMA.schema)


def _build_engines_schema(hass: HomeAssistant, selected: Iterable[str | None]) -> probatio.Schema:
    """Returns the form for choosing engines, in which the entity ids `selected` are suggested."""
    engines = list_wrappable_engines(hass)
    excluded = [entity_id for entity_id in hass.states.async_entity_ids("stt") if entity_id not in engines]
    key = probatio.Optional(CONF_ENGINES, description={"suggested_value": [name for name in selected if name]})
    config = selector.EntitySelectorConfig(filter={"domain": "stt"}, exclude_entities=excluded, multiple=True)
    return probatio.Schema({key: selector.EntitySelector(config)})


def _build_options(hass: HomeAssistant, user_input: dict[str, Any]) -> dict[str, Any]:
    names = list_wrappable_engines(hass)
    entity_ids = user_input.get(CONF_ENGINES, [])
    return {CONF_ENGINES: {get_reference(hass, entity_id): names.get(entity_id, entity_id) for entity_id in entity_ids}}


class EdgedConfigFlow(ConfigFlow, domain=DOMAIN):
    """Adds a daemon by its address and a source's token, or as the app announces it. Its instance id is unique."""

    _data: dict[str, str]
    _title: str

    @staticmethod
    @callback
    @override
    def async_get_options_flow(config_entry: ConfigEntry) -> EnginesFlow:
        return EnginesFlow()

    @classmethod
    @callback
    @override
    def async_get_supported_subentry_types(cls, config_entry: ConfigEntry) -> dict[str, type[ConfigSubentryFlow]]:
        return {CONF_PERSON: PersonLinkFlow}

    async def _test_connection(self, user_input: Mapping[str, str]) -> dict[str, str]:
        """Returns the form's errors for the address and token in `user_input`. If none, it adopts that daemon."""
        url, token = user_input[CONF_URL].strip().rstrip("/"), user_input[CONF_TOKEN].strip()
        url = url if "://" in url else f"http://{url}"
        try:
            info = await EdgedClient(async_get_clientsession(self.hass), url, token).fetch_info()
        except AuthenticationError:
            return {CONF_TOKEN: "invalid_auth"}
        except EdgedError:
            return {"base": "cannot_connect"}
        if not info["source"]:
            return {CONF_TOKEN: "not_a_source"}
        self._data, self._title = {CONF_URL: url, CONF_TOKEN: token}, f"edged {info['node']}"
        await self.async_set_unique_id(info[CONF_ID], raise_on_progress=False)
        return {}

    @override
    async def async_step_user(self, user_input: dict[str, Any] | None = None) -> ConfigFlowResult:
        errors = await self._test_connection(user_input) if user_input else {}
        if user_input and not errors:
            self._abort_if_unique_id_configured()
            return await self.async_step_engines()
        schema = self.add_suggested_values_to_schema(CONNECTION_SCHEMA, user_input)
        return self.async_show_form(step_id="user", data_schema=schema, errors=errors)

    @override
    async def async_step_hassio(self, discovery_info: HassioServiceInfo) -> ConfigFlowResult:
        """The app announces a new token at each start, which replaces that of an entry or of an earlier flow."""
        config = discovery_info.config
        self._data, self._title = {key: config[key] for key in (CONF_URL, CONF_TOKEN)}, discovery_info.name
        for flow in self._async_in_progress(match_context={"unique_id": config[CONF_ID]}):
            self.hass.config_entries.flow.async_abort(flow["flow_id"])
        await self.async_set_unique_id(config[CONF_ID])
        self._abort_if_unique_id_configured(updates=self._data)
        return await self.async_step_engines()

    async def async_step_engines(self, user_input: dict[str, Any] | None = None) -> ConfigFlowResult:
        """Asks which speech-to-text entities to wrap, and suggests all. This also confirms a discovery."""
        if user_input is not None:
            options = _build_options(self.hass, user_input)
            return self.async_create_entry(title=self._title, data=self._data, options=options)
        schema = _build_engines_schema(self.hass, list_wrappable_engines(self.hass))
        return self.async_show_form(step_id="engines", data_schema=schema)

    async def async_step_reauth(self, entry_data: Mapping[str, Any]) -> ConfigFlowResult:
        """Starts when the daemon refuses the token."""
        return await self.async_step_reauth_confirm()

    async def async_step_reauth_confirm(self, user_input: dict[str, Any] | None = None) -> ConfigFlowResult:
        """Asks for a new token."""
        return await self._update_connection("reauth_confirm", self._get_reauth_entry(), TOKEN_SCHEMA, user_input)

    async def async_step_reconfigure(self, user_input: dict[str, Any] | None = None) -> ConfigFlowResult:
        """Asks for the daemon's new address and token."""
        entry = self._get_reconfigure_entry()
        schema = self.add_suggested_values_to_schema(CONNECTION_SCHEMA, user_input or entry.data)
        return await self._update_connection("reconfigure", entry, schema, user_input)

    async def _update_connection(
        self, step_id: str, entry: ConfigEntry, schema: probatio.Schema, user_input: dict[str, Any] | None
    ) -> ConfigFlowResult:
        errors = await self._test_connection(entry.data | user_input) if user_input else {}
        if user_input and not errors:
            self._abort_if_unique_id_mismatch()
            return self.async_update_reload_and_abort(entry, data=self._data)
        return self.async_show_form(step_id=step_id, data_schema=schema, errors=errors)


class EnginesFlow(OptionsFlowWithReload):
    """Changes which speech-to-text entities are wrapped."""

    async def async_step_init(self, user_input: dict[str, Any] | None = None) -> ConfigFlowResult:
        """Shows the engines, with the wrapped ones selected."""
        if user_input is not None:
            return self.async_create_entry(data=_build_options(self.hass, user_input))
        selected = [resolve_reference(self.hass, reference) for reference in self.config_entry.options[CONF_ENGINES]]
        return self.async_show_form(step_id="init", data_schema=_build_engines_schema(self.hass, selected))


class PersonLinkFlow(ConfigSubentryFlow):
    """Links a speaker to a person. The subentry's unique id is the speaker's id, which survives a rename."""

    _speakers: dict[str, str]

    async def async_step_user(self, user_input: dict[str, Any] | None = None) -> SubentryFlowResult:
        """Asks for a speaker who has no link yet, and for the person."""
        if user_input is not None:
            speaker_id, person = user_input[CONF_SPEAKER], user_input[CONF_PERSON]
            title, data = f"{self._speakers[speaker_id]} → {person}", {CONF_PERSON: get_reference(self.hass, person)}
            return self.async_create_entry(title=title, data=data, unique_id=speaker_id)
        if (entry := self._get_entry()).state is not ConfigEntryState.LOADED:
            return self.async_abort(reason="cannot_connect")
        daemon: Daemon = entry.runtime_data
        if (speakers := await daemon.try_request(daemon.client.fetch_speakers())) is None:
            return self.async_abort(reason="cannot_connect")
        linked_ids = {link.unique_id for link in entry.subentries.values()}
        self._speakers = {speaker_id: name for speaker_id, name in speakers.items() if speaker_id not in linked_ids}
        if not self._speakers:
            return self.async_abort(reason="no_speakers")
        options = [selector.SelectOptionDict(value=key, label=name) for key, name in self._speakers.items()]
        fields = {
            probatio.Required(CONF_SPEAKER): selector.SelectSelector({"options": options, "sort": True}),
            probatio.Required(CONF_PERSON): selector.EntitySelector({"filter": {"domain": "person"}}),
        }
        return self.async_show_form(step_id="user", data_schema=probatio.Schema(fields))
