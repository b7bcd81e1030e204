"""Simulated homes: members and visitors drawn from a scenario, with the utterances that one source has heard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edged.adaptation.scoring import GAIN_KEY
from edged.audio import FloatArray
from edged.backend.interface import Model, SegmentFeatures
from edged.config.settings import Settings
from edged.errors import EdgedError
from edged.scoring.evidence import Evidence, compute_evidence
from edged.scoring.gallery import Gallery
from edged_tools.adaptation.scenarios import Scenario

HOUSEHOLD_SIZES = (1, 2, 5)
MAX_VISITORS = 3
MIN_SPEAKERS = HOUSEHOLD_SIZES[-1] + MAX_VISITORS
MIN_COMMANDS = 4  # heard from each speaker
STRANGER_TRIAL_COUNT = 150  # per home
JOINED_FRACTION = 0.2  # of the homes hear pairs of commands as one utterance; as many are tested so, independently

Utterances = list[np.ndarray]  # each holds the indices of one or two commands of one speaker


@dataclass(frozen=True, slots=True)
class Home:
    """A static `gallery` of `members`. Speakers are indices in `scenario`.

    If `nearest_visitor` is set, that is the voice nearest to the first member, who is then silent.
    """

    scenario: Scenario
    gallery: Gallery
    members: list[int]
    nearest_visitor: int | None
    heard: Utterances
    tested: Utterances

    def get_labels(self, utterances: Utterances) -> np.ndarray:
        """Returns the speaker of each of `utterances`."""
        return self.scenario.commands.labels[[indices[0] for indices in utterances]]

    def get_cepstra(self, utterances: Utterances) -> list[FloatArray]:
        """Returns the sampled cepstra of each of `utterances`."""
        return [self.scenario.commands.cepstra[indices[0]] for indices in utterances]

    def pool_features(self, utterances: Utterances) -> tuple[SegmentFeatures, FloatArray]:
        """Returns the features of `utterances` for `gallery`, and their durations."""
        commands, indices = self.scenario.commands, np.array([(pair[0], pair[-1]) for pair in utterances])
        features = {name: values[indices].mean(axis=1) for name, values in commands.features.items()}
        features["cepstral"] = features["cepstral"][:, self.members]
        return features, commands.weight_s[indices].mean(axis=1) * np.array(list(map(len, utterances)), np.float32)

    def score_heard(self, gallery: Gallery) -> list[Evidence]:
        """Returns the evidence of `heard` under `gallery`, which is `self.gallery` or an adapted copy of it."""
        features, weight_s = self.pool_features(self.heard)
        features |= {} if gallery is self.gallery else {GAIN_KEY: np.zeros_like(features["cepstral"])}
        return compute_evidence(gallery, gallery.thresholds, features, weight_s.tolist(), weight_s)


def _join_commands(indices: np.ndarray, is_joined: bool) -> Utterances:
    return list(indices[: len(indices) // 2 * 2].reshape(-1, 2) if is_joined else indices[:, None])


def _compute_mean_scores(settings: Settings, model: Model, scenario: Scenario) -> np.ndarray:
    """Returns (speakers, enrolled speakers): the mean score of each speaker's commands."""
    scores = Gallery(settings, model, scenario.speakers).scorer.compute_scores(scenario.commands.features).scores
    membership = scenario.commands.labels == np.arange(len(scenario.speakers))[:, None]
    return np.asarray(membership @ scores / np.maximum(membership.sum(axis=1, keepdims=True), 1))


def sample_homes(settings: Settings, model: Model, scenarios: Sequence[Scenario], count: int) -> Iterator[Home]:
    """Yields `count` homes of each scenario and household size. Every third has a `nearest_visitor`."""
    rng = np.random.default_rng(0)
    for scenario in scenarios:
        commands, mean_scores = scenario.commands, _compute_mean_scores(settings, model, scenario)
        candidates = np.unique(commands.labels[commands.is_heard])
        if len(candidates) < MIN_SPEAKERS:
            raise EdgedError(f"{scenario.name} needs {MIN_SPEAKERS} speakers with commands, got {len(candidates)}")
        for size, number in ((size, number) for size in HOUSEHOLD_SIZES for number in range(count)):
            speakers = rng.permutation(candidates).tolist()
            members, others, nearest = speakers[:size], speakers[size:], None
            talkers = members + others[: rng.integers(MAX_VISITORS + 1)]
            if number % 3 == 0:
                nearest = others.pop(mean_scores[others, members[0]].argmax())
                talkers = [*members[1:], nearest, *others[: rng.integers(MAX_VISITORS)]]
            joins_heard, joins_tested = rng.random(2) < JOINED_FRACTION
            heard, tested = [], []
            for speaker in talkers:
                indices = np.flatnonzero((commands.labels == speaker) & commands.is_heard)
                heard_count = rng.integers(MIN_COMMANDS, 2 * max(len(indices), MIN_COMMANDS))
                heard += _join_commands(indices[:heard_count], joins_heard and len(indices) > 1)
            for speaker in speakers:
                indices = np.flatnonzero((commands.labels == speaker) & ~commands.is_heard)
                utterances = _join_commands(indices, joins_tested)
                limit = None if speaker in (*members, nearest) else -(-STRANGER_TRIAL_COUNT // len(speakers))
                tested += [utterances[index] for index in rng.permutation(len(utterances))[:limit]]
            gallery = Gallery(settings, model, [scenario.speakers[index] for index in members])
            yield Home(scenario, gallery, members, nearest, [heard[i] for i in rng.permutation(len(heard))], tested)
