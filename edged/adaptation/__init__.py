"""Unsupervised online adaptation: each source learns how the enrolled speakers, and the impostors, sound there."""
