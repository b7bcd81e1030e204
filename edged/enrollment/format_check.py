"""Detection of speech whose stated sample rate or channel count is wrong, so that it plays at the wrong speed.

The bundled networks cannot tell such voices apart, so enrolling one makes impostors match it. As in vocal tract length
normalization, a grid search finds the resampling ratio at which the speech is most typical.
"""

from dataclasses import replace

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.convert import create_resampler
from edged.diarization.linking import embed_chunks
from edged.features.frontend import OUTPUT_FRAME_S, OUTPUT_FRAME_SIZE
from edged.features.spectrum import EPSILON
from edged.messages import Message
from edged.vad.detector import ChunkAnalyzer

NEAREST_RATIO = 1.44
# The key is the true number of samples per second divided by the stated one. Ratios within 10% of each other cannot be
# distinguished, and share a key. There is no key near 0.7, because that is how a child's voice relates to an adult's.
CAUSES_BY_RATIO = {
    0.35: "16000 Hz audio is read as 44100 or 48000 Hz",
    0.5: "8000 or 11025 Hz audio is read as 16000 Hz, or mono as stereo",
    NEAREST_RATIO: "22050 or 24000 Hz audio is read as 16000 Hz",
    2.0: "interleaved stereo is read as mono, or 32000 Hz audio as 16000 Hz",
    2.875: "44100 or 48000 Hz audio is read as 16000 Hz",
    4.0: "4 interleaved channels are read as mono, or 32000 Hz stereo as 16000 Hz mono",
    5.75: "44100 or 48000 Hz interleaved stereo is read as 16000 Hz mono",
}
FORMAT_ADVICE = "correct the file's header, an array's rate_hz and shape, or a pipe's audio.rate_hz and audio.channels"

MIN_EXCERPT_S, MAX_EXCERPT_S = 0.25, 6.0  # after resampling
COHORT_MEAN_WEIGHT = 45.0  # scales the cohort mean, a cosine, to the spread of the VAD's log odds
# The typicality thresholds were chosen on the training corpus. Resampled speech must exceed MIN_TYPICALITY, and gain
# MIN_GAIN + GAIN_DURATION_S / seconds, since a short excerpt's estimate is noisy.
MIN_TYPICALITY, MIN_GAIN, GAIN_DURATION_S = 17.0, 1.0, 4.0
MAX_FULL_SEARCH_TYPICALITY = 22.0  # above it, only NEAREST_RATIO is tried, which saves most of the CPU time


def _select_excerpt(samples: FloatArray, duration_s: float) -> FloatArray:
    """Returns the window of `samples`, at most `duration_s` long, that has the highest mean log energy."""
    frames = _split_frames(samples)
    frame_count = min(len(frames), round(duration_s / OUTPUT_FRAME_S))
    start = np.convolve(np.log(frames.var(axis=1) + EPSILON), np.ones(frame_count), "valid").argmax()
    return frames[start : start + frame_count].ravel()


def _split_frames(samples: FloatArray) -> FloatArray:
    return samples[: len(samples) - len(samples) % OUTPUT_FRAME_SIZE].reshape(-1, OUTPUT_FRAME_SIZE)


def _measure_typicality(samples: FloatArray, ratio: float) -> float:
    """Returns how much `samples` resemble the training speech if their rate is `ratio` times `RATE_HZ`.

    It adds the VAD's mean log odds of speech and the speaker embedding's cohort mean. Both cover the louder half of the
    frames, which unlike the VAD's own mask does not depend on `ratio`. It is -inf if `samples` are too short.
    """
    if len(samples) < MIN_EXCERPT_S * ratio * RATE_HZ:
        return -np.inf
    excerpt = _select_excerpt(samples, MAX_EXCERPT_S * ratio)
    resampler = create_resampler(round(ratio * RATE_HZ), RATE_HZ, "MQ")
    frames = _split_frames(resampler.resample_chunk(excerpt, last=True) if resampler else excerpt)
    energies = frames.var(axis=1)
    loud_mask = energies >= np.median(energies)
    chunk, log_odds = ChunkAnalyzer().push(frames.ravel(), 0)
    embedding = embed_chunks([replace(chunk, speech_mask=loud_mask, speech_frame_count=int(loud_mask.sum()))])
    assert embedding is not None
    return float(log_odds[loud_mask].mean()) + COHORT_MEAN_WEIGHT * embedding.cohort_mean


def estimate_rate_ratio(samples: FloatArray) -> float | None:
    """Returns the key of `CAUSES_BY_RATIO` that makes the 16 kHz mono `samples` far more typical speech, or None."""
    duration_s = min(len(samples) / RATE_HZ, MAX_EXCERPT_S)
    if duration_s < MIN_EXCERPT_S:
        return None
    stated_typicality = _measure_typicality(samples, 1)
    ratios = [NEAREST_RATIO] if stated_typicality > MAX_FULL_SEARCH_TYPICALITY else list(CAUSES_BY_RATIO)
    typicality, ratio = max((_measure_typicality(samples, ratio), ratio) for ratio in ratios)
    threshold = max(MIN_TYPICALITY, stated_typicality + MIN_GAIN + GAIN_DURATION_S / duration_s)
    return ratio if typicality > threshold else None


def describe_format_error(label: str, samples: FloatArray) -> str | None:
    """Returns a message about `label` that names the likely cause if `samples` play at the wrong speed, or None."""
    if (ratio := estimate_rate_ratio(samples)) is None:
        return None
    speed = f"{ratio:.2g} times too slow" if ratio > 1 else f"{1 / ratio:.2g} times too fast"
    text = f"{label} is about {speed} for speech, as when {CAUSES_BY_RATIO[ratio]}; {FORMAT_ADVICE}"
    return Message(text, "wrong_speed", label=label)
