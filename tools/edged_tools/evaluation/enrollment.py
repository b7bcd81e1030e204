"""`edged-tools evaluate-enrollment`: which recordings the enrollment validator accepts and refuses."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.augmentation import add_noise
from edged.config.settings import Settings
from edged.diarization.linking import STRICT_SAME_SPEAKER_THRESHOLD, cluster_embeddings, embed_chunks
from edged.enrollment.speech import MAX_ENROLLMENT_S, MIN_ENROLLMENT_S, collect_speech, create_speaker
from edged.enrollment.validation import EnrollmentValidator
from edged.errors import EdgedError
from edged.features.frontend import Chunk
from edged.features.levels import count_speech_seconds
from edged.models.factory import load_model
from edged.scoring.decisions import identify_speaker
from edged.scoring.gallery import Gallery
from edged.scoring.segments import score_clip
from edged.speakers.training import train_speaker
from edged.store.records import Speaker
from edged_tools.data.dataset import Dataset
from edged_tools.data.mixtures import match_level, split_utterances
from edged_tools.evaluation.households import SimulatedHousehold, get_accepted_names
from edged_tools.progress import track_progress
from edged_tools.tables import Table

HOUSEHOLD_SIZE = 5
IMPOSTOR_COUNT = 8  # per enrolled speaker
BATCH_CLIP_COUNT = 3  # clips that are added in one request
REPEAT_COUNT = 8
# By case: the mean turn of the target and of the interferer in seconds, and the interferer's attenuation in dB.
TURN_TAKING_CASES = {
    "a third of the turns": (5, 2.5, 0),
    "half of the turns": (4, 4, 0),
    "15 dB down in the pauses": (3, 3, 15),
}
OVERLAP_CASE = "15 dB down throughout"

SpeechChunks = list[Chunk]  # the speech of one recording
Outcomes = Iterator[tuple[str, bool]]  # for each trial, the label of its table row and whether the event occurred


def _collect_recordings(audio: Sequence[FloatArray]) -> list[SpeechChunks]:
    return [chunks for samples in audio if (chunks := collect_speech([samples], MAX_ENROLLMENT_S))]


def _label_recordings(recordings: Sequence[SpeechChunks]) -> dict[str, SpeechChunks]:
    return {str(index): chunks for index, chunks in enumerate(recordings)}


def _has_enough_speech(recordings: Sequence[SpeechChunks]) -> bool:
    return sum(map(count_speech_seconds, recordings)) >= MIN_ENROLLMENT_S


def _validate_new_speaker(recordings: Sequence[SpeechChunks]) -> tuple[list[SpeechChunks], bool]:
    """Returns the speech that a new speaker would be enrolled with (none if refused), and whether any was discarded."""
    result = EnrollmentValidator(Speaker("new", False, [])).validate_recordings(_label_recordings(recordings))
    kept = [list(chunks) for chunks in result.kept.values()]
    return kept if _has_enough_speech(kept) else [], bool(result.notes)


def interleave_turns(
    rng: np.random.Generator,
    target: FloatArray,
    interferer: FloatArray,
    mean_turns_s: Sequence[float],
    attenuation_db: float,
) -> FloatArray:
    """Returns alternating turns of `target` and of `interferer`, `attenuation_db` lower, until either is exhausted.

    `mean_turns_s` holds their mean turn durations. A third of the turns follow with no pause.
    """
    remaining, segments = [target, match_level(interferer, target) * np.float32(10 ** (-attenuation_db / 20))], []
    while min(map(len, remaining)) > RATE_HZ // 2:
        for index, turn_s in enumerate(mean_turns_s):
            turn, remaining[index] = np.split(remaining[index], [int(RATE_HZ * turn_s * rng.uniform(0.7, 1.3))])
            segments += [turn, np.zeros(rng.integers(3) * RATE_HZ // 4, np.float32)]
    return np.concatenate(segments)


class EnrollmentTrials:
    """The trials on the speakers of `dataset` who have enough speech. With `force`, mixtures skip validation."""

    def __init__(self, settings: Settings, dataset: Dataset, force: bool) -> None:
        self._settings, self._dataset, self._force = settings, dataset, force
        self._model = load_model(settings)
        self._enrollments = {
            name: recordings
            for name, audio in dataset.enroll.items()
            if name in dataset.test and _has_enough_speech(recordings := _collect_recordings(audio))
        }
        if len(self._enrollments) < 2:
            raise EdgedError(
                f"the dataset needs two speakers with {MIN_ENROLLMENT_S:.0f} s of speech to enroll and more to test, "
                f"got {len(self._enrollments)}"
            )

    def run_single_speaker(self) -> Outcomes:
        """Validates each speaker's enrollment, and one test clip repeated `REPEAT_COUNT` times."""
        for name, recordings in track_progress(self._enrollments.items(), "One voice"):
            kept, has_discarded = _validate_new_speaker(recordings)
            yield "one voice: refused", not kept
            yield "one voice: some of it left out", has_discarded
            phrase, pause = self._dataset.test[name][0], np.zeros(RATE_HZ // 2, np.float32)
            repeated = np.tile(np.concatenate([phrase, pause]), REPEAT_COUNT)
            kept, _ = _validate_new_speaker(_collect_recordings([repeated]))
            yield "one clip over and over: refused", not kept

    def run_additions(self) -> Outcomes:
        """Validates additions to each enrollment: of the same speaker, of impostors and of other enrolled speakers."""
        rng = np.random.default_rng(0)
        for names in track_progress(self._households, "Additions"):
            gallery = self._build_gallery({name: self._enrollments[name] for name in names})
            for name in names:
                yield from self._validate_additions(name, gallery, self._sample_impostors(names, IMPOSTOR_COUNT, rng))

    def run_two_speakers(self) -> Outcomes:
        """Enrolls each speaker on mixtures with an interferer, and tests which of the two is accepted afterwards."""
        rng = np.random.default_rng(0)
        for name in track_progress(self._enrollments, "Two voices"):
            (interferer_name,) = self._sample_impostors([name], 1, rng)
            target, interferer = (np.concatenate(self._dataset.enroll[key]) for key in (name, interferer_name))
            mixtures = {
                case: interleave_turns(rng, target, interferer, mean_turns_s, attenuation_db)
                for case, (*mean_turns_s, attenuation_db) in TURN_TAKING_CASES.items()
            }
            padded = np.concatenate([np.pad(utterance, (0, 2 * RATE_HZ)) for utterance in split_utterances(target)])
            sir_db = 15 - 10 * np.log10(len(padded) / len(target))
            mixtures[OVERLAP_CASE] = add_noise(padded, np.resize(interferer, len(padded)), sir_db)
            yield from self._test_enrollment("absent", name, interferer_name, self._enrollments[name])
            for case, samples in mixtures.items():
                recordings = _collect_recordings([samples])
                if not self._force:
                    recordings, _ = _validate_new_speaker(recordings)
                yield f"second voice {case}: refused", not recordings
                yield from self._test_enrollment(case, name, interferer_name, recordings)

    def run_clustering(self) -> Outcomes:
        """Clusters each household's test clips, and reports for each pair of clips whether it is in one cluster."""
        for names in self._households:
            clips = [(name, chunks) for name in names for chunks in self._test_clips[name]]
            labeled = [(name, embedding) for name, chunks in clips if (embedding := embed_chunks(chunks))]
            clusters = cluster_embeddings([embedding for _, embedding in labeled], STRICT_SAME_SPEAKER_THRESHOLD)
            cluster_ids = {index: cluster_id for cluster_id, cluster in enumerate(clusters) for index in cluster}
            for first, second in combinations(range(len(labeled)), 2):
                pair_type = "one voice" if labeled[first][0] == labeled[second][0] else "two voices"
                yield f"two unknown clips of {pair_type}: grouped", cluster_ids[first] == cluster_ids[second]

    @cached_property
    def _test_clips(self) -> dict[str, list[SpeechChunks]]:
        return {name: _collect_recordings(self._dataset.test[name]) for name in self._enrollments}

    @cached_property
    def _households(self) -> list[list[str]]:
        names = np.random.default_rng(0).permutation(list(self._enrollments))
        return [household.tolist() for household in np.array_split(names, max(1, round(len(names) / HOUSEHOLD_SIZE)))]

    def _sample_impostors(self, enrolled_names: Sequence[str], max_count: int, rng: np.random.Generator) -> list[str]:
        candidates = [name for name in self._enrollments if name not in enrolled_names]
        impostors: list[str] = rng.permutation(candidates)[:max_count].tolist()
        return impostors

    def _build_gallery(self, enrollments: dict[str, list[SpeechChunks]]) -> Gallery:
        speakers = [train_speaker(create_speaker(name, speech), self._model) for name, speech in enrollments.items()]
        return Gallery(self._settings, self._model, speakers)

    def _validate_additions(self, name: str, gallery: Gallery, impostors: Sequence[str]) -> Outcomes:
        validator = EnrollmentValidator(create_speaker(name, self._enrollments[name]), gallery)
        clips = self._test_clips[name]

        def is_refused(recordings: Sequence[SpeechChunks], teaching: bool = False) -> bool:
            return bool(validator.validate_recordings(_label_recordings(recordings), teaching).refused)

        def is_merged(recordings: Sequence[SpeechChunks], teaching: bool = False) -> bool:
            return bool(validator.validate_recordings(_label_recordings(recordings), teaching).kept)

        for clip in clips:
            refused = is_refused([clip])
            yield "a member's clip: needs --force", refused
            if identify_speaker(score_clip(clip, gallery)).speaker != name:
                yield "a member's missed clip: needs --force", refused
                yield "a member's missed clip, taught: needs --force", is_refused([clip], teaching=True)
        for start in range(0, len(clips) - BATCH_CLIP_COUNT + 1, BATCH_CLIP_COUNT):
            batch = clips[start : start + BATCH_CLIP_COUNT]
            yield f"{BATCH_CLIP_COUNT} of a member's clips: any needs --force", is_refused(batch)
        if clips:
            yield "all of a member's clips: any needs --force", is_refused(clips)
            concatenated = _collect_recordings([np.concatenate(self._dataset.test[name])])
            yield "the same as one recording: needs --force", is_refused(concatenated)
        for impostor in impostors:
            clips = self._test_clips[impostor]
            yield "a stranger's enrollment: merged", is_merged(self._enrollments[impostor])
            yield f"{BATCH_CLIP_COUNT} of a stranger's clips: any is merged", is_merged(clips[:BATCH_CLIP_COUNT])
            yield "a stranger's clip: merged", is_merged(clips[-1:])
            yield "a stranger's clip, taught: merged", is_merged(clips[-1:], teaching=True)
        for other_name in sorted(set(gallery.names) - {name}):
            yield "another member's clip: merged", is_merged(self._test_clips[other_name][-1:])

    def _test_enrollment(self, case: str, name: str, interferer_name: str, recordings: list[SpeechChunks]) -> Outcomes:
        """Enrolls only `name`, on `recordings`, and streams the test clips of the interferer and of that speaker.

        If `recordings` is empty, the enrollment was refused: the interferer's clips count as rejected, and the
        speaker's are not counted.
        """
        interferer_label = f"second voice {case}: it is later named"
        if not recordings:
            yield from ((interferer_label, False) for _ in self._dataset.test[interferer_name])
            return
        household = SimulatedHousehold(self._build_gallery({name: recordings}), self._settings)
        target_label = f"second voice {case}: the owner is later named"
        for label, speaker_name in ((interferer_label, interferer_name), (target_label, name)):
            for clip in self._dataset.test[speaker_name]:
                early, finals = household.send_audio(clip)
                yield label, bool(get_accepted_names(early + finals))


# The keys are the values of `--part`.
PARTS: dict[str, Callable[[EnrollmentTrials], Outcomes]] = {
    "one-voice": EnrollmentTrials.run_single_speaker,
    "additions": EnrollmentTrials.run_additions,
    "two-voices": EnrollmentTrials.run_two_speakers,
    "groups": EnrollmentTrials.run_clustering,
}


def validate_parts(parts: Sequence[str]) -> None:
    """Raises `EdgedError` if any of `parts` is not a key of `PARTS`."""
    if unknown := [part for part in parts if part not in PARTS]:
        raise EdgedError(f"--part must be one of {', '.join(PARTS)}, got {unknown[0]!r}")


def measure_validation(settings: Settings, dataset: Dataset, parts: Sequence[str], force: bool) -> Table:
    """Runs `parts` (default: all) of `EnrollmentTrials`, and returns the rate of each outcome."""
    trials, rows = EnrollmentTrials(settings, dataset, force), []
    for part in parts or PARTS:
        outcomes_by_case = defaultdict(list)
        for case, outcome in PARTS[part](trials):
            outcomes_by_case[case].append(outcome)
        for case, outcomes in sorted(outcomes_by_case.items()):
            rows.append([case, f"{np.mean(outcomes):.1%}", f"{sum(outcomes)} of {len(outcomes)}"])
    return Table("The check of enrollments", ["case", "rate", "count"], rows)
