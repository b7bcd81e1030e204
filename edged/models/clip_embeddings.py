"""One speaker embedding for a whole clip, from the best encoder that a model has."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from edged.audio import FloatArray
from edged.backend.interface import Model
from edged.config.settings import SpeechSettings
from edged.encoders.builtin import compute_embeddings
from edged.errors import InsufficientSpeechError
from edged.features.frontend import Chunk
from edged.features.levels import count_speech_seconds
from edged.features.linalg import l2_normalize
from edged.models.hybrid import HybridModel, create_encoder_extractor, load_default_model
from edged.models.pretrained import PretrainedModel
from edged.vad.detector import find_speech_with_fragments

WINDOW_CHUNKS = 25  # 10 s. A longer clip is embedded in windows and averaged, which bounds memory use.


@dataclass(frozen=True, slots=True, eq=False)
class ClipEmbedding:
    """The unit-length `vector`, (dim,), of `speech_s` seconds of speech."""

    vector: FloatArray
    speech_s: float
    cohort_mean: float  # the mean cosine with the nearest cohort embeddings; 0 for a pretrained encoder


def _embed_window(chunks: Sequence[Chunk], model: HybridModel | PretrainedModel) -> FloatArray:
    if isinstance(model, PretrainedModel):
        return model.embed_chunks(chunks)
    statistics = create_encoder_extractor(model.weights)(chunks).sum(axis=0, keepdims=True)
    embedding: FloatArray = compute_embeddings(statistics, model.weights)[0]
    return embedding


def embed_clip(blocks: Iterable[FloatArray], settings: SpeechSettings, model: Model, label: str) -> ClipEmbedding:
    """Returns the embedding of the speech in `blocks` of 16 kHz mono. A model without an encoder uses `hybrid`'s.

    Raises `InsufficientSpeechError`, naming `label`, if there is no speech.
    """
    encoder_model = model if isinstance(model, HybridModel | PretrainedModel) else load_default_model()
    vectors, durations_s = [], []
    for window in batched(find_speech_with_fragments(blocks, settings), WINDOW_CHUNKS, strict=False):
        vectors.append(_embed_window(window, encoder_model))
        durations_s.append(count_speech_seconds(window))
    if not vectors:
        raise InsufficientSpeechError(f"no speech was found in {label}; a clip needs about a second of it")
    vector = l2_normalize(np.array(durations_s, np.float32) @ np.stack(vectors))
    cohort_mean = encoder_model.compute_cohort_mean(vector[None])[0] if isinstance(encoder_model, HybridModel) else 0
    return ClipEmbedding(vector, sum(durations_s), float(cohort_mean))
