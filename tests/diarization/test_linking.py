"""Speaker linking across recordings."""

import numpy as np
import pytest

from edged.diarization.linking import SAME_SPEAKER_THRESHOLD, cluster_embeddings, embed_chunks, pool_embeddings
from edged.enrollment.speech import collect_speech
from tests.support.audio import load_clip

VOICES = ("john", "cori", "ljspeech")


@pytest.mark.parametrize("seed", range(5))
def test_clustering_is_order_independent_and_respects_cannot_link(seed):
    clip_names = [f"{voice}-{suffix}" for voice in VOICES for suffix in (1, 2, "enroll")]
    clip_names = np.random.default_rng(seed).permutation(clip_names)
    embeddings = [embed_chunks(collect_speech([load_clip(name)], 10)) for name in clip_names]
    clusters = cluster_embeddings(embeddings, SAME_SPEAKER_THRESHOLD)
    voices_by_cluster = [[clip_names[index].split("-")[0] for index in cluster] for cluster in clusters]
    assert sorted(voices_by_cluster) == [[voice] * 3 for voice in sorted(VOICES)]
    first, second, _ = clusters[0]
    constrained = cluster_embeddings(embeddings, SAME_SPEAKER_THRESHOLD, [(first, second)])
    assert not any({first, second} <= set(cluster) for cluster in constrained)
    assert pool_embeddings(embeddings).speech_s == pytest.approx(sum(embedding.speech_s for embedding in embeddings))
