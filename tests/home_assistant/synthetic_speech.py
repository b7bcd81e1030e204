"""Any text in the voices of the demo clips, synthesized with Piper as in tools/make_clips.py."""

import asyncio
import subprocess
from functools import cache

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice

PIPER_MODELS = {
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}


@cache
def _load_voice(name):
    model_path, config_path = (
        hf_hub_download("rhasspy/piper-voices", PIPER_MODELS[name] + suffix) for suffix in ("", ".json")
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # on busy cores, more threads spin until the challenge has expired
    voice = PiperVoice.load(model_path, config_path)
    voice.session = onnxruntime.InferenceSession(model_path, options)
    return voice


def _synthesize_pcm(name, text):
    voice = _load_voice(name)
    samples = 0.5 * np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
    command = f"ffmpeg -v error -f f32le -ar {voice.config.sample_rate} -i - -af adelay=500 -f s16le -ar 16000 -"
    return subprocess.run(command.split(), input=samples.tobytes(), stdout=subprocess.PIPE, check=True).stdout


async def synthesize_speech(name, text):
    """Returns 0.5 s of silence and then `text` in the voice `name`, as 16-bit PCM at 16 kHz."""
    return await asyncio.to_thread(_synthesize_pcm, name, text)
