"""What the bundled VAD finds in difficult speech, and what it ignores."""

import numpy as np
import pytest
import soxr

from edged.audio import RATE_HZ
from edged.audio.augmentation import simulate_rir
from edged.audio.files import read_file
from edged.config.settings import SpeechSettings
from edged_tools.data.dataset import read_speakers
from edged_tools.data.noise import generate_music
from edged_tools.data.speech_effects import simulate_whisper, stretch_time
from edged_tools.evaluation.vad import count_false_alarms, detect_speech, measure_overlap
from tests.support.audio import CORPUS, load_trimmed_clip, needs_corpus
from tests.support.training import skip_without_training_packages

SETTINGS = SpeechSettings()
CLIP_NAMES = ["john-1", "cori-1", "ljspeech-1"]


def set_level(samples, level_dbfs):
    return (samples * 10 ** (level_dbfs / 20) / np.sqrt(np.mean(np.square(samples)))).astype(np.float32)


def measure_recall(speech, modified, prefix=()):
    """Returns the share of the speech found in `speech` that is found in `modified`, at -50 dBFS after `prefix`."""
    samples = np.r_[prefix, set_level(modified, -50)].astype(np.float32)
    samples += set_level(np.random.default_rng(0).standard_normal(len(samples)), -85)
    return detect_speech(samples, SETTINGS)[len(prefix) :][detect_speech(speech, SETTINGS)].mean()


@pytest.mark.parametrize("name", CLIP_NAMES)
@pytest.mark.parametrize("sound", ["click", "slam", "talker"])
def test_quiet_speech_after_loud_sound_is_found(name, sound):
    rng, speech = np.random.default_rng(0), load_trimmed_clip(name)[: 2 * RATE_HZ]
    prefix = {
        "click": np.pad(rng.uniform(-0.9, 0.9, 160), (0, 4640)),
        "slam": 5 * simulate_rir(rng, reverberation_s=0.4, direct_db=-10)[:8000],
        "talker": set_level(load_trimmed_clip("john-2")[:24000], -25),
    }[sound]
    assert measure_recall(speech, speech, prefix) > 0.9


@pytest.mark.parametrize("name", ["cori-1", "ljspeech-1"])
def test_high_voice_is_found(name):
    speech = load_trimmed_clip(name)
    assert measure_recall(speech, stretch_time(soxr.resample(speech, 1.7 * RATE_HZ, RATE_HZ), len(speech))) > 0.85


@pytest.mark.parametrize("name", CLIP_NAMES)
def test_whisper_is_found(name):
    speech = load_trimmed_clip(name)
    assert measure_recall(speech, simulate_whisper(np.random.default_rng(0), speech)) > 0.8


def count_extra_events(music_excerpts):
    """Mixes a command into the middle of each 4 s excerpt at 10 dB SNR. Returns the count of other speech events."""
    commands = []
    for index, music in enumerate(music_excerpts):
        speech = set_level(load_trimmed_clip(CLIP_NAMES[index % 3])[: 2 * RATE_HZ], -26)
        commands.append(np.pad(speech, RATE_HZ) + set_level(music, -36))
        assert detect_speech(commands[-1], SETTINGS)[RATE_HZ:-RATE_HZ].mean() > 0.7
    events = count_false_alarms(commands, SETTINGS)
    return events.utterance_count + events.fragment_count - len(commands)


def test_synthetic_music_around_command_makes_no_utterances_or_fragments():
    rng = np.random.default_rng(0)
    assert count_extra_events(generate_music(rng, 4 * RATE_HZ) for _ in range(30)) <= 1


@needs_corpus
def test_recorded_music_around_command_makes_no_utterances_or_fragments():
    music = read_file(CORPUS / "dev" / "no-speech" / "music.opus")
    assert count_extra_events(music[start:][: 4 * RATE_HZ] for start in range(0, 56 * RATE_HZ, 2 * RATE_HZ)) <= 1


@needs_corpus
def test_recall_of_silero_speech_is_90_percent_for_each_sped_up_child():
    skip_without_training_packages()
    for name, recordings in read_speakers(CORPUS / "dev" / "children" / "enroll").items():
        assert measure_overlap(recordings, SETTINGS, speed=1.3).recall >= 0.9, name
