"""Regenerates the synthetic clips of the demo and of the int8 conversion. Requires `pip install piper-tts .[onnx]`."""

from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice

from edged.audio import RATE_HZ, FloatArray
from edged.audio.files import read_file
from edged.encoders.int8_conversion import SPEECH_PATH

OUTPUT_DIRECTORY = Path(__file__).parent / "edged_tools" / "clips"
PIPER_MODELS = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
ENROLLMENT_TEXT = (
    "The harbour was quiet when the first fishing boats came back. A few gulls followed them past the lighthouse. "
    "On the quay, somebody was already stacking wooden boxes and shouting for more ice. "
    "By nine the market had opened, and the smell of coffee drifted up the narrow streets. "
    "Visitors usually photograph the church, then choose a table in the shade and watch the tide go out."
)
TEST_TEXTS = {
    "ljspeech": [
        "Please turn on the kitchen lights and play my music.",
        "What is on my calendar for tomorrow morning?",
    ],
    "john": [
        "Set the heating to twenty degrees in the living room.",
        "Remind me to call the dentist on Friday afternoon.",
    ],
    "cori": ["Unlock the front door and switch off the alarm.", "Is there anybody at home this evening after seven?"],
}
# Every speaker says these.
COMMAND_TEXTS = {"music": "Play my music in the kitchen.", "garden": "Turn on the water in the garden."}


def synthesize_clip(voice: PiperVoice, text: str, path: Path) -> None:
    """Synthesizes `text` with `voice`, and writes it to `path`."""
    rate_hz = voice.config.sample_rate
    pause = np.zeros(rate_hz // 6, np.float32)
    segments = [segment for chunk in voice.synthesize(text) for segment in (chunk.audio_float_array, pause)]
    write_clip(0.5 * np.concatenate(segments), rate_hz, path)


def write_clip(samples: FloatArray, rate_hz: int, path: Path) -> None:
    """Writes mono `samples` at `rate_hz` to `path`, as 16 kHz Opus."""
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = rate_hz
    with av.open(path, "w") as container:
        stream = container.add_stream("libopus", rate=16_000, layout="mono", bit_rate=28_000)
        stream.metadata["comment"] = "Synthetic speech, made with Piper"
        container.mux(stream.encode(frame) + stream.encode(None))


if __name__ == "__main__":
    for name, model in PIPER_MODELS.items():
        config_path = hf_hub_download("rhasspy/piper-voices", f"{model}.json")
        voice = PiperVoice.load(hf_hub_download("rhasspy/piper-voices", model), config_path)
        synthesize_clip(voice, ENROLLMENT_TEXT, OUTPUT_DIRECTORY / f"{name}-enroll.opus")
        for suffix, text in [*enumerate(TEST_TEXTS[name], 1), *COMMAND_TEXTS.items()]:
            synthesize_clip(voice, text, OUTPUT_DIRECTORY / f"{name}-{suffix}.opus")
    excerpts = [read_file(OUTPUT_DIRECTORY / f"{name}-enroll.opus")[: 8 * RATE_HZ] for name in PIPER_MODELS]
    write_clip(np.concatenate(excerpts), RATE_HZ, SPEECH_PATH)
