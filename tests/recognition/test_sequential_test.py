"""Early decisions. Ann is the ljspeech voice, Bob is john, and cori is an impostor."""

import numpy as np
import pytest

from edged.encoders.onnx import OnnxEncoder
from edged.household import Household
from edged.scoring.segments import SegmentBuffer
from tests.support.audio import load_trimmed_clip, make_silence
from tests.support.models import read_campplus_or_fake


def get_decisions(household, *clips):
    return household.stream().push(np.concatenate([make_silence(2), *clips, make_silence(1)]))


@pytest.mark.parametrize(("clip_name", "speaker"), [("john-1", "Bob"), ("ljspeech-1", "Ann")])
def test_clear_voice_is_named_once_at_the_first_scoring(household, clip_name, speaker):
    early, final = get_decisions(household, load_trimmed_clip(clip_name))
    assert (early.final, early.speaker, final.speaker) == (False, speaker, speaker)
    assert 0.9 <= early.speech_s < 1.3 < final.speech_s


def test_impostor_ends_the_test_at_the_first_scoring(household, monkeypatch):
    lengths, score_first_pass = set(), SegmentBuffer.score_first_pass

    def record_length(buffer, *segments):
        lengths.add(len(buffer.chunks))
        return score_first_pass(buffer, *segments)

    monkeypatch.setattr(SegmentBuffer, "score_first_pass", record_length)
    (final,) = get_decisions(household, load_trimmed_clip("cori-1"))
    assert final.reason == "unknown"
    assert len(lengths) == 2  # the first scoring, and the final one


def test_ignored_speaker_gets_no_early_decision(enrolled_store):
    household = Household(enrolled_store)
    household.set_ignored("Bob", True)
    assert [decision.reason for decision in get_decisions(household, load_trimmed_clip("john-1"))] == ["ignored"]


def test_early_decision_does_not_change_the_final_score_of_a_short_command(enrolled_store, tmp_path, monkeypatch):
    (model_file := tmp_path / "model.onnx").write_bytes(read_campplus_or_fake(tmp_path))
    household = Household(enrolled_store, model="campplus", model_file=model_file)
    command, calls, extract_embedding = load_trimmed_clip("john-1")[:26_000], [], OnnxEncoder.extract_embedding
    monkeypatch.setattr(OnnxEncoder, "extract_embedding", lambda *args: calls.append(1) or extract_embedding(*args))
    after_test = get_decisions(household, command)[-1]
    assert len(calls) > 1
    monkeypatch.setattr("edged.recognition.sequential_test.MAX_FINAL_SCORINGS", 0)
    assert get_decisions(household, command)[-1].score == pytest.approx(after_test.score, abs=1e-4)
