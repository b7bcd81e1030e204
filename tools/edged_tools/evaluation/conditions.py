"""The test conditions of `edged-tools evaluate --condition`. docs/tools.md describes each one."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.backend.calibration import Coefficients, load_coefficients
from edged.backend.interface import Model
from edged.config.settings import Settings
from edged.enrollment.speech import MIN_ENROLLMENT_S
from edged.errors import EdgedError
from edged.events import Answer, Claim, Sound
from edged.scoring.gallery import EnrolledSpeaker, Gallery
from edged_tools.data import channels
from edged_tools.data.dataset import Dataset, Recordings
from edged_tools.data.mixtures import (
    add_interferer,
    append_concatenation,
    extract_speech,
    match_level,
    select_enrollment_clips,
)
from edged_tools.evaluation.households import (
    HouseholdCounts,
    HouseholdPlan,
    SimulatedHousehold,
    Speakers,
    get_accepted_names,
    run_conversation_trials,
    run_households,
    run_impostor_trials,
    run_target_trials,
    sample_households,
    sample_impostor_clips,
)
from edged_tools.evaluation.trials import PreparedDataset

SIMILAR_PAIR_COUNT = 5
INTERRUPTION_S = 1.0
COMMAND_S, WAKE_WORD_RANGE_S, PAUSE_S = 1.5, (0.2, 0.8), 0.7

# Takes a household, an enrolled speaker's name, that speaker's clip, an impostor's clip and a generator.
PairedTrial = Callable[[SimulatedHousehold, str, FloatArray, FloatArray, np.random.Generator], Counter[str]]


def _count_samples(duration_s: float) -> int:
    return round(duration_s * RATE_HZ)


def _verify_claim(household: SimulatedHousehold, name: str, *segments: FloatArray) -> bool:
    """Streams `segments`, then returns whether a claim of `name` that looks back over all of them is accepted."""
    start_s = household.elapsed_s
    household.send_audio(*segments)
    events = household.stream.send(Claim(name, timeout_s=0, lookback_s=household.elapsed_s - start_s))
    events += household.stream.send(Sound(np.empty(0, np.float32)))
    return any(event.accepted for event in events if isinstance(event, Answer))


def _run_interruption_trial(
    household: SimulatedHousehold, name: str, target: FloatArray, impostor: FloatArray, _rng: np.random.Generator
) -> Counter[str]:
    interruption = impostor[: _count_samples(INTERRUPTION_S)]
    midpoint_s = household.elapsed_s + (len(target) + len(interruption) / 2) / RATE_HZ
    _, finals = household.send_audio(target, interruption)
    return Counter(
        interruptions=1,
        interruptions_named=any(decision.speaker == name and decision.end_s > midpoint_s for decision in finals),
        interrupted_members_named=name in get_accepted_names(finals),
    )


def _run_claim_trial(
    household: SimulatedHousehold, name: str, target: FloatArray, impostor: FloatArray, rng: np.random.Generator
) -> Counter[str]:
    pause, command = np.zeros(_count_samples(PAUSE_S), np.float32), target[-_count_samples(COMMAND_S) :]
    wake_word = target[: _count_samples(rng.uniform(*WAKE_WORD_RANGE_S))]
    optional_pause = pause[: rng.choice([0, len(pause)])]
    both_speakers = [target, optional_pause, impostor[: _count_samples(COMMAND_S)]][:: rng.choice([1, -1])]
    return Counter(
        commands=1,
        commands_accepted=_verify_claim(household, name, command),
        woken_commands_accepted=_verify_claim(household, name, wake_word, pause, command),
        borrowed_claims=1,
        borrowed_claims_accepted=_verify_claim(household, name, *both_speakers),
    )


@dataclass(frozen=True, slots=True)
class Experiment:
    """A model and a dataset to test under several conditions. Each `run_*` method returns counts per household.

    Every condition starts from the same seed, so those that sample `speakers` get the same households.
    """

    settings: Settings
    model: Model
    threshold_offset: float | None  # from the stored calibration
    dataset: Dataset
    speakers: list[EnrolledSpeaker]
    plan: HouseholdPlan
    get_coefficients: Callable[[Settings], Coefficients | None] = load_coefficients

    def select_fold(self, fold: int, coefficients: Coefficients) -> Experiment:
        """Returns the experiment on the speakers of `fold` (0 or 1), with the thresholds of `coefficients`."""
        dataset = self.dataset.select_fold(fold)
        speakers = [speaker for speaker in self.speakers if speaker.name in dataset.enroll]
        return replace(self, dataset=dataset, speakers=speakers, get_coefficients=lambda _: coefficients)

    def run_unmodified(self) -> HouseholdCounts:
        """Tests the clips as they were recorded."""
        return self._run_standard_trials(self.dataset.test)

    def run_channel(self, channel: channels.Channel) -> HouseholdCounts:
        """Tests the clips after `channel`. The enrollments are unchanged."""
        return self._run_standard_trials(self.dataset.transform_test(channel).test)

    def run_interferer(self, sir_db: float, padding_s: float = 0) -> HouseholdCounts:
        """Tests the clips with an interferer `sir_db` lower, who also speaks for `padding_s` before and after each.

        The interferer is neither enrolled nor the clip's speaker, if the dataset has such a speaker.
        """
        rng = np.random.default_rng(0)
        audio_by_speaker = {name: np.concatenate(clips) for name, clips in self.dataset.test.items()}

        def run_trials(speakers: Speakers) -> Counter[str]:
            household, test = self._create_household(speakers), {}
            for name, clips in self.dataset.test.items():
                others = {other: audio for other, audio in audio_by_speaker.items() if other != name}
                impostors = [audio for other, audio in others.items() if other not in household.names]
                interferers = impostors or [*others.values()]
                test[name] = [add_interferer(rng, clip, interferers or [clip], sir_db, padding_s) for clip in clips]
            impostor_clips = sample_impostor_clips(household, test, self.plan.impostor_clip_count, rng)
            return run_target_trials(household, test) + run_impostor_trials(household, impostor_clips)

        return run_households(sample_households(self.speakers, self.plan, rng), run_trials)

    def run_added_telephone(self) -> HouseholdCounts:
        """Tests telephone clips, after one speaker per household has added their whole enrollment by telephone."""

        def add_call(speakers: Speakers) -> Speakers:
            caller, *others = speakers
            recordings = self.dataset.enroll[caller.name]
            calls = map(channels.apply_telephone_channel, recordings)
            return [*self._enroll_speakers({caller.name: [*recordings, *calls]}), *others]

        test = self.dataset.transform_test(channels.apply_telephone_channel).test
        return self._run_standard_trials(test, modify_speakers=add_call)

    def run_same_words(self) -> HouseholdCounts:
        """Enrolls everyone on their first test clips, and tests impostors on their own first clips.

        If all speakers read the same sentences, the impostors thus say the enrollment's words.
        """
        first_clips = select_enrollment_clips(self.dataset.test)
        if len(first_clips) < 2:
            raise EdgedError(
                f"same-words needs {MIN_ENROLLMENT_S:.0f} s of test speech from each of two speakers, "
                f"got {len(first_clips)} such speaker(s)"
            )
        later_clips = {name: self.dataset.test[name][len(clips) :] for name, clips in first_clips.items()}
        speakers = self._enroll_speakers({name: [np.concatenate(clips)] for name, clips in first_clips.items()})
        return replace(self, speakers=speakers)._run_standard_trials(later_clips, append_concatenation(first_clips))

    def run_similar_speakers(self) -> HouseholdCounts:
        """Tests the pairs of speakers with the nearest centroids: each pair as a household, and each speaker alone."""
        centroids = Gallery(self.settings, self.model, self.speakers).scorer.centroids
        rows, columns = np.triu_indices(len(centroids), 1)
        if not len(rows):
            raise EdgedError(f"alike needs two enrolled speakers, got {len(centroids)}")
        nearest = np.argsort(-(centroids @ centroids.T)[rows, columns])[:SIMILAR_PAIR_COUNT]

        def run_trials(pair: Speakers) -> Counter[str]:
            counts = run_target_trials(self._create_household(pair), self.dataset.test)
            for speaker in pair:
                alone = run_target_trials(self._create_household([speaker]), self.dataset.test)
                counts.update(member_clips_alone=alone["member_clips"], members_named_alone=alone["members_named"])
            return counts

        pairs = [[self.speakers[rows[index]], self.speakers[columns[index]]] for index in nearest]
        return run_households(pairs, run_trials)

    def run_interruptions(self) -> HouseholdCounts:
        """Tests each enrolled speaker's clips, followed without a pause by `INTERRUPTION_S` of an impostor."""
        return self._run_paired_trials(_run_interruption_trial)

    def run_claims(self) -> HouseholdCounts:
        """Tests claims on a command: alone, after a wake word, and by an impostor next to the claimed speaker."""
        return self._run_paired_trials(_run_claim_trial)

    def _run_standard_trials(
        self,
        test: Recordings,
        impostor_test: Recordings | None = None,
        modify_speakers: Callable[[Speakers], Speakers] = list,
    ) -> HouseholdCounts:
        """Streams to each household its speakers' clips in `test`, and a sample of `impostor_test` or else `test`."""
        rng, plan = np.random.default_rng(0), self.plan

        def run_trials(speakers: Speakers) -> Counter[str]:
            household = self._create_household(modify_speakers(speakers))
            counts = run_target_trials(household, test)
            impostor_clips = sample_impostor_clips(household, impostor_test or test, plan.impostor_clip_count, rng)
            counts.update(run_impostor_trials(household, impostor_clips))
            if plan.include_conversations:
                counts.update(run_conversation_trials(household, test))
            return counts

        return run_households(sample_households(self.speakers, plan, rng), run_trials)

    def _run_paired_trials(self, run_trial: PairedTrial) -> HouseholdCounts:
        """Pairs each enrolled speaker's clips with impostors' clips, all without pauses and at matching levels."""
        rng, min_size = np.random.default_rng(0), _count_samples(INTERRUPTION_S)
        trimmed = {
            name: [speech for clip in clips if len(speech := extract_speech(clip)) >= min_size]
            for name, clips in self.dataset.test.items()
        }

        def run_trials(speakers: Speakers) -> Counter[str]:
            household, counts = self._create_household(speakers), Counter[str]()
            targets = [(name, clip) for name in household.names for clip in trimmed.get(name, [])]
            impostor_clips = sample_impostor_clips(household, trimmed, len(targets), rng)
            for (name, clip), impostor_clip in zip(targets, impostor_clips, strict=False):
                counts.update(run_trial(household, name, clip, match_level(impostor_clip, clip), rng))
            return counts

        return run_households(sample_households(self.speakers, self.plan, rng), run_trials)

    def _create_household(self, speakers: Speakers) -> SimulatedHousehold:
        settings, offset = self.settings, self.threshold_offset
        gallery = Gallery(settings, self.model, speakers, offset, live=True, coefficient_loader=self.get_coefficients)
        return SimulatedHousehold(gallery, settings)

    def _enroll_speakers(self, enroll: Recordings) -> list[EnrolledSpeaker]:
        return PreparedDataset(Dataset(enroll, self.dataset.test), self.settings.speech).train_speakers(self.model)


# The keys are the values of `--condition`.
CONDITIONS: dict[str, Callable[[Experiment], HouseholdCounts]] = {
    **{name: partial(Experiment.run_channel, channel=channel) for name, channel in channels.CHANNELS.items()},
    "talker-20": partial(Experiment.run_interferer, sir_db=20),
    "talker-10": partial(Experiment.run_interferer, sir_db=10),
    "television": partial(Experiment.run_interferer, sir_db=15, padding_s=1),
    "added-telephone": Experiment.run_added_telephone,
    "same-words": Experiment.run_same_words,
    "alike": Experiment.run_similar_speakers,
    "interrupted": Experiment.run_interruptions,
    "claims": Experiment.run_claims,
}
