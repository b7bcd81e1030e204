import pytest
import soxr

from edged.audio import RATE_HZ
from edged.backend.interface import AugmentedRecording
from edged.models.acoustics import EnrollmentAcoustics, estimate_median_pitch, train_acoustics
from edged.vad.detector import find_speech
from edged_tools.data.channels import simulate_whisper
from tests.support.audio import load_clip


def load_shifted_clip(voice, factor):
    return soxr.resample(load_clip(f"{voice}-enroll")[: 12 * RATE_HZ], RATE_HZ * factor, RATE_HZ)


@pytest.mark.parametrize("voice", ["john", "ljspeech"])
def test_median_pitch_follows_resampling(voice):
    original, shifted = (estimate_median_pitch(list(find_speech([load_shifted_clip(voice, f)]))) for f in (1, 1.3))
    assert shifted / original == pytest.approx(1.3, rel=0.05)


def test_only_a_high_voiced_enrollment_has_high_pitch():
    high = load_shifted_clip("ljspeech", 1.45)
    recordings = [load_shifted_clip("john", 1), high, simulate_whisper(high)]
    voiceprints = [train_acoustics([AugmentedRecording(list(find_speech([samples])), [])]) for samples in recordings]
    assert EnrollmentAcoustics(voiceprints).high_pitch.tolist() == [0, 1, 0]
