"""`edged-tools fit-decision`: from directories of speakers to scored conditions."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edged.audio import FloatArray
from edged.backend.calibration import has_default_score_scale
from edged.config.settings import Settings
from edged.errors import EdgedError
from edged.models.factory import load_model
from edged_tools.calibration import scenarios
from edged_tools.calibration.scenarios import Augmenter, Scenario
from edged_tools.calibration.scoring import ScenarioScorer, ScoredCondition
from edged_tools.data import channels
from edged_tools.data.dataset import Dataset

log = logging.getLogger(__name__)

MIN_SPEAKER_COUNT = 12  # each of the two folds needs a household of five and an impostor
PRIMARY_WEIGHT = 4  # of the first group in the fit; each further group has 1
ROOMS_WEIGHT = 4  # of all rooms together, where a test set as recorded has 1
BAND_NOISE_SNRS_DB = (12, 27)
SECONDARY_ROOM_FRACTION = 1 / 4  # a further group gets this fraction of the first group's number of rooms


@dataclass(frozen=True, slots=True)
class SpeakerGroup:
    """Speakers who could be in one household: one kind of speaker, or one microphone."""

    directory: Path
    test_directory: Path | None
    false_accept_limit: float  # the fraction of impostors' clips that a household may accept


def generate_scenarios(group: Dataset, augmenter: Augmenter, is_primary: bool, room_count: int) -> Iterator[Scenario]:
    """Yields the scenarios of `group`. Only the primary group gets all `room_count` rooms, devices and teaching."""
    yield from scenarios.generate_clean_scenarios(group)
    room_count = room_count if is_primary else round(SECONDARY_ROOM_FRACTION * room_count)
    for index in range(room_count):
        yield scenarios.create_room_scenario(group, augmenter, ROOMS_WEIGHT / room_count, index)
    # What a noise suppressor erases depends on the recordings' level and noise, so every group is tried.
    yield scenarios.create_hazard_scenario(group, augmenter, "all suppressed", channels.apply_noise_suppressor)
    if is_primary:
        yield from scenarios.generate_channel_scenarios(group, augmenter)
        yield scenarios.create_teaching_scenario(group, augmenter)
        yield scenarios.create_hazard_scenario(group, augmenter, "all clipped", channels.apply_clipping)
        yield scenarios.create_hazard_scenario(group, augmenter, "all whispered", channels.simulate_whisper)
    for rng, snr_db in zip(augmenter.rng.spawn(len(BAND_NOISE_SNRS_DB)), BAND_NOISE_SNRS_DB, strict=True):
        yield scenarios.create_band_noise_scenario(group, rng, snr_db)


def _normalize_weights(conditions: Sequence[ScoredCondition], total: float) -> list[ScoredCondition]:
    factor = total / sum(condition.weight for condition in conditions if not condition.is_penalty_test)
    return [replace(condition, weight=condition.weight * factor) for condition in conditions]


def score_groups(
    settings: Settings,
    groups: Sequence[SpeakerGroup],
    patterns: Sequence[str],
    rirs: Sequence[FloatArray],
    noises: Sequence[FloatArray],
    room_count: int,
) -> list[ScoredCondition]:
    """Returns the scored conditions of every scenario, for the speakers of `groups` who match `patterns`.

    The first group is primary.
    """
    if not has_default_score_scale(settings):
        raise EdgedError("fit-decision needs the default features and scoring; for others, run `edged-tools calibrate`")
    model = load_model(settings)
    datasets = [scenarios.load_group(group.directory, group.test_directory, patterns) for group in groups]
    for group, dataset in zip(groups, datasets, strict=True):
        if (speaker_count := len(dataset.enroll.keys() & dataset.test.keys())) < MIN_SPEAKER_COUNT:
            raise EdgedError(
                f"{group.directory} has {speaker_count} speaker(s) with speech to enroll and to test; a fit needs "
                f"{MIN_SPEAKER_COUNT}, and is good from about 40"
            )
    conditions: list[ScoredCondition] = []
    for index, (group, dataset) in enumerate(zip(groups, datasets, strict=True)):
        second_fold = dataset.select_fold(1)
        second_fold_names = second_fold.enroll.keys() | second_fold.test.keys()
        scorer = ScenarioScorer(model, settings, str(index + 1), group.false_accept_limit, second_fold_names)
        augmenter, scored = Augmenter(rirs, noises, np.random.default_rng(index)), list[ScoredCondition]()
        for scenario in generate_scenarios(dataset, augmenter, index == 0, room_count):
            log.info("group %d: %s", index + 1, scenario.name)
            scored += scorer.score_scenario(scenario)
        if all(condition.is_penalty_test for condition in scored):
            raise EdgedError(f"no speech was found in the test clips of {group.directory}")
        conditions += _normalize_weights(scored, 1 if index else PRIMARY_WEIGHT)
    return conditions
