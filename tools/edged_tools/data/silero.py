"""Speech labels from Silero VAD (MIT), which is the teacher of the bundled VAD and its baseline."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edged.audio import FloatArray
from edged.errors import import_extra


@cache
def _load_model() -> Any:
    import_extra("onnxruntime", "fit")
    torch = import_extra("torch", "fit")
    thread_count = torch.get_num_threads()
    model = import_extra("silero_vad", "fit").load_silero_vad(sequence=True)
    torch.set_num_threads(thread_count)  # importing silero_vad sets it to 1
    return model


def detect_speech_with_silero(samples: FloatArray, **options: float) -> NDArray[np.bool_]:
    """Returns a speech mask, (samples,), for 16 kHz `samples`. `options` override Silero's default segmentation."""
    model, speech_mask = _load_model(), np.zeros(len(samples), bool)
    for segment in import_extra("silero_vad", "fit").get_speech_timestamps_sequence(samples, model, **options):
        speech_mask[segment["start"] : segment["end"]] = True
    return speech_mask
