"""Arrays of each supported type and scale, through the Python API."""

import numpy as np
import pytest

from edged import EdgedError
from edged.events import Decision, Record, Recorded, Sound
from tests.support.audio import encode_pcm, join_clips

CONVERSIONS = {
    "float64": lambda samples: samples.astype(np.float64),
    "list": lambda samples: samples.tolist(),
    "int16": lambda samples: np.round(samples * 32_767).astype(np.int16),
    "bytes": encode_pcm,
    "bytearray": lambda samples: bytearray(encode_pcm(samples)),
    "memoryview": lambda samples: memoryview(encode_pcm(samples)),
    "memoryview of int16": lambda samples: memoryview(encode_pcm(samples)).cast("h"),
    "float32 on the scale of int16": lambda samples: samples * np.float32(32_767),
}


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_samples_are_recognized_and_recorded(household, convert):
    samples, stream = convert(join_clips("john-1")), household.stream()
    assert household.identify(samples).speaker == household.stream().push(samples)[-1].speaker == "Bob"
    assert household.verify("Bob", samples).accepted
    stream.send(Record("Cy", target_s=1))
    events = stream.send(Sound(samples))
    assert [event.speaker for event in events if isinstance(event, Decision) and event.final] == ["Bob"]
    assert [event.speech_s > 1 for event in events if isinstance(event, Recorded)] == [True]


def test_stream_joins_bytes_that_are_split_within_a_sample(household):
    pcm, stream = encode_pcm(join_clips("john-1")), household.stream()
    decisions = [decision for start in range(0, len(pcm), 641) for decision in stream.push(pcm[start : start + 641])]
    assert decisions == household.stream().push(np.frombuffer(pcm, "<i2")) != []


def test_sound_scales_int16_and_does_not_copy_float32():
    scaled = Sound(np.int16([-32_768, 16_384])).samples
    assert (scaled.tolist(), scaled.dtype) == ([-1, 0.5], np.float32)
    assert Sound(scaled).samples is scaled


@pytest.mark.parametrize(
    ("samples", "expected_message"),
    [
        (np.zeros((9, 2), np.float32), r"mono.*\(9, 2\)"),
        (np.arange(9), "int64"),
        (b"pcm", "must be even, got 3"),
        (None, "got NoneType"),
        ([np.nan], "NaN"),
    ],
)
def test_sound_rejects_invalid_samples(samples, expected_message):
    with pytest.raises(EdgedError, match=expected_message):
        Sound(samples)
