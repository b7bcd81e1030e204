"""The topics under edged/<node>/."""

from enum import StrEnum


class Topic(StrEnum):
    """A topic relative to edged/<node>/. docs/mqtt.md describes each payload."""

    AVAILABLE = "available"
    IDENTIFY = "identify"
    EARLY = "identify/early"
    VERIFY_REQUEST = "verify/request"
    VERIFY_CHALLENGE = "verify/challenge"
    VERIFY = "verify"
    SPEAKER = "speaker"
    HEARD = "heard"  # followed by /<speaker key>; the speaker was recognized
    PLACE = "place"  # followed by /<speaker key>; the speaker's location
    COMMAND = "command"
    COMMAND_SPEAKER = "command/speaker"
    COMMAND_REQUEST = "command/request"
    COMMAND_ANSWER = "command/answer"
    MUTE_SET = "mute/set"
    MUTE_STATE = "mute/state"
    ENROLL_REQUEST = "enroll/request"
    ENROLL_NAME_SET = "enroll/name/set"
    ENROLL_NAME_STATE = "enroll/name/state"
    ENROLL = "enroll"
    HEALTH = "health"
    PROBE = "probe"

    def for_node(self, node: str) -> str:
        """Returns the full topic for `node`."""
        return f"edged/{node}/{self}"


REQUEST_TOPICS = (Topic.VERIFY_REQUEST, Topic.MUTE_SET, Topic.ENROLL_REQUEST)
