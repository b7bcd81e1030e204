import asyncio
from unittest.mock import Mock

import pytest

from edged.audio import RATE_HZ
from edged.commands.audio_format import AudioFormat
from edged.commands.request import SttRequest
from edged.config.settings import Settings
from tests.support.audio import encode_pcm, load_clip


@pytest.mark.parametrize(("duration_s", "expected_count"), [(1, 0), (10, 10)])
def test_only_audio_ahead_of_real_time_waits_for_live_audio_before_each_batch(gallery, duration_s, expected_count):
    pcm, wait_for_live_audio = encode_pcm(load_clip("john-enroll")[: duration_s * RATE_HZ]), Mock()

    async def score_audio():
        audio_format = AudioFormat(RATE_HZ, 2, 1)
        request = SttRequest(audio_format, lambda: gallery, Settings(), wait_for_live_audio=wait_for_live_audio)
        request.add_audio(audio_format, pcm)
        await request.end_audio()
        return await request.get_decision()

    assert asyncio.run(score_audio()).reason != "failed"
    assert wait_for_live_audio.call_count == expected_count
