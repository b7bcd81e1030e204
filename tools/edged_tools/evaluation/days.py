"""`edged-tools evaluate --day`: plays a day of commands through a stream that adapts, and tests what it has learned."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edged.adaptation.adapter import Adapter
from edged.adaptation.coefficients import AdaptationCoefficients, load_adaptation_coefficients
from edged.audio import FloatArray
from edged.backend.offsets import read_calibration
from edged.config.settings import Settings
from edged.errors import EdgedError
from edged.household import Household
from edged.scoring.gallery import Gallery
from edged.scoring.segments import extract_clip_chunks, score_clip
from edged_tools.data.corpus import sample_excerpt
from edged_tools.data.dataset import Dataset, Recordings
from edged_tools.evaluation.households import HouseholdPlan, SimulatedHousehold, get_accepted_names, sample_households
from edged_tools.evaluation.trials import PreparedDataset
from edged_tools.progress import track_progress
from edged_tools.tables import Table

COMMAND_COUNT, VISITOR_COUNT = 12, 2  # per speaker and day, and per household
TELEVISION_FACTOR = 10
MONTH_DAY_COUNT, MONTH_COMMAND_COUNT = 30, 6  # the second is per speaker and day
CURVE_STEP = 3  # commands per speaker between the points of a learning curve
CONFIDENCE_BINS = (0.3, 0.6, 0.8, 0.95, 1.0)
DAY_NAMES = ("visitors", "alike", "silent-member", "television", "month")
# Maps each rate to the counter of its denominator. Both are `--json` keys.
RATE_DENOMINATORS = {
    "members_named": "member_clips",
    "members_misnamed": "member_clips",
    "visitors_named": "visitor_clips",
    "strangers_named": "stranger_clips",
}


@dataclass(frozen=True, slots=True)
class DayResults:
    """The results of one kind of day, pooled over households. The field names are `--json` keys."""

    day: str
    size: int
    households: int
    counts: dict[str, int]  # the total of each denominator
    rates: dict[str, dict[str, float]]  # for "static", "adapted" and "restarted"
    curve: dict[int, float]  # the fraction of members named, by the commands heard from each speaker
    confidence: dict[str, list[tuple[float, float]]]  # for each of those stages and bin: mean confidence, and accuracy


@dataclass(frozen=True, slots=True)
class _Cast:
    """The speakers of one simulated home, by name. `talkers` repeats a name for each of their commands in a round."""

    members: list[str]
    visitors: list[str]
    talkers: list[str]
    round_count: int


class DaySimulator:
    """Simulates days with the voices of `dataset`. The first half of each one's clips is heard, and the rest tested.

    If that half has under `COMMAND_COUNT` clips, the first half of `extra_clips` fills the day. A speaker who talks
    still more says random excerpts of those clips, and a visitor also of their audio in `room_speech`.
    """

    def __init__(self, settings: Settings, dataset: Dataset, extra_clips: Recordings, room_speech: Recordings) -> None:
        if (coefficients := load_adaptation_coefficients(settings)) is None:
            raise EdgedError(f"--day needs adaptation, which is off or has not been fitted for {settings.model}")
        self._coefficients: AdaptationCoefficients = coefficients
        household = Household(settings)
        self._settings, self._model = settings, household.gallery_loader.model
        self._offset, self._room_speech = read_calibration(household.store, settings).offset, room_speech
        speakers = PreparedDataset(dataset, settings.speech).train_speakers(self._model)
        self._speakers = {speaker.name: speaker for speaker in speakers if len(dataset.test.get(speaker.name, ())) > 1}
        self._heard: Recordings = {}
        self._tested: Recordings = {}
        for name in self._speakers:
            clips, extra = dataset.test[name], extra_clips.get(name, [])
            count = min(COMMAND_COUNT, len(clips) // 2)
            self._heard[name] = (clips[:count] + extra[: len(extra) // 2])[:COMMAND_COUNT]
            self._tested[name] = clips[count:]
        self._mean_scores: dict[str, dict[str, float]] = {}

    def run_day(self, day: str, plan: HouseholdPlan, with_curve: bool = False) -> DayResults:
        """Plays the kind of `day`, one of `DAY_NAMES`, in each household of `plan`."""
        if len(self._speakers) <= plan.size + VISITOR_COUNT:
            required = plan.size + VISITOR_COUNT + 1
            raise EdgedError(f"--day needs {required} speakers with two test clips each, got {len(self._speakers)}")
        rng, totals, curve = np.random.default_rng(0), dict[str, Counter[str]](), dict[int, Counter[str]]()
        decisions: dict[str, list[tuple[float, bool, bool]]] = {}
        households = sample_households(list(self._speakers.values()), plan, rng)
        for speakers in track_progress(households, "Streaming"):
            cast = self._choose_cast(day, [speaker.name for speaker in speakers], rng)
            members = [self._speakers[name] for name in cast.members]
            static = Gallery(self._settings, self._model, members, self._offset, live=True)
            adapter = Adapter(lambda gallery=static: gallery, self._coefficients)  # type: ignore[misc]
            household = SimulatedHousehold(adapter.get_gallery(), self._settings, adapter)
            member_clips = [(name, clip) for name in cast.members for clip in self._tested[name]]
            for number, clips in enumerate(self._generate_rounds(cast, rng)):
                if with_curve and day == "visitors" and number % CURVE_STEP == 0:
                    counts = self._test_clips(adapter.get_gallery(), cast, member_clips, [])
                    curve.setdefault(number, Counter()).update(counts)
                for clip in clips:
                    household.send_audio(clip)
            household.stream.finish()
            clips_by_speaker = member_clips + self._sample_other_clips(cast, plan.impostor_clip_count, rng)
            restarted = Adapter(lambda gallery=static: gallery, self._coefficients, adapter.profiles.values())  # type: ignore[misc]
            galleries = {"static": static, "adapted": adapter.get_gallery(), "restarted": restarted.get_gallery()}
            for stage, gallery in galleries.items():
                counts = self._test_clips(gallery, cast, clips_by_speaker, decisions.setdefault(stage, []))
                totals.setdefault(stage, Counter()).update(counts)
        curve |= {COMMAND_COUNT: totals["adapted"]} if curve else {}
        return DayResults(
            day,
            len(cast.members),
            len(households),
            {key: totals["static"][key] for key in RATE_DENOMINATORS.values()},
            {stage: _compute_rates(counts) for stage, counts in totals.items()},
            {count: _compute_rates(counts)["members_named"] for count, counts in curve.items()},
            {stage: _compute_reliability(rows) for stage, rows in decisions.items()},
        )

    def _find_nearest_voice(self, name: str, candidates: Sequence[str]) -> str:
        """Returns the one of `candidates` whose heard clips score highest against the enrollment of `name`."""
        if not self._mean_scores:
            gallery = Gallery(self._settings, self._model, list(self._speakers.values()))
            for speaker, clips in self._heard.items():
                chunks = (extract_clip_chunks([clip], self._settings.speech) for clip in clips)
                scores = np.mean([score_clip(each, gallery).scores for each in chunks], axis=0)
                self._mean_scores[speaker] = dict(zip(gallery.names, scores.tolist(), strict=True))
        return max(candidates, key=lambda candidate: self._mean_scores[candidate][name])

    def _choose_cast(self, day: str, members: list[str], rng: np.random.Generator) -> _Cast:
        others = [name for name in rng.permutation(list(self._speakers)).tolist() if name not in members]
        if day == "visitors":
            return _Cast(members, others[:VISITOR_COUNT], members + others[:VISITOR_COUNT], COMMAND_COUNT)
        nearest = self._find_nearest_voice(members[0], others)
        if day == "alike":
            visitors = [name for name in others if name != nearest][:VISITOR_COUNT]
            return _Cast([*members, nearest], visitors, [*members, nearest, *visitors], COMMAND_COUNT)
        talkers = members[1:] + [nearest] * (TELEVISION_FACTOR if day == "television" else 1)
        round_count = MONTH_DAY_COUNT * MONTH_COMMAND_COUNT if day == "month" else COMMAND_COUNT
        return _Cast(members, [nearest], talkers, round_count)

    def _generate_rounds(self, cast: _Cast, rng: np.random.Generator) -> Iterator[list[FloatArray]]:
        """Yields the commands of each round, in random order."""
        unused = {name: self._heard[name][::-1] for name in cast.talkers}
        extra = {name: self._room_speech.get(name, []) for name in cast.visitors}  # a member's is their enrollment
        speech = {name: np.concatenate(self._heard[name] + extra.get(name, [])) for name in unused}
        for _ in range(cast.round_count):
            yield [
                unused[name].pop() if unused[name] else sample_excerpt(rng, speech[name], len(self._heard[name][0]))
                for name in rng.permutation(cast.talkers).tolist()
            ]

    def _sample_other_clips(self, cast: _Cast, count: int, rng: np.random.Generator) -> list[tuple[str, FloatArray]]:
        """Returns the visitors' tested clips, and up to `count` of strangers who were never heard."""
        clips = [(name, clip) for name, clips in self._tested.items() if name not in cast.members for clip in clips]
        strangers = [pair for pair in clips if pair[0] not in cast.visitors]
        sample = [strangers[index] for index in rng.permutation(len(strangers))[:count]]
        return [pair for pair in clips if pair[0] in cast.visitors] + sample

    def _test_clips(
        self,
        gallery: Gallery,
        cast: _Cast,
        clips: Sequence[tuple[str, FloatArray]],
        decisions: list[tuple[float, bool, bool]],
    ) -> Counter[str]:
        """Streams `clips` without learning. Appends (confidence, is right, is a member's) to `decisions`."""
        household, counts = SimulatedHousehold(gallery, self._settings), Counter[str]()
        for name, clip in clips:
            early, finals = household.send_audio(clip)
            is_wrong = bool(get_accepted_names(early + finals) - {name})
            if name in cast.members:
                is_named = name in get_accepted_names(finals) and not is_wrong
                counts.update(member_clips=1, members_named=is_named, members_misnamed=is_wrong)
            elif name in cast.visitors:
                counts.update(visitor_clips=1, visitors_named=is_wrong)
            else:
                counts.update(stranger_clips=1, strangers_named=is_wrong)
            decisions += [
                (decision.confidence, gallery.names[decision.evidence.best_index] == name, name in cast.members)
                for decision in finals
                if decision.confidence is not None
            ]
        return counts


def _compute_rates(counts: Counter[str]) -> dict[str, float]:
    return {rate: counts[rate] / counts[total] for rate, total in RATE_DENOMINATORS.items() if counts[total]}


def _compute_reliability(decisions: Sequence[tuple[float, bool, bool]]) -> list[tuple[float, float]]:
    """Returns the mean confidence and the accuracy in each bin that has decisions, if half of all are members'."""
    confidences, is_right, is_member = np.array(decisions, float).reshape(-1, 3).T
    weights = 1 / np.where(is_member, is_member.sum(), len(is_member) - is_member.sum())
    bins = np.digitize(confidences, CONFIDENCE_BINS, right=True)
    masks = [bins == index for index in range(1, len(CONFIDENCE_BINS)) if index in bins]
    means = ([np.average(values[mask], weights=weights[mask]) for values in (confidences, is_right)] for mask in masks)
    return [(float(confidence), float(accuracy)) for confidence, accuracy in means]


def validate_days(names: Sequence[str]) -> None:
    """Raises `EdgedError` if any of `names` is not in `DAY_NAMES`."""
    if unknown := [name for name in names if name not in DAY_NAMES]:
        raise EdgedError(f"--day must be one of {', '.join(DAY_NAMES)}, got {unknown[0]!r}")


def build_day_table(results: DayResults) -> Table:
    """Returns a table of `results`, with a column for each stage."""
    rows = [
        [
            rate.replace("_", " "),
            *(f"{rates[rate]:.1%}" for rates in results.rates.values()),
            str(results.counts[total]),
        ]
        for rate, total in RATE_DENOMINATORS.items()
        if results.counts[total]
    ]
    bins = (", ".join(f"{mean:.2f}: {right:.0%}" for mean, right in pairs) for pairs in results.confidence.values())
    rows.append(["confidence: right", *bins, ""])
    title = f"{results.households} households of {results.size}, {results.day}"
    return Table(title, ["measure", "static", "adapted", "after a restart", "of"], rows)
