import copy
import json

import pytest

from edged.errors import RefusedError
from edged.messages import Message, encode_messages, join_messages
from edged.system.child_process import encode_error, raise_if_error


def test_codes_survive_joining_copying_and_a_child_process():
    subject = Message("a.wav and 2 more", "and_more", first="a.wav", count=2)
    error = RefusedError(join_messages([Message(f"{subject} is slow", "wrong_speed", label=subject), "no code"]))
    with pytest.raises(RefusedError, match=r"^a\.wav and 2 more is slow; no code$") as received:
        raise_if_error(json.loads(json.dumps(encode_error(copy.deepcopy(error)))))
    label = {"text": "a.wav and 2 more", "code": "and_more", "arguments": {"first": "a.wav", "count": 2}}
    assert encode_messages(str(received.value)) == [
        {"text": "a.wav and 2 more is slow", "code": "wrong_speed", "arguments": {"label": label}},
        {"text": "no code", "code": "", "arguments": {}},
    ]
