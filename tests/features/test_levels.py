import numpy as np
import pytest

from edged.features.levels import is_narrowband
from edged.vad.detector import find_speech
from edged_tools.data.channels import apply_telephone_channel
from tests.support.audio import load_trimmed_clip


@pytest.mark.parametrize("clip_name", ["john-1", "ljspeech-1", "cori-1"])
def test_click_does_not_hide_telephone_band(clip_name):
    wideband = load_trimmed_clip(clip_name)[:24000]
    call = apply_telephone_channel(wideband)
    call[12000] += 2 * abs(call).max()
    assert is_narrowband(list(find_speech([np.pad(call, 8000)])))
    assert not is_narrowband(list(find_speech([np.pad(wideband, 8000)])))
