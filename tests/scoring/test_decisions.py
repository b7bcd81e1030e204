"""Accuracy and confidence of identification decisions. Ann is the ljspeech voice, Bob is john, cori is an impostor."""

import numpy as np
import pytest

from edged.audio import RATE_HZ
from edged.backend.calibration import read_coefficients
from edged.errors import EdgedError
from edged.household import Household
from edged_tools.data import channels
from edged_tools.data.dataset import apply_room, load_dataset
from edged_tools.data.mixtures import extract_speech, match_level
from edged_tools.evaluation.conditions import Experiment
from edged_tools.evaluation.households import HouseholdPlan, compute_results
from edged_tools.evaluation.trials import PreparedDataset
from tests.support.audio import CORPUS, load_clip, load_trimmed_clip, make_silence, needs_corpus


def get_final_decisions(household, *blocks):
    stream = household.stream()
    decisions = stream.push(np.concatenate([make_silence(0.6), *blocks])) + stream.finish()
    return [decision for decision in decisions if decision.final]


def test_confidence_is_high_for_enrolled_speaker_and_low_for_impostor(household):
    assert household.identify(load_clip("john-1")).confidence > 0.95
    assert household.identify(load_clip("cori-1")).confidence < 0.2
    assert household.identify(make_silence(2)).confidence is None


@pytest.mark.parametrize("clip_name", ["john-1", "john-2", "ljspeech-1", "ljspeech-2"])
def test_trailing_second_of_impostor_speech_is_split_off(household, clip_name):
    target = load_trimmed_clip(clip_name)
    impostor = match_level(extract_speech(load_clip("cori-2"))[:RATE_HZ], target)
    first, last = get_final_decisions(household, target, impostor)
    assert first.speaker and first.end_s < 0.6 + len(target) / RATE_HZ + 0.5
    assert last.speaker is None


def test_previous_evidence_is_merged_only_for_same_speaker_after_short_pause(household):
    def decide_after_pause(household, pause_s, clip_name):
        short_segment = load_trimmed_clip(clip_name)[:14000]
        return get_final_decisions(household, load_trimmed_clip("john-1"), make_silence(pause_s), short_segment)

    unmerged = decide_after_pause(household, 2.2, "john-2")[-1]
    strictness = unmerged.score - unmerged.threshold + 0.5
    strict_household = Household(household.settings.with_changes(decisions={"strictness": strictness}))
    for pause_s, clip_name, expected in ((0.6, "john-2", "Bob"), (2.2, "john-2", None), (0.6, "cori-2", None)):
        decisions = decide_after_pause(strict_household, pause_s, clip_name)
        assert [decision.speaker for decision in decisions] == ["Bob", expected]


def test_quiet_speech_counts_around_a_command_but_not_behind_it(household):
    command = load_trimmed_clip("john-1")[: 2 * RATE_HZ]
    television = extract_speech(load_clip("cori-enroll"))[: 6 * RATE_HZ]
    mixture = 0.1 * match_level(television, command)
    mixture[2 * RATE_HZ : 4 * RATE_HZ] += command
    result = household.identify(mixture)
    assert (result.reason, max(result.scores, key=result.scores.get)) == ("mixed", "Bob")
    assert household.identify(mixture[2 * RATE_HZ : 4 * RATE_HZ]).speaker == "Bob"


def test_narrowband_enrollment_does_not_accept_narrowband_impostors(enrolled_store):
    household = Household(enrolled_store)
    household.enroll("Ann", channels.apply_telephone_channel(load_clip("ljspeech-enroll")), force=True)
    clips = [channels.apply_telephone_channel(load_clip(name)) for name in ("ljspeech-1", "cori-1", "cori-2")]
    assert [household.identify(clip).speaker for clip in clips] == ["Ann", None, None]


def test_invalid_decision_file_error_includes_path(tmp_path):
    (tmp_path / "a.json").write_text('{"slope": 0}')
    with pytest.raises(EdgedError, match=r"a\.json is not a decision"):
        read_coefficients(tmp_path / "a.json")


@needs_corpus
def test_enrolling_nearest_speaker_barely_lowers_accept_rate(household):
    directory, settings, model = CORPUS / "dev" / "adults", household.settings, household.gallery_loader.model
    dataset = load_dataset(directory / "enroll", directory / "same-session", None, None)
    speakers = PreparedDataset(dataset, settings.speech).train_speakers(model)
    experiment = Experiment(settings, model, None, dataset, speakers, HouseholdPlan(2, 1, 0, False))
    rates = compute_results(experiment.run_similar_speakers()).rates
    assert rates["members_named"].value >= max(0.85, rates["members_named_alone"].value - 0.05)
    assert rates["members_misnamed"].value == 0


@needs_corpus
@pytest.mark.parametrize("speaker_count", [1, 2])
def test_shared_background_noise_does_not_cause_false_accepts(household, speaker_count):
    """The same ambient noise in every enrollment and test clip raises every speaker's cepstral score."""
    directory, settings, model = CORPUS / "dev" / "moods", household.settings, household.gallery_loader.model
    dataset = load_dataset(directory / "enroll", directory / "calm", None, None)
    dataset = apply_room(dataset, None, CORPUS / "train" / "noises" / "ambience-summer-night.opus", 12)
    speakers = PreparedDataset(dataset, settings.speech).train_speakers(model)
    plan = HouseholdPlan(speaker_count, 1, 20, False)
    rates = compute_results(Experiment(settings, model, None, dataset, speakers, plan).run_unmodified()).rates
    assert rates["strangers_named"].value < 0.05 and rates["members_named"].value > 0.3
