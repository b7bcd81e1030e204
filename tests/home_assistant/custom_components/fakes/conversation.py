"""An LLM agent that uses the chat log as real ones do, and replies with the system prompt that a model would get."""

from homeassistant.components import conversation


class FakeAgent(conversation.ConversationEntity):
    """Uses the LLM APIs `api_ids`, and appends the (conversation id, text) of each message to `messages`."""

    entity_id, _attr_unique_id, _attr_name = "conversation.fake", "agent", "Fake"
    supported_languages = "*"

    def __init__(self):
        self.api_ids, self.messages = ["assist", "edged"], []

    async def _async_handle_message(self, user_input, chat_log):
        self.messages.append((chat_log.conversation_id, chat_log.content[-1].content))
        llm_context = user_input.as_llm_context("fakes")
        await chat_log.async_provide_llm_data(llm_context, self.api_ids, None, user_input.extra_system_prompt)
        reply = conversation.AssistantContent(self.entity_id, chat_log.content[0].content)
        chat_log.async_add_assistant_content_without_tools(reply)
        return conversation.async_get_result_from_chat_log(user_input, chat_log)


async def async_setup_entry(hass, entry, add_entities):
    add_entities([FakeAgent()])
