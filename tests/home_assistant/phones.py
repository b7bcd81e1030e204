"""Phones that are registered with Home Assistant's own mobile_app, and get its pushes on loopback."""

import asyncio
import json
import secrets
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer
from homeassistant.components import webhook
from homeassistant.helpers import device_registry
from homeassistant.setup import async_setup_component
from homeassistant.util.aiohttp import MockRequest

TIMEOUT_S = 120


class Phone:
    def __init__(self, hass):
        self._hass, self._webhook_id = hass, secrets.token_hex()
        self.notifications, self.device_id = asyncio.Queue(), None

    async def register(self, name, push_url):
        user = await self._hass.auth.async_create_user(name)
        data = dict.fromkeys(
            ("app_id", "app_name", "app_version", "manufacturer", "model", "os_name", "os_version"), "x"
        )
        data |= {"device_name": name, "user_id": user.id, "webhook_id": self._webhook_id, "supports_encryption": False}
        data["app_data"] = {"push_url": push_url, "push_token": name}
        flow = await self._hass.config_entries.flow.async_init(
            "mobile_app", context={"source": "registration"}, data=data
        )
        await self._hass.async_block_till_done()
        (device,) = device_registry.async_entries_for_config_entry(
            device_registry.async_get(self._hass), flow["result"].entry_id
        )
        self.device_id = device.id

    async def read_notification(self):
        """Returns the next notification, after the time that Home Assistant needs to start waiting for a tap."""
        notification = await asyncio.wait_for(self.notifications.get(), TIMEOUT_S)
        await asyncio.sleep(1)
        return notification

    async def tap_button(self, notification, title):
        """Sends what the app sends for a tap on the button `title` of `notification`."""
        (action,) = [button["action"] for button in notification["data"]["actions"] if button["title"] == title]
        data = {"event_type": "mobile_app_notification_action", "event_data": {"action": action}}
        request = MockRequest(json.dumps({"type": "fire_event", "data": data}).encode(), "test", "POST")
        assert (await webhook.async_handle_webhook(self._hass, self._webhook_id, request)).status == 200


@asynccontextmanager
async def register_phones(hass, *names):
    """Yields a `Phone` for each of the device names `names`."""
    phones = {name: Phone(hass) for name in names}

    async def receive_push(request):
        notification = await request.json()
        phones[notification["push_token"]].notifications.put_nowait(notification)
        return web.json_response({})

    app = web.Application()
    app.router.add_post("/", receive_push)
    async with TestServer(app, host="127.0.0.1") as server:
        assert await async_setup_component(hass, "mobile_app", {})
        for name, phone in phones.items():
            await phone.register(name, str(server.make_url("/")))
        yield list(phones.values())
