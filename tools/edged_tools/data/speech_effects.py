"""Effects that turn ordinary speech into kinds that a corpus of adult read speech lacks."""

import numpy as np
from scipy.signal import istft, stft

from edged.audio import RATE_HZ, FloatArray

WSOLA_HOP, WSOLA_TOLERANCE = 240, 100  # samples; the search range covers one pitch period
WHISPER_FRAME_LENGTH = 384
ENVELOPE_CEPSTRA = 28  # quefrencies under 1.75 ms, which excludes any pitch below 570 Hz


def stretch_time(samples: FloatArray, length: int) -> FloatArray:
    """Returns `samples` stretched to `length` at the same pitch, by waveform similarity overlap-add (WSOLA)."""
    frame_length = 2 * WSOLA_HOP
    window = np.hanning(frame_length + 1)[:-1].astype(np.float32)
    padded = np.pad(samples, (WSOLA_TOLERANCE, 2 * frame_length + WSOLA_TOLERANCE))
    stretched, continuation = np.zeros(length + frame_length, np.float32), padded[WSOLA_TOLERANCE:][:frame_length]
    for output_start in range(0, length, WSOLA_HOP):
        start = output_start * len(samples) // length
        start += int(np.correlate(padded[start:][: frame_length + 2 * WSOLA_TOLERANCE], continuation).argmax())
        stretched[output_start : output_start + frame_length] += window * padded[start : start + frame_length]
        continuation = padded[start + WSOLA_HOP :][:frame_length]
    return stretched[:length]


def simulate_whisper(rng: np.random.Generator, samples: FloatArray) -> FloatArray:
    """Returns noise with the spectral envelope of `samples`, less the low frequencies that voicing supplies."""
    frequencies_hz, _, spectra = stft(samples, RATE_HZ, nperseg=WHISPER_FRAME_LENGTH)
    cepstra = np.fft.irfft(np.log(abs(spectra) + 1e-9), axis=0)
    cepstra[ENVELOPE_CEPSTRA : 1 - ENVELOPE_CEPSTRA] = 0
    highpass = 1 / (1 + (rng.uniform(300, 1000) / (frequencies_hz[:, None] + 1)) ** 2)
    noise_spectra = stft(rng.standard_normal(len(samples), np.float32), nperseg=WHISPER_FRAME_LENGTH)[2]
    whisper = istft(noise_spectra * np.exp(np.fft.rfft(cepstra, axis=0).real) * highpass)[1][: len(samples)]
    scaled: FloatArray = (whisper * samples.std() / (whisper.std() + 1e-12)).astype(np.float32)
    return scaled
