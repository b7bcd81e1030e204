import hashlib
import random
from types import SimpleNamespace

from edged.daemon.decision_cache import DECISION_TTL_S, DecisionCache


def hash_text(text):
    return hashlib.sha256(text.encode()).hexdigest()


def make_command(text, speaker, satellite=None):
    reason = "match" if speaker else "unknown"
    return SimpleNamespace(text=f" {text}\n", speaker=speaker, reason=reason, utterance="", satellite=satellite)


def test_satellite_resolves_a_dispute_only_if_every_satellite_is_known():
    cache = DecisionCache()
    for speaker, satellite in (("Ann", "kitchen"), ("Bob", "hall")):
        cache.add_decision(make_command("lights", speaker, satellite), 0)
    assert cache.use_decision(hash_text("lights"), "a", 1, "hall")["speaker"] == "Bob"
    assert cache.use_decision(hash_text("lights"), "a", 1, "attic")["reason"] == "no_such_command"
    cache.add_decision(make_command("lights", "Ann"), 0)
    assert cache.use_decision(hash_text("lights"), "b", 1, "hall")["reason"] == "disputed"


def test_decision_expires_and_is_used_once_per_requester():
    cache = DecisionCache()
    cache.add_decision(make_command("lights", "Ann"), 0)
    requests = [("music", "a", 0), ("lights", "a", 1), ("lights", "a", 1), ("lights", "b", 2), ("lights", "c", 6)]
    names = [cache.use_decision(hash_text(text), requester, now)["speaker"] for text, requester, now in requests]
    assert names == [None, "Ann", None, "Ann", None]


def test_removed_speaker_is_not_returned_but_still_disputes():
    cache = DecisionCache()
    for speaker in ("Ann", "Bob"):
        cache.add_decision(make_command("lights", speaker), 0)
    cache.add_decision(make_command("music", "Ann"), 0)
    cache.erase_names(keep=["Bob"])
    assert cache.use_decision(hash_text("music"), "", 1)["speaker"] is None
    assert [cache.use_decision(hash_text("lights"), "", 1)["reason"] for _ in range(2)] == ["disputed"] * 2


def test_no_request_order_returns_another_speakers_name():
    rng, named_count = random.Random(0), 0
    for _ in range(300):
        cache, events = DecisionCache(), []
        for _ in range(rng.randint(1, 8)):
            start_s, command = rng.uniform(0, 12), (rng.choice("xy"), rng.choice(["Ann", "Bob", None]))
            events += [
                (start_s, False, command),
                (start_s + rng.uniform(0, rng.choice([0.2, DECISION_TTL_S])), True, command),
            ]
        for now, is_request, (text, speaker) in sorted(events):
            if not is_request:
                cache.add_decision(make_command(text, speaker), now)
            elif name := cache.use_decision(hash_text(text), "", now)["speaker"]:
                assert name == speaker
                named_count += 1
    assert named_count > 400
