"""A profile: what one source has learned of one enrolled speaker. It is the only part of adaptation that is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from edged.adaptation.clusters import Cluster
from edged.adaptation.observations import Observation
from edged.audio import FloatArray
from edged.config.settings import CodebookSettings
from edged.features.linalg import build_sum_matrix
from edged.models.cepstral import SCORE_SCALE
from edged.models.distortion import CodebookSet
from edged.quantizers.codebook import train_codebook
from edged.scoring.gallery import EnrolledSpeaker

MAX_UTTERANCES = 16  # a profile stands for at most this many of the newest, so it follows a change of room or voice
MAX_CODEWORDS = 4
RELEVANCE_UTTERANCES = 8  # a codeword of this many utterances is shrunk halfway to the speaker's mean
LEARNING_RATE, ITERATION_COUNT = 0.8, 2  # a(0) and t_max of eq. 25
TARGET_FIELDS = ("target_similarity", "target_cepstral")


@dataclass(frozen=True, slots=True, eq=False)
class Profile:
    """The learned codewords of a speaker, and their mean scores on the utterances that those were learned from."""

    speaker_id: str
    reset_token: str  # the speaker's, when this was learned
    recording_ids: tuple[str, ...]  # the enrollment that verified the utterances
    utterance_counts: FloatArray  # (codewords,)
    embeddings: FloatArray = field(repr=False)  # (codewords, dim): the mean of each cluster
    codebook: FloatArray = field(repr=False)  # the enrollment's MFCC codebook, moved toward the utterances
    target_similarity: float  # between two of the utterances
    target_cepstral: float  # under `codebook`

    @property
    def utterance_count(self) -> int:
        return round(float(self.utterance_counts.sum()))

    def is_valid_for(self, speaker: EnrolledSpeaker) -> bool:
        """Returns whether this is of `speaker`, who has neither been reset nor lost a recording since."""
        is_current = (self.speaker_id, self.reset_token) == (speaker.identity, speaker.reset_token)
        return is_current and dict(speaker.recordings).keys() >= set(self.recording_ids)

    def compute_codewords(self) -> FloatArray:
        """Returns `embeddings`, each shrunk toward the mean of all."""
        counts = self.utterance_counts[:, None]
        mean = (counts * self.embeddings).sum(axis=0) / counts.sum()
        return np.asarray(mean + counts / (counts + RELEVANCE_UTTERANCES) * (self.embeddings - mean), np.float32)


def compute_codebook_gains(codebooks: CodebookSet, cepstra: Sequence[FloatArray]) -> FloatArray:
    """Returns how much adaptation raises the cepstral score of each utterance in `cepstra`, (utterances, speakers).

    `codebooks` holds each speaker's enrolled codebook, followed by their adapted one.
    """
    log_distortions = np.log(codebooks.compute_min_distances(np.concatenate(cepstra, dtype=np.float32)))
    pooling = build_sum_matrix(cepstra)
    pooling /= np.maximum(pooling.sum(axis=1, keepdims=True), 1)
    gains: FloatArray = SCORE_SCALE * pooling @ (log_distortions[0::2] - log_distortions[1::2]).T
    return gains


def _compute_target_scores(
    observations: Sequence[Observation], speaker_index: int, codebooks: CodebookSet
) -> FloatArray:
    """Returns the values of `TARGET_FIELDS`. `codebooks` holds the speaker's enrolled and adapted codebooks."""
    embeddings, count = np.stack([observation.embedding for observation in observations]), len(observations)
    similarities = embeddings @ embeddings.T
    gains = compute_codebook_gains(codebooks, [observation.cepstra for observation in observations])
    static_cepstral = np.mean([item.evidence.features["cepstral"][0, speaker_index] for item in observations])
    pair_similarity = (similarities.sum() - similarities.trace()) / (count * (count - 1))
    return np.array([pair_similarity, static_cepstral + gains.mean()], np.float32)


def _adapt_codebook(codebook: FloatArray, observations: Sequence[Observation], fraction: float) -> FloatArray:
    """Moves the codewords toward their NFVQ centroids by eq. 24, with `fraction` of `LEARNING_RATE`."""
    cepstra = np.concatenate([observation.cepstra for observation in observations], dtype=np.float32)
    settings = CodebookSettings(
        size=len(codebook), iterations=ITERATION_COUNT, step="learning-rate", learning_rate=fraction * LEARNING_RATE
    )
    return train_codebook(cepstra, settings, codebook).codewords


def _merge_smallest(counts: FloatArray, embeddings: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Keeps the `MAX_CODEWORDS` largest clusters, and merges every other one into the nearest of them."""
    kept = np.argsort(-counts, kind="stable")[:MAX_CODEWORDS]
    labels = (embeddings @ embeddings[kept].T).argmax(axis=1)
    labels[kept] = np.arange(len(kept))
    weights = (labels == np.arange(len(kept))[:, None]) * counts
    return weights.sum(axis=1), weights @ embeddings / weights.sum(axis=1, keepdims=True)


def learn_profile(
    speaker: EnrolledSpeaker, speaker_index: int, clusters: Sequence[Cluster], prior: Profile | None
) -> Profile:
    """Returns the profile of `speaker` from verified `clusters`, which have at most `MAX_UTTERANCES` in all.

    `prior` was learned from utterances that are no longer in memory. It counts for as many as there is room for.
    """
    observations = [observation for cluster in clusters for observation in cluster]
    counts, enrolled_codebook = np.array(list(map(len, clusters)), np.float32), speaker.voiceprint["codebook"]
    means = build_sum_matrix(clusters) @ np.stack([item.embedding for item in observations]) / counts[:, None]
    prior_count = min(prior.utterance_count, MAX_UTTERANCES - len(observations)) if prior else 0
    new_fraction, prior = len(observations) / (len(observations) + prior_count), prior if prior_count else None
    codebook = _adapt_codebook(prior.codebook if prior else enrolled_codebook, observations, new_fraction)
    scores = _compute_target_scores(observations, speaker_index, CodebookSet(np.stack([enrolled_codebook, codebook])))
    if prior:
        counts = np.concatenate([counts, prior.utterance_counts * np.float32(prior_count / prior.utterance_count)])
        means = np.concatenate([means, prior.embeddings])
        scores += (1 - new_fraction) * (np.array([getattr(prior, name) for name in TARGET_FIELDS]) - scores)
    identity = speaker.identity, speaker.reset_token, tuple(dict(speaker.recordings))
    return Profile(*identity, *_merge_smallest(counts, means), codebook, *scores.tolist())
