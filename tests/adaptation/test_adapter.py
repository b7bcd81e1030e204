"""Adaptation through real streams. Ann is ljspeech, Bob is john, and cori is not enrolled."""

import numpy as np
import pytest

from edged.adaptation import adapter as adapter_module
from edged.adaptation.profiles import MAX_CODEWORDS, MAX_UTTERANCES
from edged.backend import interface
from edged.events import Mute
from edged.household import Household
from edged.scoring.decisions import Identification
from edged.speakers import loader
from edged.stream import Stream
from tests.support.adaptation import join_commands, load_commands, make_day
from tests.support.audio import load_clip, split_randomly


class AdaptingSource:
    """A stream of `household` whose adapter is accessible."""

    def __init__(self, household, profiles=()):
        self.household, self.adapter = household, household.create_adapter(profiles)
        self.stream = household.stream(adapter=self.adapter)

    def hear_audio(self, samples):
        """Streams `samples`, and returns the final decisions once they have been learned from."""
        decisions = self.stream.push(samples) + self.stream.finish()
        self.adapter.update_profiles()
        return [decision for decision in decisions if decision.final]

    def decide_clip(self, name):
        """Returns the first final decision on the clip `name`, without learning from it."""
        return decide_clip(self.adapter.get_gallery(), self.household.settings, name)

    def get_learned_names(self):
        self.adapter.get_gallery()
        names = {person.id: person.name for person in self.household.people()}
        return {names[key] for key in self.adapter.profiles}

    def get_cohort_weights(self):
        evidence = self.decide_clip("john-1").evidence
        scorer = evidence.gallery.scorer
        batch = scorer.compute_scores(evidence.features)
        return scorer.learned.compute_measures(batch, np.float32([1]), batch.scores)["cohort_weight"]


def decide_clip(gallery, settings, name):
    stream = Stream(lambda: gallery, settings)
    return next(decision for decision in stream.push(load_clip(name)) + stream.finish() if decision.final)


@pytest.fixture
def source(enrolled_store):
    return AdaptingSource(Household(enrolled_store))


def test_only_the_member_who_spoke_is_learned_and_scores_do_not_change(source):
    before = {name: source.decide_clip(name) for name in ("john-1", "ljspeech-1")}
    source.hear_audio(make_day("john", "cori"))
    assert source.get_learned_names() == {"Bob"}
    bob, ann = source.decide_clip("john-1"), source.decide_clip("ljspeech-1")
    assert (bob.speaker, bob.score) == ("Bob", before["john-1"].score)
    assert bob.threshold != before["john-1"].threshold
    assert (ann.speaker, ann.score, ann.threshold) == (
        "Ann",
        before["ljspeech-1"].score,
        before["ljspeech-1"].threshold,
    )
    assert source.decide_clip("cori-1").speaker is None


def test_adapted_codebook_fits_the_members_speech_better(source):
    source.hear_audio(join_commands([np.diff(command) for command in load_commands("john")[:8]]))  # a brighter channel
    (decision,) = source.hear_audio(join_commands([np.diff(load_commands("john")[8])]))
    assert decision.evidence.features["codebook_gain"][0].tolist() == [0, pytest.approx(5, abs=4.5)]


def test_repeated_clip_counts_once(source):
    commands = load_commands("ljspeech")
    source.hear_audio(join_commands([np.pad(commands[0], (37 * shift, 0)) * (1 - shift / 10) for shift in range(8)]))
    assert source.get_learned_names() == set()
    source.hear_audio(join_commands(commands[:5] * 3))
    assert [profile.utterance_count <= 5 for profile in source.adapter.profiles.values()] == [True]


def test_ignored_and_mixed_speech_is_not_learned(source):
    stream = Stream(source.adapter.get_gallery, source.household.settings)
    finals = [decision for decision in stream.push(make_day("john")) if decision.final]
    for reason, expected_names in (("mixed", set()), ("unknown", {"Bob"})):
        for decision in finals:
            source.adapter.add_utterance(Identification(None, reason), decision.evidence, decision.cepstra)
        source.adapter.update_profiles()
        assert source.get_learned_names() == expected_names
    source.household.set_ignored("Ann", True)
    source.hear_audio(make_day("ljspeech"))
    assert source.get_learned_names() == {"Bob"}


def test_clusters_are_verified_against_the_enrollment_and_not_the_profile(source, tmp_path):
    other = Household(tmp_path / "other")
    other.enroll("Bob", load_clip("cori-enroll"))
    (other_source := AdaptingSource(other)).hear_audio(make_day("cori"))
    (profile,) = other_source.adapter.profiles.values()
    bob = source.household.get_gallery().speakers[1]
    wrong_profile = type(profile)(bob.id, "", (), *(getattr(profile, name) for name in profile.__slots__[3:]))
    poisoned = AdaptingSource(source.household, [wrong_profile])
    poisoned.hear_audio(join_commands(load_commands("cori")[6:]))
    assert poisoned.adapter.profiles == {bob.id: wrong_profile}


def test_stricter_speaker_is_learned_less_readily(source):
    source.household.set_strictness("Bob", 20)
    source.hear_audio(make_day("john", "ljspeech"))
    assert source.get_learned_names() == {"Ann"}


@pytest.mark.parametrize("change", ["mute", "enrollment"])
def test_cohort_is_cleared_and_profiles_stay(source, change):
    source.hear_audio(make_day("john", "cori"))
    assert source.get_cohort_weights()[0] > 0
    if change == "mute":
        source.stream.send(Mute(True))
    else:
        source.household.enroll("Cora", load_clip("cori-enroll"))
    assert (source.get_cohort_weights()[0], source.get_learned_names()) == (0, {"Bob"})


@pytest.mark.parametrize(
    ("change_household", "expected_names"),
    [
        (lambda home, _: home.rename("Bob", "Rob"), {"Ann", "Rob"}),
        (lambda home, _: home.enroll("Bob", load_clip("john-2")), {"Ann", "Bob"}),
        (lambda home, _: home.reset_adaptation("bob"), {"Ann"}),
        (lambda home, _: home.reset_adaptation(), set()),
        (lambda home, _: home.remove("Bob"), {"Ann"}),
        (lambda home, added: home.remove_recordings("Bob", added), {"Ann"}),
        (lambda home, added: home.move("Bob", "Ann", added, force=True), set()),
        (lambda home, _: home.merge("Bob", "Ann", force=True), set()),
        (lambda home, _: home.import_from(home.store.directory / "bob.zip", replace=True), {"Ann"}),
    ],
    ids=["rename", "add", "reset", "reset all", "remove", "remove recording", "move", "merge", "replace"],
)
def test_change_by_another_process_keeps_or_resets_profiles(source, change_household, expected_names):
    other_process = Household(source.household.settings)
    (added,) = other_process.enroll("Bob", load_clip("john-1")).added.values()
    other_process.export_to(other_process.store.directory / "bob.zip", ["Bob"])
    source.hear_audio(make_day("john", "ljspeech"))
    change_household(other_process, added)
    assert source.get_learned_names() == expected_names


def test_memory_is_bounded_and_a_talkative_stranger_evicts_no_profile(source, monkeypatch):
    monkeypatch.setattr(adapter_module, "MAX_UNASSIGNED", 4)
    for _ in range(3):  # each mute makes the profile a prior for the next
        source.hear_audio(make_day("ljspeech", count=9))
        source.adapter.clear_utterances()
    source.hear_audio(np.concatenate([make_day("ljspeech", count=5), make_day("cori", count=10)]))
    (profile,) = source.adapter.profiles.values()
    assert profile.utterance_count == MAX_UTTERANCES and len(profile.embeddings) <= MAX_CODEWORDS
    assert len(source.adapter._observations) <= 5 + 4


def test_decisions_do_not_depend_on_how_audio_arrives(household):
    audio, results = make_day("john", "cori"), []
    for blocks in ([audio], split_randomly(np.random.default_rng(0), audio)):
        stream = household.stream()
        results.append([decision for block in blocks for decision in stream.push(block)])
    static = Household(household.settings, adaptation={"enabled": False}).stream().push(audio)
    assert results[0] == results[1] != static


def test_files_are_not_learned_from_and_cepstral_does_not_adapt(household):
    first = household.identify(load_clip("john-1"))
    for command in load_commands("john")[:6]:
        household.verify("Bob", command)
    assert household.identify(load_clip("john-1")) == first
    assert Household(household.settings, model="cepstral").create_adapter() is None


def test_other_features_and_a_shortlist_adapt_too(enrolled_store, monkeypatch):
    monkeypatch.setattr(loader, "MAX_FULL_SEARCH_SPEAKERS", 1)
    monkeypatch.setattr(interface, "MAX_FULL_SEARCH_SPEAKERS", 1)
    monkeypatch.setattr(interface, "SHORTLIST_SIZE", 3)
    source = AdaptingSource(Household(enrolled_store, features={"rate_hz": 8000, "deltas": 1}))
    decisions = source.hear_audio(make_day("ljspeech"))
    assert source.get_learned_names() == {"Ann"} and decisions[-1].speaker == "Ann"
