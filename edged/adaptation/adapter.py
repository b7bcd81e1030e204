"""The state of one source's adaptation: its recent utterances, and the profiles that are learned from them."""

import threading
from collections.abc import Callable, Iterable

import numpy as np

from edged.adaptation.clusters import MIN_CLUSTER_SIZE, Cluster, assign_clusters, score_clusters
from edged.adaptation.coefficients import AdaptationCoefficients
from edged.adaptation.observations import Observation, drop_repetitions
from edged.adaptation.profiles import MAX_UTTERANCES, Profile, learn_profile
from edged.adaptation.scoring import GAIN_KEY, AdaptedScorer, LearnedModel, create_adapted_gallery
from edged.audio import FloatArray
from edged.backend.quality_measures import MIN_SPEECH_S
from edged.scoring.decisions import Identification
from edged.scoring.evidence import Evidence, compute_evidence
from edged.scoring.gallery import Gallery

MAX_PROFILES = 12  # per source, which bounds its memory
MAX_UNASSIGNED = 64  # recent utterances that belong to no profile
LEARNABLE_REASONS = ("match", "unknown", "ambiguous")
# This fraction of the utterances must be new for an update, which keeps its cost per utterance low.
UPDATE_FRACTION, LATE_UPDATE_FRACTION, EARLY_UPDATE_COUNT = 1 / 5, 1 / 2, 15


class Adapter:
    """Adapts the gallery of `get_static_gallery` to one source, starting from the stored `profiles`. Thread-safe.

    Every update clusters and verifies all the recent utterances again, so a profile lasts only while its clusters pass.
    Profiles become permanent priors when those utterances are cleared.
    """

    def __init__(
        self,
        get_static_gallery: Callable[[], Gallery],
        coefficients: AdaptationCoefficients,
        profiles: Iterable[Profile] = (),
    ) -> None:
        self._get_static_gallery, self._coefficients, self._lock = get_static_gallery, coefficients, threading.Lock()
        self.profiles = {profile.speaker_id: profile for profile in profiles}  # replaced, and never modified
        self._priors = self.profiles
        self._galleries: tuple[Gallery, Gallery] | None = None  # the static one, and its adapted copy
        self._observations: list[Observation] = []  # oldest first
        self._clusters: dict[str, list[Cluster]] = {}  # those behind each profile, by speaker id
        self._pending: list[tuple[Evidence, FloatArray]] = []  # with their cepstra; the next update takes them
        self._update_count = 0  # since the utterances were cleared

    def get_gallery(self) -> Gallery:
        """Returns the adapted copy of the static gallery. It follows later updates, so it changes only with that one.

        A new static gallery clears the recent utterances, as one of their voices may have been enrolled or removed.
        """
        if (galleries := self._galleries) and galleries[0] is self._get_static_gallery():
            return galleries[1]
        with self._lock:
            static = adapted = self._get_static_gallery()
            if self._galleries and self._galleries[0] is static:
                return self._galleries[1]
            if static.names and static.thresholds.coefficients:
                adapted = create_adapted_gallery(static, AdaptedScorer(static.scorer), self._coefficients.utterance)
            self._drop_invalid_profiles(static)
            self._galleries = static, adapted
            self._clear_observations()
        return adapted

    def add_utterance(self, identification: Identification, evidence: Evidence, cepstra: FloatArray | None) -> None:
        """Records a final decision under `get_gallery`, unless it is mixed, ignored or too short.

        `cepstra` is from `sample_cepstra`.
        """
        evidence = evidence.unmerged or evidence
        if identification.reason not in LEARNABLE_REASONS or evidence.speech_s < MIN_SPEECH_S:
            return
        with self._lock:
            if self._galleries and evidence.gallery is self._galleries[1] and cepstra is not None and len(cepstra):
                self._pending.append((evidence, cepstra))

    def update_if_due(self) -> None:
        """Learns from the recent utterances, if enough of them are new. It takes up to tens of milliseconds."""
        fraction = UPDATE_FRACTION if self._update_count < EARLY_UPDATE_COUNT else LATE_UPDATE_FRACTION
        if len(self._pending) >= max(MIN_CLUSTER_SIZE, fraction * len(self._observations)):
            self.update_profiles()

    def update_profiles(self) -> None:
        """Learns from the recent utterances, if any is new."""
        with self._lock:
            if self._galleries and self._pending and self._observe_pending(self._galleries[0]):
                self._learn_profiles(self._galleries[0])
                self._update_count += 1

    def clear_utterances(self) -> None:
        """Forgets the recent utterances, and with them every voice but those of the profiles."""
        with self._lock:
            self._clear_observations()

    def _observe_pending(self, static: Gallery) -> bool:
        """Scores the pending utterances against `static`, and drops repetitions. Returns whether any is left."""
        (utterances, cepstra), self._pending = zip(*self._pending, strict=True), []
        names = utterances[0].features.keys() - {GAIN_KEY}
        features = {name: np.concatenate([item.features[name] for item in utterances]) for name in names}
        speech_s, weight_s = [item.speech_s for item in utterances], [item.weight_s for item in utterances]
        evidence = compute_evidence(static, static.thresholds, features, speech_s, np.array(weight_s, np.float32))
        candidates = list(map(Observation.from_evidence, evidence, cepstra, strict=True))
        distinct = drop_repetitions(candidates, self._observations)
        self._observations += distinct
        return bool(distinct)

    def _drop_invalid_profiles(self, static: Gallery) -> None:
        """Keeps the profile of a speaker who has been in no gallery yet, because their voiceprint is being trained."""
        earlier_ids = {speaker.identity for speaker in self._galleries[0].speakers} if self._galleries else set()
        speakers = {speaker.identity: speaker for speaker in static.speakers}
        self.profiles = {
            key: profile
            for key, profile in self.profiles.items()
            if (profile.is_valid_for(speakers[key]) if key in speakers else key not in earlier_ids)
        }

    def _clear_observations(self) -> None:
        self._priors, self._observations, self._clusters, self._pending = self.profiles, [], {}, []
        self._update_count = 0
        if self._galleries:
            self._publish_model({}, [])

    def _learn_profiles(self, static: Gallery) -> None:
        scored = score_clusters(self._observations, static, self._coefficients.link_similarity)
        assignment = assign_clusters(scored, self._coefficients.cluster, len(static.names))
        ages = {observation: age for age, observation in enumerate(reversed(self._observations))}
        profiles, current_clusters, owners = self._priors.copy(), {}, dict[Observation, int]()
        for index, all_clusters in assignment.clusters_by_speaker.items():
            speaker = static.speakers[index]
            if (speaker_id := speaker.identity) not in profiles and len(profiles) >= MAX_PROFILES:
                continue
            utterances = sorted((item for cluster in all_clusters for item in cluster), key=ages.__getitem__)
            owners |= dict.fromkeys(utterances[:MAX_UTTERANCES], index)
            self._observations = [item for item in self._observations if item not in utterances[MAX_UTTERANCES:]]
            clusters = [newest for cluster in all_clusters if (newest := [item for item in cluster if item in owners])]
            current_clusters[speaker_id], prior = clusters, self._priors.get(speaker_id)
            is_unchanged = clusters == self._clusters.get(speaker_id)
            profiles[speaker_id] = (
                self.profiles[speaker_id] if is_unchanged else learn_profile(speaker, index, clusters, prior)
            )
        expired = set([item for item in self._observations if item not in owners][:-MAX_UNASSIGNED])
        self._observations = [item for item in self._observations if item not in expired]
        self.profiles, self._clusters = profiles, current_clusters
        self._publish_model(owners, assignment.impostors)

    def _publish_model(self, owners: dict[Observation, int], impostors: Iterable[Observation]) -> None:
        assert self._galleries
        static, adapted = self._galleries
        if isinstance(adapted.scorer, AdaptedScorer):
            profiles = {
                index: profile
                for index, speaker in enumerate(static.speakers)
                if (profile := self.profiles.get(speaker.identity))
                and not (speaker.ignored or static.thresholds.is_penalized[index])
            }
            in_cohort = {*owners, *impostors}
            cohort = [(item, owners.get(item)) for item in self._observations if item in in_cohort]
            adapted.scorer.learned = LearnedModel(static, profiles, cohort) if profiles else None
