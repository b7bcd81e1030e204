"""Simulated transmission channels: codecs, a cheap microphone, a noise suppressor, hum, clipping and whispering.

A `Channel` takes mono samples at `RATE_HZ`, shape (samples,), and returns the degraded samples in the same shape.
"""

from collections.abc import Callable
from fractions import Fraction

import av
import av.filter
import numpy as np
import soxr
from scipy.linalg import solve_toeplitz
from scipy.signal import fftconvolve, firwin, kaiserord, lfilter

from edged.audio import RATE_HZ, FloatArray
from edged.audio.augmentation import add_noise

TELEPHONE_RATE_HZ = 8_000
TELEPHONE_BAND_HZ, TELEPHONE_TRANSITION_HZ, TELEPHONE_STOPBAND_DB, TELEPHONE_GAIN_DB = (300, 3400), 100, 120, -3
HUM_SNR_DB = 6.0
CLIPPING_LEVEL = 1.0  # in standard deviations of the signal
WHISPER_FRAME_SIZE, WHISPER_LPC_ORDER = 400, 18

Channel = Callable[[FloatArray], FloatArray]


def _create_frame(samples: FloatArray, rate_hz: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples[None], np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts, frame.time_base = rate_hz, 0, Fraction(1, rate_hz)
    return frame


def _concatenate_frames(frames: list[av.AudioFrame], sample_count: int) -> FloatArray:
    """Returns the last `sample_count` samples of `frames`, zero-padded at the end if there are fewer."""
    resampler = av.AudioResampler("fltp", "mono")
    samples = np.concatenate([output.to_ndarray()[0] for frame in frames for output in resampler.resample(frame)])
    return np.pad(samples[-sample_count:], (0, max(0, sample_count - len(samples)))).astype(np.float32)


def _apply_filters(samples: FloatArray, *filters: str) -> FloatArray:
    """Runs `samples` through a chain of FFmpeg `filters`, each in FFmpeg's command-line syntax."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=RATE_HZ, format="fltp", layout="mono", time_base=Fraction(1, RATE_HZ))
    graph.link_nodes(source, *(graph.add(*spec.split("=", 1)) for spec in filters), graph.add("abuffersink"))
    graph.configure()
    graph.push(_create_frame(samples, RATE_HZ))
    graph.push(None)
    frames: list[av.AudioFrame] = []
    while True:
        try:
            frame = graph.pull()
        except av.EOFError:
            return _concatenate_frames(frames, len(samples))
        assert isinstance(frame, av.AudioFrame)
        frames.append(frame)


def _apply_codec(samples: FloatArray, codec: str, rate_hz: int, sample_format: str, bit_rate: int) -> FloatArray:
    encoder, decoder = av.CodecContext.create(codec, "w"), av.CodecContext.create(codec, "r")
    assert isinstance(encoder, av.AudioCodecContext) and isinstance(decoder, av.AudioCodecContext)
    for context in (encoder, decoder):
        context.sample_rate, context.layout = rate_hz, av.AudioLayout("mono")
    encoder.format, encoder.bit_rate = av.AudioFormat(sample_format), bit_rate
    packets = encoder.encode(_create_frame(samples.clip(-1, 1), rate_hz)) + encoder.encode(None)
    return _concatenate_frames([frame for packet in packets for frame in decoder.decode(packet)], len(samples))


def apply_mp3_codec(samples: FloatArray) -> FloatArray:
    """Encodes `samples` as 24 kbit/s MP3 and decodes them again."""
    return _apply_codec(samples, "mp3", RATE_HZ, "fltp", 24_000)


def apply_cheap_microphone(samples: FloatArray) -> FloatArray:
    """Applies a 400 Hz high-pass filter and an 8 dB peak at 3.5 kHz."""
    return _apply_filters(samples, "highpass=f=400", "equalizer=f=3500:t=q:w=1:g=8")


def apply_noise_suppressor(samples: FloatArray) -> FloatArray:
    """Applies FFmpeg's spectral denoiser with 30 dB of noise reduction."""
    return _apply_filters(samples, "afftdn=nr=30:nf=-40")


def apply_telephone_channel(samples: FloatArray) -> FloatArray:
    """Applies a steep band-pass filter and the G.711 mu-law codec.

    It is the equivalent of `sox IN -r 8000 -e u-law OUT gain -3 sinc -t 100 300-3400`.
    """
    tap_count, beta = kaiserord(TELEPHONE_STOPBAND_DB, 2 * TELEPHONE_TRANSITION_HZ / RATE_HZ)
    taps = firwin(tap_count | 1, TELEPHONE_BAND_HZ, window=("kaiser", beta), pass_zero=False, fs=RATE_HZ)
    filtered = fftconvolve(samples, taps * 10 ** (TELEPHONE_GAIN_DB / 20), "same").astype(np.float32)
    narrowband = soxr.resample(filtered, RATE_HZ, TELEPHONE_RATE_HZ)
    decoded = _apply_codec(narrowband, "pcm_mulaw", TELEPHONE_RATE_HZ, "s16", 64_000)
    upsampled: FloatArray = soxr.resample(decoded, TELEPHONE_RATE_HZ, RATE_HZ)[: len(samples)]
    return upsampled


def add_mains_hum(samples: FloatArray) -> FloatArray:
    """Adds 50 Hz hum with three harmonics, `HUM_SNR_DB` below the speech."""
    phase = 2 * np.pi * 50 * np.arange(len(samples)) / RATE_HZ
    hum = np.sum([np.sin(harmonic * phase) / harmonic for harmonic in (1, 2, 3, 5)], axis=0, dtype=np.float32)
    return add_noise(samples, hum, HUM_SNR_DB)


def apply_clipping(samples: FloatArray) -> FloatArray:
    """Amplifies `samples` until `CLIPPING_LEVEL` is full scale, and clips them there."""
    clipped: FloatArray = np.clip(samples / np.float32(CLIPPING_LEVEL * samples.std() + 1e-9), -1, 1)
    return clipped


def simulate_whisper(samples: FloatArray) -> FloatArray:
    """Resynthesizes `samples` by linear prediction with noise as the excitation, which removes the pitch."""
    size, rng = WHISPER_FRAME_SIZE, np.random.default_rng(len(samples))
    emphasized, window, output = lfilter([1, -0.97], 1, samples), np.hanning(size), np.zeros_like(samples)
    for start in range(0, len(samples) - size, size // 2):
        frame = emphasized[start : start + size] * window
        correlation = np.correlate(frame, frame, "full")[size - 1 : size + WHISPER_LPC_ORDER]
        correlation[0] = 1.0001 * correlation[0] + 1e-9  # keeps the filter stable
        predictor = solve_toeplitz(correlation[:-1], correlation[1:])
        gain = np.sqrt(max(correlation[0] - predictor @ correlation[1:], 0) / (window @ window))
        output[start : start + size] += np.sqrt(window) * lfilter([gain], np.r_[1, -predictor], rng.normal(size=size))
    return output


# The keys are values of `edged-tools evaluate --condition`.
CHANNELS: dict[str, Channel] = {
    "mp3": apply_mp3_codec,
    "thin": apply_cheap_microphone,
    "suppressor": apply_noise_suppressor,
    "telephone": apply_telephone_channel,
    "hum": add_mains_hum,
}
