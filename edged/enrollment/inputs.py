"""Loading of speech from audio files, directories and sample arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.directories import expand_directories
from edged.audio.file_handles import UNNAMED_FILE, get_file_name, is_file, is_path
from edged.audio.inputs import AudioInput, stream_audio
from edged.enrollment.speech import MAX_ENROLLMENT_S, MIN_ENROLLMENT_S, collect_speech
from edged.errors import EdgedError
from edged.features.frontend import Chunk
from edged.features.levels import count_speech_seconds
from edged.messages import Message

MIN_INPUT_QUOTA_S = 10.0
MAX_HEAD_SAMPLES = 60 * RATE_HZ  # of each input, retained to diagnose a shortage of speech


@dataclass(frozen=True, slots=True)
class LoadedSpeech:
    """The result of `load_speech`."""

    recordings: dict[str, list[Chunk]]  # the speech chunks of each input that has any, by label
    errors: list[str]  # one for each unreadable input
    notes: list[str]  # about inputs without speech or in a wrong format, and about speech over the limit


def label_inputs(inputs: Sequence[AudioInput | Mapping[str, AudioInput]]) -> dict[str, AudioInput]:
    """Returns `inputs` by the label that messages use. A directory is expanded, and a mapping keeps its own labels."""
    labeled: dict[str, AudioInput] = {}
    for number, audio in enumerate(inputs, 1):
        if isinstance(audio, Mapping):
            labeled |= audio
        elif is_path(audio):
            labeled |= {str(path): path for path in expand_directories([Path(audio)])}
        elif is_file(audio) and (name := get_file_name(audio)) not in (UNNAMED_FILE, *labeled):
            labeled[name] = audio
        else:
            labeled["this recording" if len(inputs) == 1 else f"recording {number}"] = audio
    return labeled


def _retain_head(blocks: Iterable[FloatArray], head: list[FloatArray]) -> Iterator[FloatArray]:
    """Yields `blocks`, and appends them to `head` until it holds `MAX_HEAD_SAMPLES`."""
    sample_count = 0
    for block in blocks:
        if sample_count < MAX_HEAD_SAMPLES:
            head.append(block)
        sample_count += len(block)
        yield block


def load_speech(inputs: Mapping[str, AudioInput], rate_hz: int, channel: int | None) -> LoadedSpeech:
    """Runs the VAD on each of the labeled `inputs`. `rate_hz` and `channel` are as in `stream_audio`.

    `MAX_ENROLLMENT_S` is divided among the inputs, so that a long one does not displace the others.
    """
    from edged.enrollment.format_check import describe_format_error  # a daemon imports it only to enroll

    loaded, remaining_s = LoadedSpeech({}, [], []), MAX_ENROLLMENT_S
    for index, (label, audio) in enumerate(inputs.items()):
        quota_s = min(remaining_s, max(MIN_INPUT_QUOTA_S, remaining_s / (len(inputs) - index)))
        head: list[FloatArray] = []
        try:
            chunks = collect_speech(_retain_head(stream_audio(audio, rate_hz, channel), head), quota_s)
        except EdgedError as error:
            text = str(error).replace(get_file_name(audio), label, 1) if is_file(audio) else str(error)
            loaded.errors.append(Message(text, "unreadable_audio", label=label))
            continue
        if chunks:
            loaded.recordings[label] = chunks
        else:
            loaded.notes.append(Message(f"{label}: no speech was found", "no_speech", label=label))
        remaining_s -= count_speech_seconds(chunks)
        # The VAD misses most speech that is in a wrong format, so a shortage can preempt the validator's diagnosis.
        is_short = not chunks or MAX_ENROLLMENT_S - remaining_s < MIN_ENROLLMENT_S
        if is_short and (format_error := describe_format_error(label, np.concatenate(head))):
            loaded.notes.append(format_error)
        if remaining_s <= 0:
            text = f"{MAX_ENROLLMENT_S:.0f} s of speech is the limit at one time; the rest was not used"
            loaded.notes.append(Message(text, "rest_unused", seconds=MAX_ENROLLMENT_S))
            break
    return loaded
