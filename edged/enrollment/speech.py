"""Enrollment speech: duration limits, the prompt, signal quality checks, and conversion to stored recordings."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from edged.audio import FloatArray
from edged.audio.pcm import infer_full_scale, normalize_to_int16
from edged.errors import EdgedError
from edged.features.frontend import Chunk
from edged.features.levels import count_speech_seconds, is_narrowband, measure_level_and_snr_db
from edged.messages import Message
from edged.store.names import clean_name
from edged.store.records import Origin, Recording, Speaker
from edged.vad.detector import find_speech

MIN_ENROLLMENT_S = 6.0  # seconds of speech for a new speaker
MIN_ADDED_S = 1.0  # for an existing speaker
MIN_TAUGHT_S = 0.5  # for `teach`, since a command can be this short
RECOMMENDED_ENROLLMENT_S = 20.0
MAX_ENROLLMENT_S = 120.0  # per request; more does not improve accuracy

ENROLLMENT_PROMPT = (
    "Good morning. Please put the kettle on, open the blinds, and play something cheerful in the kitchen. "
    "Will it rain on Thursday, or should I water the garden? Add six oranges, fresh bread, cheese and a jar of honey "
    "to the shopping list. Yesterday we walked along the river until the village church came into view, then caught "
    "the usual yellow bus home. Who left the garage door open? Set a timer for twenty-five minutes, turn the heating "
    "down a little, and wake me just before eight."
)

MIN_LEVEL_DBFS = -50.0
MIN_SNR_DB = 12.0
MAX_CLIPPED_FRACTION = 0.005


def collect_speech(blocks: Iterable[FloatArray], max_s: float) -> list[Chunk]:
    """Returns the speech chunks in `blocks` (16 kHz mono). It stops reading once it has `max_s` seconds of speech."""
    chunks: list[Chunk] = []
    for chunk in find_speech(blocks):
        chunks.append(chunk)
        if count_speech_seconds(chunks) >= max_s:
            break
    return chunks


def concatenate_samples(chunks: Iterable[Chunk]) -> FloatArray:
    """Returns the samples of one or more `chunks` as one array, (samples,)."""
    return np.concatenate([chunk.samples for chunk in chunks])


def is_clipped(samples: FloatArray) -> bool:
    """Returns whether more than `MAX_CLIPPED_FRACTION` of `samples` are near full scale."""
    return int(np.count_nonzero(abs(samples) > 0.985 * infer_full_scale(samples))) > MAX_CLIPPED_FRACTION * len(samples)


def get_recording_advice(chunks: Sequence[Chunk]) -> Message | None:
    """Returns advice for the user on the most serious signal quality problem in `chunks`, or None if there is none."""
    level_dbfs, snr_db = measure_level_and_snr_db(chunks)
    if is_clipped(samples := concatenate_samples(chunks)):
        return Message("clipped: move back, or lower the microphone's gain", "clipped")
    if level_dbfs - 20 * math.log10(infer_full_scale(samples)) < MIN_LEVEL_DBFS:
        return Message("too quiet: move closer, or raise the microphone's gain", "too_quiet")
    if snr_db < MIN_SNR_DB:
        return Message("noisy: turn off what is playing, or move closer", "noisy")
    if is_narrowband(chunks):
        advice = "telephone-band: nothing above 4 kHz, so it will match only like audio; record at 16 kHz or more"
        return Message(advice, "narrowband")
    return None


def create_recording(chunks: Sequence[Chunk], origin: Origin | None = None) -> Recording:
    """Returns the samples of `chunks` as one peak-normalized int16 recording with `origin`."""
    return Recording.from_samples(normalize_to_int16(concatenate_samples(chunks)), origin)


def describe_shortage(name: str, recordings: Iterable[Sequence[Chunk]], min_s: float) -> str | None:
    """Returns an error message if `recordings` of the speaker `name` have under `min_s` seconds of speech, or None."""
    if (speech_s := sum(map(count_speech_seconds, recordings))) >= min_s:
        return None
    amount = f"only {speech_s:.1f} s of speech" if speech_s else "no speech"
    missing_s = math.ceil(min_s - speech_s)
    requirement = f"at least {missing_s} s more is needed, and {RECOMMENDED_ENROLLMENT_S:.0f} s in all is best"
    text = f"{amount} was found for {name}; {requirement}"
    return Message(text, "too_little_speech", found=round(speech_s, 1), missing=missing_s)


def create_speaker(name: str, recordings: Sequence[Sequence[Chunk]], min_s: float = MIN_ENROLLMENT_S) -> Speaker:
    """Returns an unvalidated speaker, for evaluation. Raises `EdgedError` under `min_s` seconds of speech."""
    if shortage := describe_shortage(name := clean_name(name), recordings, min_s):
        raise EdgedError(shortage)
    return Speaker(name, False, [create_recording(chunks) for chunks in recordings if chunks])
