"""The daemon's adapters: one for each node, source of commands and satellite, with their profiles in the store."""

import logging
import math
import threading
import time
from collections.abc import Callable

from edged.adaptation.adapter import Adapter
from edged.adaptation.profiles import Profile
from edged.daemon.bus import Envelope, Subscriber
from edged.daemon.component import Component
from edged.daemon.events import Health, SpeakerList
from edged.errors import EdgedError
from edged.events import Mute, Transcribed
from edged.household import Household
from edged.speakers.profiles import count_learned_utterances, load_profiles, save_profile

log = logging.getLogger(__name__)

SAVE_INTERVAL_S = 600.0  # spares SD cards
MAX_COMMAND_ADAPTERS = 32  # clients name the satellites, so their memory needs a bound


def _get_command_key(node: str, source: str, satellite: str | None) -> str:
    """Neither `node` nor `source` has a slash, so each key is unique."""
    return f"{node}/{source}/{satellite}" if satellite else f"{node}/{source}"


class AdapterRegistry(Subscriber, Component):
    """Creates the adapters of `household`, feeds those of voice commands, and saves their profiles.

    Health reports drive the saving, at most every `SAVE_INTERVAL_S` of `clock`. It also saves when it is closed.
    """

    event_types = (Transcribed, Mute, SpeakerList, Health)

    def __init__(self, household: Household, clock: Callable[[], float] = time.monotonic) -> None:
        self._household, self._clock = household, clock
        # Other threads iterate over these three, so they are replaced and never resized.
        self._adapters: dict[str, Adapter] = {}  # by source
        self._command_adapters: dict[str, Adapter | None] = {}  # by `_get_command_key`
        self._saved: dict[str, dict[str, Profile]] = {}  # by persistent source, and then by speaker id
        self._save_time, self._save_lock = -math.inf, threading.Lock()
        self._creation_lock = threading.Lock()

    @property
    def is_active(self) -> bool:
        """Whether any source adapts."""
        return bool(self._adapters)

    def create_adapter(self, source: str, is_persistent: bool = True) -> Adapter | None:
        """Returns the adapter of `source`, or None if adaptation is off. A persistent one starts from the store."""
        loader = self._household.gallery_loader
        is_persistent = is_persistent and self._household.settings.adaptation.enabled
        profiles = load_profiles(loader.store, source, loader.fingerprint) if is_persistent else []
        if adapter := self._household.create_adapter(profiles):
            self._adapters = self._adapters | {source: adapter}
            if is_persistent:
                self._saved = self._saved | {source: {profile.speaker_id: profile for profile in profiles}}
        return adapter

    def restore_command_adapters(self, node: str) -> None:
        """Creates the adapters of those sources and satellites of `node` that have stored profiles."""
        for counts in count_learned_utterances(self._household.store).values():
            for key in counts:
                if key.startswith(f"{node}/"):
                    self._get_or_create_command_adapter(key)

    def get_command_adapter(self, node: str, source: str, satellite: str | None) -> Adapter | None:
        """Returns the adapter for the voice commands of `source` and `satellite`, which `node` publishes.

        Returns None if adaptation is off, or if there are `MAX_COMMAND_ADAPTERS` others.
        """
        return self._get_or_create_command_adapter(_get_command_key(node, source, satellite))

    def count_learned_utterances(self) -> dict[str, dict[str, int]]:
        """Returns how many utterances each current profile stands for, by speaker id and then by source."""
        counts: dict[str, dict[str, int]] = {}
        for source, adapter in self._adapters.items():
            for speaker_id, profile in adapter.profiles.items():
                counts.setdefault(speaker_id, {})[source] = profile.utterance_count
        return counts

    def handle_event(self, envelope: Envelope) -> None:
        match envelope.event:
            case Transcribed(source=source, satellite=satellite) as command:
                if adapter := self._command_adapters.get(_get_command_key(envelope.node, source, satellite)):
                    adapter.add_utterance(command, command.evidence, command.cepstra)
                    adapter.update_if_due()
            case Mute(True):
                for key, adapter in self._command_adapters.items():
                    if adapter and key.startswith(f"{envelope.node}/"):
                        adapter.clear_utterances()
            case SpeakerList():
                for adapter in self._adapters.values():
                    adapter.get_gallery()  # applies a removal or a reset at once, even if that source is silent
            case Health() if self._clock() >= self._save_time + SAVE_INTERVAL_S:
                self._save_profiles()

    def close(self, timeout_s: float) -> None:
        for source in self._saved:
            self._adapters[source].update_profiles()
        self._save_profiles()

    def _get_or_create_command_adapter(self, key: str) -> Adapter | None:
        with self._creation_lock:
            if key not in self._command_adapters and len(self._command_adapters) < MAX_COMMAND_ADAPTERS:
                self._command_adapters = self._command_adapters | {key: self.create_adapter(key)}
            return self._command_adapters.get(key)

    def _save_profiles(self) -> None:
        loader = self._household.gallery_loader
        with self._save_lock:
            for source, saved in self._saved.items():
                profiles = self._adapters[source].profiles
                for speaker_id in [key for key in saved | profiles if saved.get(key) is not profiles.get(key)]:
                    self._save_time = self._clock()
                    try:
                        if profile := profiles.get(speaker_id):
                            save_profile(loader.store, profile, source, loader.fingerprint)
                            saved[speaker_id] = profile
                        else:
                            loader.store.adaptation.delete_profile(speaker_id, source)
                            del saved[speaker_id]
                    except EdgedError as error:
                        log.warning(
                            "what %s has learned could not be saved, and will be tried again: %s", source, error
                        )
                        return
