from homeassistant.config_entries import ConfigFlow


class FakesConfigFlow(ConfigFlow, domain="fakes"):
    async def async_step_user(self, user_input=None):
        return self.async_create_entry(title="Fakes", data={})
