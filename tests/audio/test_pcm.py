import numpy as np
import pytest

from edged.audio.pcm import decode_pcm
from edged.commands.audio_format import AudioFormat
from edged.errors import EdgedError

STEREO = [[-1, -0.5], [0, 0.5]]


@pytest.mark.parametrize(
    ("width", "hex_samples"),
    [
        (1, "00 40 80 c0"),
        (2, "0080 00c0 0000 0040"),
        (3, "000080 0000c0 000000 000040"),
        (4, "00000080 000000c0 00000000 00000040"),
    ],
)
def test_integer_pcm_is_decoded_without_its_partial_frame(width, hex_samples):
    frames = decode_pcm(bytes.fromhex(hex_samples) + bytes(2 * width - 1), width, channels=2)
    assert (frames.tolist(), frames.dtype) == (STEREO, np.float32)
    assert decode_pcm(b"", width, channels=2).shape == (0, 2)


@pytest.mark.parametrize("width", [4, 8])
def test_float_pcm_is_decoded_and_validated(width):
    frames = decode_pcm(np.array(STEREO, f"<f{width}").tobytes(), width, channels=2, is_float=True)
    assert (frames.tolist(), frames.dtype) == (STEREO, np.float32)
    with pytest.raises(EdgedError, match="NaN"):
        decode_pcm(np.array([0, np.nan], f"<f{width}").tobytes(), width, channels=1, is_float=True)


def test_proxy_decodes_8_bit_pcm_as_unsigned():
    assert AudioFormat(16_000, 1, 1).decode_mono(bytes([0, 64, 128, 192])).tolist() == [-1, -0.5, 0, 0.5]
    assert AudioFormat(16_000, 1, 2).decode_mono(bytes([0, 64, 128, 192])).tolist() == [-0.75, 0.25]
