"""Simulated households: small galleries whose trials go through a `Stream`, with the gallery's thresholds."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from edged.adaptation.adapter import Adapter
from edged.audio import BLOCK_SIZE, RATE_HZ, FloatArray
from edged.config.settings import Settings
from edged.events import Decision
from edged.recognition.accumulator import MAX_CONTINUATION_GAP_S
from edged.scoring.decisions import verify_speaker
from edged.scoring.gallery import EnrolledSpeaker, Gallery
from edged.stream import Stream
from edged_tools.data.dataset import Recordings, cut_clips
from edged_tools.evaluation.metrics import Estimate, draw_bootstrap_counts
from edged_tools.progress import track_progress

TURN_S = 6  # the duration of one speaker's turn in a simulated conversation

# Maps the counter of each rate to the counter of its denominator. Both are `--json` keys, in which "member" is an
# enrolled speaker, "stranger" an impostor and "named" accepted by identification.
RATE_DENOMINATORS = {
    "members_named": "member_clips",  # accepted as the correct speaker, and never as another
    "members_named_last": "member_clips",  # the same, by the clip's last decision, which stays on display
    "members_misnamed": "member_clips",
    "members_named_early": "member_clips",
    "member_utterances_named": "member_utterances",  # pauses split a clip into utterances, some of them too short
    "strangers_named": "stranger_clips",  # by any decision, early or final
    "strangers_named_early": "stranger_clips",
    "strangers_named_final": "stranger_clips",
    "members_verified": "member_clips",
    "impostors_accepted": "impostor_claims",
    "pairs_named": "pairs",  # two enrolled speakers with no pause: both are accepted, and nobody else
    "monologues_split": "monologues",  # one enrolled speaker is accepted as two
    "members_named_alone": "member_clips_alone",  # the same clips, with a gallery of one
    "interruptions_named": "interruptions",  # the enrolled speaker's decision covers most of an impostor's last second
    "interrupted_members_named": "interruptions",
    "commands_accepted": "commands",
    "woken_commands_accepted": "commands",  # preceded by a wake word and a pause
    "borrowed_claims_accepted": "borrowed_claims",  # an impostor's command, before or after the claimed speaker's words
}
LATENCY_PREFIX = "latency_s="  # plus a value, names a counter: one bin of the histogram of identification latency

Speakers = Sequence[EnrolledSpeaker]
HouseholdCounts = list[Counter[str]]  # the counters of `RATE_DENOMINATORS`, for each household


@dataclass(frozen=True, slots=True)
class HouseholdPlan:
    """How households are sampled, and which trials each one gets."""

    size: int  # enrolled speakers per household
    round_count: int  # how many times the speakers are partitioned into households
    impostor_clip_count: int  # per household
    include_conversations: bool


@dataclass(frozen=True, slots=True)
class HouseholdResults:
    """The rates of `RATE_DENOMINATORS`, pooled over households. The field names are `--json` keys."""

    size: int
    households: int
    counts: dict[str, int]  # the total of each denominator
    rates: dict[str, Estimate]  # without those whose denominator is 0
    latency_s: float | None  # the median audio time until a member is accepted; None if most clips are missed


class SimulatedHousehold:
    """A `Stream` on one `gallery`, which learns with `adapter`. `elapsed_s` is the duration of its audio so far."""

    def __init__(self, gallery: Gallery, settings: Settings, adapter: Adapter | None = None) -> None:
        self.names, self.stream = gallery.names, Stream(lambda: gallery, settings, adapter=adapter)
        self.elapsed_s = 0.0
        self.latencies_s: dict[str | None, float] = {}  # by speaker: the first decision's time in the last `send_audio`
        # The silence is long enough that no evidence carries over from one clip to the next.
        self._silence = np.zeros(round((settings.speech.pause_s + MAX_CONTINUATION_GAP_S) * RATE_HZ), np.float32)

    def send_audio(self, *clips: FloatArray) -> tuple[list[Decision], list[Decision]]:
        """Streams `clips` back to back and then silence. Returns the early decisions and the final ones."""
        samples = np.concatenate([*clips, self._silence])
        samples = np.pad(samples, (0, -len(samples) % BLOCK_SIZE))  # gives a clip the same framing in every household
        decisions, self.latencies_s = [], {}
        for index, block in enumerate(samples.reshape(-1, BLOCK_SIZE), 1):
            for decision in self.stream.push(block):
                decisions.append(decision)
                self.latencies_s.setdefault(decision.speaker, index * BLOCK_SIZE / RATE_HZ)
        self.elapsed_s += len(samples) / RATE_HZ
        early = [decision for decision in decisions if not decision.final]
        return early, [decision for decision in decisions if decision.final]


def get_accepted_names(decisions: Iterable[Decision]) -> set[str]:
    """Returns the names of the speakers that any of `decisions` accepts."""
    return {name for decision in decisions if (name := decision.speaker)}


def _is_verified(finals: list[Decision], name: str) -> bool:
    return any(verify_speaker(decision.evidence, name).accepted for decision in finals)


def run_target_trials(household: SimulatedHousehold, test: Recordings) -> Counter[str]:
    """Streams the clips in `test` of each speaker who is enrolled in `household`, and counts the outcomes."""
    counts: Counter[str] = Counter()
    for name in household.names:
        for clip in test.get(name, []):
            early, finals = household.send_audio(clip)
            is_confused = bool(get_accepted_names(early + finals) - {name})
            counts[f"{LATENCY_PREFIX}{household.latencies_s.get(name, math.inf)}"] += 1
            counts.update(
                member_clips=1,
                members_named=name in get_accepted_names(finals) and not is_confused,
                members_named_last=name in get_accepted_names(finals[-1:]) and not is_confused,
                members_misnamed=is_confused,
                members_named_early=name in get_accepted_names(early),
                member_utterances=len(finals),
                member_utterances_named=sum(decision.speaker == name for decision in finals),
                members_verified=_is_verified(finals, name),
            )
    return counts


def run_impostor_trials(household: SimulatedHousehold, clips: Sequence[FloatArray]) -> Counter[str]:
    """Streams impostors' `clips`, and counts the false accepts of identification and of verification."""
    counts: Counter[str] = Counter()
    for clip in clips:
        early, finals = household.send_audio(clip)
        counts.update(
            stranger_clips=1,
            strangers_named=bool(get_accepted_names(early + finals)),
            strangers_named_early=bool(get_accepted_names(early)),
            strangers_named_final=bool(get_accepted_names(finals)),
            impostor_claims=len(household.names),
            impostors_accepted=sum(_is_verified(finals, name) for name in household.names),
        )
    return counts


def run_conversation_trials(household: SimulatedHousehold, test: Recordings) -> Counter[str]:
    """Streams two turns with no pause, by each ordered pair of speakers and by each alone, and counts the outcomes."""
    counts: Counter[str] = Counter()
    turns = {name: clips for name in household.names if (clips := cut_clips(test.get(name, []), TURN_S))}
    for first, second in itertools.permutations(turns, 2):
        _, finals = household.send_audio(turns[first][0], turns[second][-1])
        counts.update(pairs=1, pairs_named=get_accepted_names(finals) == {first, second})
    for clips in turns.values():
        if len(clips) > 1:
            _, finals = household.send_audio(*clips[:2])
            counts.update(monologues=1, monologues_split=len(get_accepted_names(finals)) > 1)
    return counts


def sample_households(speakers: Speakers, plan: HouseholdPlan, rng: np.random.Generator) -> list[Speakers]:
    """Returns the households of `plan.round_count` random partitions of `speakers`. Each drops its remainder."""
    size = min(plan.size, len(speakers))
    used_count = len(speakers) // size * size
    partitions = [rng.permutation(len(speakers))[:used_count].reshape(-1, size) for _ in range(plan.round_count)]
    return [[speakers[index] for index in indices] for indices in np.concatenate(partitions).tolist()]


def sample_impostor_clips(
    household: SimulatedHousehold, test: Recordings, max_count: int, rng: np.random.Generator
) -> list[FloatArray]:
    """Returns up to `max_count` random clips from `test`, of speakers who are not enrolled in `household`."""
    impostor_clips = [clip for name, clips in test.items() if name not in household.names for clip in clips]
    return [impostor_clips[index] for index in rng.permutation(len(impostor_clips))[:max_count]]


def run_households(households: Sequence[Speakers], run_trials: Callable[[Speakers], Counter[str]]) -> HouseholdCounts:
    """Returns the counts of `run_trials` for each of `households`, with the household's size under "members"."""
    return [
        run_trials(speakers) + Counter(members=len(speakers)) for speakers in track_progress(households, "Streaming")
    ]


def _compute_median_latency_s(household_counts: HouseholdCounts) -> float | None:
    keys = (key for counts in household_counts for key in counts.elements() if key.startswith(LATENCY_PREFIX))
    median_s = statistics.median_high([float(key.removeprefix(LATENCY_PREFIX)) for key in keys] or [math.inf])
    return median_s if median_s < math.inf else None


def compute_results(household_counts: HouseholdCounts) -> HouseholdResults:
    """Returns the pooled rates of `household_counts`, with intervals from resampling households."""
    resamples = draw_bootstrap_counts(len(household_counts))
    rates = {}
    for rate, denominator in RATE_DENOMINATORS.items():
        events, trials = (np.array([counts[key] for counts in household_counts]) for key in (rate, denominator))
        if trials.any():
            low, high = np.percentile(resamples @ events / np.maximum(resamples @ trials, 1), [2.5, 97.5])
            rates[rate] = Estimate(float(events.sum() / trials.sum()), float(low), float(high))
    totals = {key: sum(counts[key] for counts in household_counts) for key in RATE_DENOMINATORS.values()}
    latency_s = _compute_median_latency_s(household_counts)
    return HouseholdResults(household_counts[0]["members"], len(household_counts), totals, rates, latency_s)
