"""What adaptation keeps of an utterance: its embedding, its static scores, and an unordered sample of its cepstra."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from edged.audio import FloatArray
from edged.backend.interface import Scorer, SegmentFeatures
from edged.features.frontend import Chunk
from edged.features.linalg import l2_normalize
from edged.scoring.evidence import Evidence

HALF_RELIABILITY_S = 1.2  # in an embedding of this much speech, half of the variance is due to the words
REPETITION_FRACTION = 0.3  # of the cosine distance that other words would cause; nearer utterances count as one
MAX_SAMPLED_CHUNKS = 4  # 64 MFCC vectors


def get_unit_embeddings(features: SegmentFeatures) -> FloatArray:
    """Returns the embeddings of the model's best encoder, (segments, dim), with unit length."""
    return l2_normalize(features.get("pretrained", features["embedding"]))


def correct_attenuation(embeddings: FloatArray, speech_s: FloatArray) -> FloatArray:
    """Scales unit `embeddings` (segments, dim) so that their dot product does not depend on `speech_s` (segments,).

    Short speech gives a noisy embedding, which lowers every cosine. This is Spearman's correction for attenuation.
    """
    corrected: FloatArray = embeddings * np.sqrt(1 + HALF_RELIABILITY_S / np.maximum(speech_s, 0.5))[:, None]
    return corrected


def sample_cepstra(scorer: Scorer, chunks: Sequence[Chunk]) -> FloatArray:
    """Returns the MFCC vectors of evenly spaced `chunks`, (frames, dim), sorted so that no word can be recovered."""
    count = min(len(chunks), MAX_SAMPLED_CHUNKS)
    sample = [chunks[index * len(chunks) // count] for index in range(count)]
    # One long chunk costs half as much as its parts. MFCC reads only these fields.
    fields = zip(*((chunk.samples, chunk.power, chunk.speech_mask) for chunk in sample), strict=True)
    samples, power, speech_mask = map(np.concatenate, fields)
    cepstra = scorer.extract_cepstra([replace(sample[0], samples=samples, power=power, speech_mask=speech_mask)])
    return cepstra[cepstra[:, -1].argsort()]


@dataclass(frozen=True, slots=True, eq=False)
class Observation:
    """One recent utterance. It holds no audio, and is never stored."""

    evidence: Evidence  # under the static gallery, so that nothing learned takes part in verifying it
    embedding: FloatArray  # (dim,), from `correct_attenuation`
    cepstra: FloatArray  # from `sample_cepstra`

    @classmethod
    def from_evidence(cls, evidence: Evidence, cepstra: FloatArray) -> Observation:
        """Returns the observation of the utterance that has the static `evidence` and `cepstra`."""
        embeddings = correct_attenuation(
            get_unit_embeddings(evidence.features), np.array([evidence.weight_s], np.float32)
        )
        return cls(evidence, embeddings[0], cepstra.astype(np.float16))


def drop_repetitions(candidates: Sequence[Observation], earlier: Sequence[Observation]) -> list[Observation]:
    """Returns the `candidates` that repeat neither one of `earlier` nor a candidate before them."""
    embeddings, start = np.array([item.embedding for item in (*earlier, *candidates)]), len(earlier)
    norms = np.sqrt(np.vecdot(embeddings, embeddings))
    attenuations = 1 / np.outer(norms[start:], norms)
    distances = 1 - embeddings[start:] @ embeddings.T * attenuations
    is_repeated = np.tril(distances < REPETITION_FRACTION * (1 - attenuations), start - 1).any(axis=1)
    return list(compress(candidates, ~is_repeated))
