"""Enrollment of speech whose stated sample rate, channel count or scale is wrong."""

import numpy as np
import pytest
import soxr

from edged import EdgedError, Household, RefusedError
from edged.audio import RATE_HZ
from edged.audio.augmentation import add_noise, generate_colored_noise, reverberate, simulate_rir
from edged.audio.files import read_file
from edged.enrollment.format_check import estimate_rate_ratio
from edged.enrollment.speech import collect_speech, concatenate_samples
from edged_tools.data.channels import CHANNELS
from edged_tools.demo import CLIPS_DIRECTORY
from tests.support.audio import CORPUS, get_clip_path, load_clip, make_silence, needs_corpus, write_wav
from tests.support.processes import run_edged

VOICES = ("john", "cori", "ljspeech")


def convert_clip(name, rate_hz, channels=1):
    """Returns the clip `name` at `rate_hz`, with `channels` interleaved in one dimension."""
    return np.repeat(soxr.resample(load_clip(name), RATE_HZ, rate_hz), channels)


@pytest.mark.parametrize("voice", VOICES)
@pytest.mark.parametrize(
    ("rate_hz", "channels", "stated_rate_hz", "expected_cause"),
    [
        (8_000, 1, 16_000, "8000 or 11025 Hz audio"),
        (22_050, 1, 16_000, "22050 or 24000 Hz audio"),
        (32_000, 1, 16_000, "32000 Hz audio"),
        (44_100, 1, 16_000, "44100 or 48000 Hz audio"),
        (48_000, 1, 16_000, "44100 or 48000 Hz audio"),
        (16_000, 2, 16_000, "interleaved stereo is read as mono"),
        (44_100, 2, 44_100, "interleaved stereo is read as mono"),
        (44_100, 2, 16_000, "44100 or 48000 Hz interleaved stereo"),
        (16_000, 1, 48_000, "16000 Hz audio is read as 44100 or 48000 Hz"),
    ],
)
def test_array_in_wrong_format_is_refused_with_cause(voice, rate_hz, channels, stated_rate_hz, expected_cause):
    household = Household()
    with pytest.raises(EdgedError, match=expected_cause):
        household.enroll("Cy", convert_clip(f"{voice}-enroll", rate_hz, channels), rate_hz=stated_rate_hz)
    assert not household.people()


def test_file_with_wrong_header_is_refused_unless_forced(tmp_path):
    path = write_wav(tmp_path / "slow.wav", convert_clip("john-enroll", 22_050))
    stderr = run_edged("enroll", "Cy", path, expected_status=2).stderr
    assert "slow.wav is about 1.4 times too slow" in stderr and "header" in stderr and "--force" in stderr
    run_edged("enroll", "Cy", path, "--force")
    assert len(Household().recordings("Cy")) == 1


def test_only_recording_in_wrong_format_is_refused():
    enrolled = Household().enroll("Cy", get_clip_path("cori-enroll"), {"slow": convert_clip("cori-enroll", 32_000)})
    assert (enrolled.recordings, enrolled.refused) == (1, ("slow",))
    assert "32000 Hz" in enrolled.errors[0]


def test_ignored_speaker_and_taught_clip_are_checked(enrolled_store):
    with pytest.raises(RefusedError, match="interleaved stereo"):
        Household().enroll("Radio", convert_clip("cori-enroll", RATE_HZ, 2), ignore=True)
    with pytest.raises(RefusedError, match="interleaved stereo"):
        Household().teach("Ann", {"clip": convert_clip("ljspeech-1", RATE_HZ, 2)})


def test_short_recordings_are_checked_together():
    clips = np.array_split(convert_clip("cori-enroll", 22_050), 24)
    with pytest.raises(RefusedError, match=r"the speech in recording \d+ and \d+ more is about 1.4 times too slow"):
        Household().enroll("Cy", *clips)


def test_raw_pipe_in_wrong_format_is_refused(start_daemon, mqtt_client):
    daemon = start_daemon(mqtt__allow_enroll=True)
    mqtt_client.wait_for_message("available", "online")
    mqtt_client.publish("enroll/request", {"speaker": "Cy"})
    mqtt_client.wait_for_message("enroll", state="listening")
    daemon.send_audio(np.tile(convert_clip("ljspeech-enroll", RATE_HZ, 2), 2))
    message = mqtt_client.wait_for_message("enroll", state="failed")["message"]
    assert "interleaved stereo" in message and "audio.channels" in message
    assert not Household().people()


@pytest.mark.parametrize("sample_count", [0, 1, 3_999, 4_000, 4_799, 200_000])
def test_audio_without_speech_is_not_a_format_error(sample_count):
    for samples in (np.zeros(sample_count), generate_colored_noise(np.random.default_rng(0), sample_count)):
        with pytest.raises(EdgedError, match=r"no speech was found; no speech was found for Cy"):
            Household().enroll("Cy", samples)


@pytest.mark.parametrize("path", sorted(CLIPS_DIRECTORY.glob("*.opus")), ids=lambda path: path.stem)
def test_degraded_speech_in_correct_format_is_plausible(path):
    rng, clean = np.random.default_rng(0), load_clip(path.stem)
    distant = add_noise(reverberate(clean, simulate_rir(rng, 0.8, -5)), generate_colored_noise(rng, len(clean)), 10)
    for samples in (clean, distant, *(apply_channel(clean) for apply_channel in CHANNELS.values())):
        assert estimate_rate_ratio(samples) is None


@needs_corpus
def test_real_children_are_plausible():
    paths = sorted((CORPUS / "dev" / "children" / "enroll").glob("*/*"))
    assert paths
    for path in paths:
        assert estimate_rate_ratio(concatenate_samples(collect_speech([read_file(path)], 20))) is None, path


@pytest.mark.parametrize(("gain", "expected_advice"), [(1, []), (20, ["clipped"]), (0.005, ["too quiet"])])
def test_floats_on_int16_scale_get_same_advice_as_unit_floats(gain, expected_advice):
    samples = np.clip(gain * np.r_[load_clip("john-enroll"), make_silence(1)], -1, 1)
    for name, scale in (("Cy", 1), ("Di", 32_767)):
        warnings = Household().enroll(name, samples * scale, review=False).warnings
        advice = [warning.split(":")[0] for warning in warnings if "stricter threshold" not in warning]
        assert advice == [f"the speech is {problem}" for problem in expected_advice]
