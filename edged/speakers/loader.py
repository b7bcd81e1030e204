"""Loads the store's speakers into a gallery, under the configured model."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from edged.backend.hazards import HAZARD_MESSAGES, describe_hazard
from edged.backend.interface import MAX_FULL_SEARCH_SPEAKERS, Model
from edged.backend.migration import MIGRATED_MESSAGE
from edged.backend.offsets import StoredCalibration, read_calibration
from edged.config.settings import Settings
from edged.errors import EdgedError
from edged.models.factory import load_model
from edged.problems import Problem, ProblemCode
from edged.scoring.gallery import EnrolledSpeaker, Gallery
from edged.speakers.cache import attach_voiceprint, deserialize_speaker
from edged.speakers.duplicates import drop_duplicates
from edged.store.store import ChangeDetector, Store
from edged.store.syncthing import describe_conflict_copy
from edged.weights.fingerprint import compute_fingerprint, get_model_name

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class GallerySnapshot:
    """The store's speakers and calibration at one moment."""

    settings: Settings
    model: Model = field(repr=False)
    speakers: list[EnrolledSpeaker]
    file_versions: dict[str, str]  # by key, of every stored speaker, loaded or not
    calibration: StoredCalibration
    errors: list[str]  # why speakers or the calibration could not be loaded
    conflicts: list[str]  # what concurrent changes on several machines have left out
    pending: dict[str, str]  # the file versions, by key, that have yet to be trained
    untrained_count: int  # of those in `pending` who are not in `speakers` meanwhile

    @property
    def problems(self) -> list[Problem]:
        """The entries that this snapshot adds to a health report."""
        training = [Problem(ProblemCode.TRAINING, "codebooks are being trained")] if self.untrained_count else []
        stale = [Problem(ProblemCode.STALE_CALIBRATION, message)] if (message := self.calibration.problem) else []
        return [
            *training,
            *(Problem(ProblemCode.STORE, error) for error in self.errors),
            *(Problem(ProblemCode.SYNC_CONFLICT, conflict) for conflict in self.conflicts),
            *stale,
            *self.threshold_problems,
        ]

    @cached_property
    def threshold_problems(self) -> list[Problem]:
        """The reasons why the decision file's thresholds are stricter than they need be."""
        if not (coefficients := self.live_gallery.thresholds.coefficients):
            return []
        migrated = [Problem(ProblemCode.STALE_CALIBRATION, MIGRATED_MESSAGE)] if coefficients.is_migrated else []
        return migrated + [
            Problem(ProblemCode.ENROLLMENT_HAZARD, describe_hazard(speaker.name, hazard))
            for speaker in self.speakers
            for hazard in HAZARD_MESSAGES
            if speaker.voiceprint[hazard][0] and not speaker.ignored
        ]

    @cached_property
    def exact_gallery(self) -> Gallery:
        """A gallery that scores every speaker exactly."""
        return Gallery(self.settings, self.model, self.speakers, self.calibration.offset)

    @cached_property
    def live_gallery(self) -> Gallery:
        """A gallery for streams, which in a large store scores only a shortlist exactly."""
        if len(self.speakers) <= MAX_FULL_SEARCH_SPEAKERS:
            return self.exact_gallery
        return Gallery(self.settings, self.model, self.speakers, self.calibration.offset, live=True)


class _SpeakerState(NamedTuple):
    """What is known of one version of a speaker's file."""

    speaker: EnrolledSpeaker | None = None  # while `is_pending`, with a voiceprint from an earlier version
    error: str | None = None
    is_pending: bool = False


class GalleryLoader:
    """Loads `store`, or else the one at `settings.data_dir`, on demand, and again after any process has changed it."""

    def __init__(self, settings: Settings, store: Store | None = None) -> None:
        self.store, self._settings = store or Store(settings.data_dir), settings
        self._snapshot: GallerySnapshot | None = None
        self._states: dict[tuple[str, str], _SpeakerState] = {}  # by key and file version
        self._calibration, self._calibration_json = StoredCalibration(), dict[str, Any]()
        self._change_detector = ChangeDetector(self.store)

    @cached_property
    def model(self) -> Model:
        """The configured model, loaded on first use."""
        return load_model(self._settings, may_write=self.store.directory == self._settings.data_dir)

    @cached_property
    def fingerprint(self) -> str:
        """The name under which this model's voiceprints are cached."""
        return compute_fingerprint(self._settings)

    def get_snapshot(self) -> GallerySnapshot:
        """Returns the current speakers, after training those who are not cached."""
        try:
            snapshot = self._load_snapshot() if self._change_detector.may_have_changed() else self._snapshot
            assert snapshot
            if snapshot.pending:
                for key, result in self.train_in_process(snapshot.pending):
                    self._set_result(key, snapshot.pending[key], result)
                snapshot = self._load_snapshot()
        except BaseException:
            self.invalidate()  # so that the next call retries
            raise
        self._snapshot = snapshot
        return snapshot

    def invalidate(self) -> None:
        """Call after writing to the store, so that the next snapshot includes the change."""
        self._change_detector.reset()

    def train_in_process(self, file_versions: dict[str, str]) -> Iterable[tuple[str, bytes | str]]:
        """Trains the speakers in `file_versions`, and yields each one's key with a cache entry or an error message."""
        from edged.speakers.training import train_stored_speakers

        return train_stored_speakers(
            self.store, file_versions, self.model, get_model_name(self._settings), self.fingerprint
        )

    def _set_result(self, key: str, version: str, result: bytes | str) -> None:
        """Records the cache entry or the error message that training gave, for the next snapshot."""
        if isinstance(result, str):
            log.warning("a speaker is left out: %s", result)
            self._states[key, version] = _SpeakerState(error=result)
        else:
            self._states[key, version] = _SpeakerState(deserialize_speaker(result)[0])

    def _load_state(self, key: str, version: str, loaded: dict[str, EnrolledSpeaker]) -> _SpeakerState:
        """Reads a new file version without training. `loaded` holds the previous snapshot's speakers, by id."""
        cached, cached_version = deserialize_speaker(self.store.read_cache(key, self.fingerprint))
        if cached and cached.id and cached_version == version:
            return _SpeakerState(cached)
        try:
            current = attach_voiceprint(self.store.load_by_key(key, load_samples=False), {})
        except EdgedError:
            return _SpeakerState(is_pending=True)  # training reports the error, unless the file has just been removed
        if cached and cached_version == version:
            return _SpeakerState(replace(current, voiceprint=cached.voiceprint))
        if cached and cached.id and not cached.is_valid_for(current):  # a local change would have left no cache
            with suppress(EdgedError):  # the store may be read-only
                self.store.discard_derived_data(key, {cached.id} & {current.id})
        # The new name and settings apply at once. A voiceprint that includes a removed recording is never used again.
        if (earlier := loaded.get(current.id)) and earlier.is_valid_for(current):
            current = replace(current, voiceprint=earlier.voiceprint, recordings=earlier.recordings)
            return _SpeakerState(current, is_pending=True)
        return _SpeakerState(is_pending=True)

    def _load_calibration(self) -> list[str]:
        """Returns the error if the file is damaged, and then keeps the calibration that was loaded before."""
        try:
            if (stored := self.store.read_state("calibration")) != self._calibration_json:
                self._calibration, self._calibration_json = read_calibration(self.store, self._settings), stored
                if self._calibration.problem:
                    log.warning("%s", self._calibration.problem)
        except EdgedError as error:
            if self._snapshot is None:  # the bundled thresholds may be laxer than the lost ones
                raise
            if str(error) not in self._snapshot.errors:
                log.warning("the last calibration stays in force: %s", error)
            return [str(error)]
        return []

    def _load_snapshot(self) -> GallerySnapshot:
        """Reads the store without training anyone. Returns the previous snapshot itself if nothing has changed."""
        versions, errors, previous = self.store.list_file_versions(), self._load_calibration(), self._snapshot
        loaded = {speaker.id: speaker for speaker in previous.speakers} if previous else {}
        states = self._states
        if previous and versions != previous.file_versions:  # an error may have been transient
            states = {item: state for item, state in states.items() if state.error not in previous.errors}
        self._states = states = {item: states.get(item) or self._load_state(*item, loaded) for item in versions.items()}
        with suppress(EdgedError):  # the store may be read-only
            self.store.delete_orphaned_data(versions)
        tokens = self.store.adaptation.read_reset_tokens()
        trained, conflicts = drop_duplicates(state.speaker for state in states.values() if state.speaker)
        conflicts += map(describe_conflict_copy, self.store.list_conflict_copies())
        speakers = [replace(speaker, reset_token=tokens.get(speaker.id, "")) for speaker in trained]
        speakers.sort(key=lambda speaker: speaker.name.casefold())
        errors += [state.error for state in states.values() if state.error]
        pending = dict(item for item, state in states.items() if state.is_pending)
        untrained_count = sum(state.is_pending and not state.speaker for state in states.values())
        contents = versions, self._calibration, errors, conflicts, pending
        if (
            previous
            and contents
            == (previous.file_versions, previous.calibration, previous.errors, previous.conflicts, previous.pending)
            and all(speaker.reset_token == tokens.get(speaker.id, "") for speaker in previous.speakers)
        ):
            return previous
        return GallerySnapshot(self._settings, self.model, speakers, *contents, untrained_count)
