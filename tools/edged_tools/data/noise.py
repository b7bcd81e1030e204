"""Synthetic non-speech audio. A corpus has too little variety of music and impacts to train the VAD on."""

from dataclasses import dataclass

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.augmentation import generate_colored_noise

WAVETABLE_SIZE = 1024
MAX_NOTE_LENGTH = 2 * RATE_HZ
CHORDS = ((0,), (0, 7), (0, 4, 7), (0, 3, 7, 10))  # in semitones above the lowest note


@dataclass(frozen=True, slots=True)
class Instrument:
    """A wavetable synthesizer. Rates are in nepers per second."""

    attack_table: FloatArray  # one period of a note's bright start, which fades into `sustain_table`
    sustain_table: FloatArray
    attack_s: float
    decay_rate: float
    brightness_decay_rate: float
    vibrato: float  # the peak deviation, as a fraction of the pitch
    tremolo: float  # the depth of amplitude modulation
    modulation_hz: float
    overtone_ratio: float  # of an inharmonic partial, as in a bell or a bar, to the pitch; 0 for none

    def synthesize_note(self, pitch_hz: float, length: int, bend: float) -> FloatArray:
        """Returns `length` samples of a note that glides to `pitch_hz` from (1 + `bend`) times it."""
        times_s = np.arange(length, dtype=np.float32) / RATE_HZ
        angular_hz = 2 * np.pi * self.modulation_hz
        modulation = np.sin(angular_hz * times_s)
        cycles = pitch_hz * (times_s + self.vibrato / angular_hz * modulation - bend / 20 * np.expm1(-20 * times_s))
        indices = (cycles * WAVETABLE_SIZE).astype(np.int32) % WAVETABLE_SIZE
        attack = self.attack_table[indices] + np.sin(2 * np.pi * self.overtone_ratio * cycles)
        waveform = self.sustain_table[indices] + attack * np.exp(-self.brightness_decay_rate * times_s)
        envelope = np.minimum(1, times_s / self.attack_s) * np.minimum(1, times_s[::-1] / 0.02)
        note: FloatArray = waveform * envelope * np.exp(-self.decay_rate * times_s) * (1 + self.tremolo * modulation)
        return note


def _sample_instrument(rng: np.random.Generator, root_hz: float) -> Instrument:
    harmonics = np.arange(1, max(2, min(40, int(3800 / root_hz))))

    def sample_wavetable(max_slope: float) -> FloatArray:
        amplitudes = rng.lognormal(0, 0.7, len(harmonics)) / harmonics ** rng.uniform(0.3, max_slope)
        wavetable = np.fft.irfft(np.r_[0, amplitudes], WAVETABLE_SIZE)
        normalized: FloatArray = (wavetable / wavetable.std()).astype(np.float32)
        return normalized

    return Instrument(
        attack_table=sample_wavetable(1.5) * rng.uniform(0, 2),
        sustain_table=sample_wavetable(3),
        attack_s=10 ** rng.uniform(-2.7, -1),
        decay_rate=float(rng.choice([0, 1, 3, 8, 15])),
        brightness_decay_rate=10 ** rng.uniform(0.3, 1.7),
        vibrato=float(rng.choice([0, 0, 0.005, 0.015])),
        tremolo=float(rng.choice([0, 0, 0.2, 0.5])),
        modulation_hz=rng.uniform(4, 7),
        overtone_ratio=rng.uniform(2.2, 6) * (rng.random() < 0.3),
    )


def generate_music(rng: np.random.Generator, length: int) -> FloatArray:
    """Returns `length` samples of one to four instruments on a common beat, with drums half of the time."""
    mix = np.zeros(length + MAX_NOTE_LENGTH, np.float32)
    beat_length = int(RATE_HZ * rng.uniform(0.09, 0.35))
    for _ in range(rng.integers(1, 5)):
        root_hz, gain = 40 * 2 ** rng.uniform(0, 4.5), rng.uniform(0.3, 1)
        instrument, chord = _sample_instrument(rng, root_hz), CHORDS[rng.choice(4, p=[0.7, 0.1, 0.1, 0.1])]
        sustain_factor, max_bend = float(rng.choice([0.5, 1, 1, 2])), float(rng.choice([0, 0, 0, 0.06]))
        start = 0
        while start < length:
            onset_interval = beat_length * int(rng.choice([1, 1, 2, 2, 4]))
            note_length = min(int(onset_interval * sustain_factor), MAX_NOTE_LENGTH)
            if rng.random() < 0.85:
                semitone, velocity = int(rng.integers(12)), gain * rng.uniform(0.4, 1) / len(chord) ** 0.5
                for interval in chord:
                    pitch_hz, bend = root_hz * 2 ** ((semitone + interval) / 12), rng.uniform(-max_bend, max_bend)
                    note = instrument.synthesize_note(pitch_hz, note_length, bend)
                    mix[start : start + note_length] += velocity * note
            start += onset_interval
    if rng.random() < 0.5:
        mix[:length] += rng.uniform(0.5, 3) * generate_impacts(rng, length, np.arange(0, length, beat_length))
    return mix[:length]


def generate_impacts(rng: np.random.Generator, length: int, onsets: np.ndarray | None = None) -> FloatArray:
    """Returns `length` samples of clicks, thuds, clinks and hisses: decaying noise bursts and resonant modes.

    They start at the sample indices in `onsets`, or at 1 to 15 random ones if that is None.
    """
    times_s = np.arange(RATE_HZ // 2, dtype=np.float32) / RATE_HZ
    templates = []
    for _ in range(3):
        modes = np.sin(2 * np.pi * (80 * 2 ** rng.uniform(0, 6.5, (rng.integers(1, 6), 1))) * times_s).sum(axis=0)
        hiss = np.diff(rng.standard_normal(len(times_s) + 2), int(rng.integers(3)))[: len(times_s)]
        if rng.random() < 0.4:  # a thud: most of the energy is below a few hundred hertz
            hiss = np.convolve(hiss, np.exp(-np.arange(64) / rng.uniform(2, 20)), "same")
        burst = rng.random() * modes + rng.random() ** 2 * hiss
        templates.append(burst * np.exp(-times_s / 10 ** rng.uniform(-2.7, -0.8)))
    mix = np.zeros(length + len(times_s), np.float32)
    for onset in rng.integers(length, size=rng.integers(1, 16)) if onsets is None else onsets:
        mix[onset : onset + len(times_s)] += templates[rng.integers(3)] * rng.uniform(0.1, 1)
    return mix[:length]


def generate_modulated_noise(rng: np.random.Generator, length: int) -> FloatArray:
    """Returns `length` samples of colored noise with a random envelope, like scrubbing, wind or a passing car."""
    knots = rng.normal(0, 1, rng.integers(3, 30))
    envelope = np.exp(np.interp(np.linspace(0, len(knots) - 1, length), np.arange(len(knots)), knots))
    noise: FloatArray = generate_colored_noise(rng, length) * envelope.astype(np.float32)
    return noise
