"""Selection of the channel that carries speech. It runs before resampling and the VAD, on every block of a stream."""

import numpy as np

from edged.audio import FloatArray

BLOCKS_PER_S, FRAMES_PER_BLOCK = 10, 4
PASSBAND_HZ = 1_000  # the peak of the difference filter, which rejects DC offset and hum
NOISE_FLOOR_BLOCKS = 6  # speech has a gap or a closure at least this often, and a fan or a chord does not
MIN_SPEECH_TO_FLOOR_RATIO = 30.0  # of energy: 15 dB
STEADY_ENERGY_WEIGHT = 1e-9  # breaks a tie between channels without speech in favor of one that is not silent
SCORE_EXPONENT = 1 / 3  # compresses energy as loudness does, so that sustained speech outweighs a few loud impacts
SCORE_DECAY = 0.99  # per block
SWITCH_RATIO = 10.0**SCORE_EXPONENT  # hysteresis of 10 dB, so that similar channels never alternate


class ChannelSelector:
    """Reduces `channels` at `rate_hz` to one, by each channel's energy above its own noise floor (minimum statistics).

    Channels are never mixed, because two in opposite phase would cancel. It starts on channel 0, and reselects for
    every 100 ms of input, however that input is chunked.
    """

    def __init__(self, rate_hz: int, channels: int) -> None:
        self._block_size, self._lag = rate_hz // BLOCKS_PER_S, rate_hz // (2 * PASSBAND_HZ)
        self._buffered = np.empty((0, channels), np.float32)
        self._block_minima = np.full((NOISE_FLOOR_BLOCKS, channels), np.inf, np.float32)
        self._scores = np.zeros(channels)
        self._channel = self._block_count = 0

    def push(self, frames: FloatArray, last: bool = False) -> FloatArray:
        """Takes `frames`, (frames, channels), and returns the samples of whole blocks, or with `last` all samples."""
        frames = np.concatenate([self._buffered, frames]) if len(self._buffered) else frames
        ready_count = len(frames) if last else len(frames) - len(frames) % self._block_size
        mono, self._buffered = np.empty(ready_count, np.float32), frames[ready_count:]
        for start in range(0, ready_count, self._block_size):
            block = frames[start : start + self._block_size]
            if len(block) == self._block_size:
                self._update_channel(block)
            mono[start : start + self._block_size] = block[:, self._channel]
        return mono

    def _update_channel(self, block: FloatArray) -> None:
        differences = np.diff(block[:: self._lag], axis=0)
        differences = differences[len(differences) % FRAMES_PER_BLOCK :].reshape(FRAMES_PER_BLOCK, -1, block.shape[1])
        energies = np.einsum("fsc,fsc->fc", differences, differences)
        self._block_minima[self._block_count % NOISE_FLOOR_BLOCKS] = energies.min(axis=0)
        self._block_count += 1
        excess = energies - MIN_SPEECH_TO_FLOOR_RATIO * self._block_minima.min(axis=0)
        loudness = np.maximum(excess, STEADY_ENERGY_WEIGHT * energies) ** SCORE_EXPONENT
        self._scores = SCORE_DECAY * self._scores + loudness.sum(axis=0)
        if self._scores.max() > SWITCH_RATIO * self._scores[self._channel]:
            self._channel = int(self._scores.argmax())
