"""Speaker diarization: embeddings of windows, segmentation, agglomerative clustering and Viterbi resegmentation."""
