import numpy as np
import pytest

from edged.audio.convert import AudioConverter
from edged.errors import EdgedError
from tests.support.audio import split_randomly


def convert_chunks(chunks, *arguments):
    converter = AudioConverter(*arguments)
    return np.concatenate([*map(converter.push, chunks), converter.finish()])


@pytest.mark.parametrize("rate_hz", [8000, 16000, 44100, 48000])
def test_only_live_channel_is_resampled_to_16_khz_for_any_chunking(rate_hz):
    rng = np.random.default_rng(rate_hz)
    frames = rng.normal(0.2, 1e-5, (rate_hz, 6)).astype(np.float32)
    frames[:, 4] = 0.1 * np.sin(2 * np.pi * 440 * np.arange(rate_hz) / rate_hz)
    unchunked = convert_chunks([frames], rate_hz, 6)
    expected = 0.1 * np.sin(2 * np.pi * 440 * np.arange(16000) / 16000)
    np.testing.assert_allclose(unchunked[200:-200], expected[200:-200], atol=1e-3)
    np.testing.assert_allclose(convert_chunks(split_randomly(rng, frames), rate_hz, 6), unchunked, atol=1e-6)


def test_configured_channel_is_used_and_must_exist():
    frames = np.tile(np.float32([[0.25, 1], [0.25, -1]]), (2000, 1))
    assert set(convert_chunks([frames], 16000, 2, 0)) == {0.25}
    assert set(convert_chunks([frames[:, ::-1]], 16000, 2, 1)) == {0.25}
    with pytest.raises(EdgedError, match=r"audio\.channel is 2"):
        AudioConverter(16000, 2, 2)
