"""CAM++'s int8 copy: the rewrite of its graph, the conversion, the check and the fallback."""

import logging

import numpy as np
import onnx
import pytest

from edged.config.settings import Settings
from edged.encoders import int8_copy
from edged.encoders.int8_copy import get_copy_path, load_campplus
from edged.encoders.onnx import OnnxEncoder
from edged.encoders.segment_pooling import rewrite_segment_pooling
from edged.household import Household
from tests.support.audio import load_clip
from tests.support.models import write_gated_model
from tests.support.processes import wait_until


@pytest.fixture
def settings(data_dir, tmp_path):
    return Settings(data_dir=data_dir, model="campplus", model_file=write_gated_model(tmp_path / "original.onnx"))


def load_and_compare(settings):
    """Returns the embeddings of one clip from `load_campplus` and from the original file."""
    encoders = load_campplus(settings, settings.model_file), OnnxEncoder(settings.model_file)
    return [encoder.extract_embedding(load_clip("john-1")) for encoder in encoders]


def test_rewritten_pooling_gives_the_same_embeddings(settings, tmp_path):
    model = onnx.load(settings.model_file)
    assert rewrite_segment_pooling(model.graph) == {"squeezed", "rectified", "excited", "gate"}
    assert {"AveragePool", "Expand"}.isdisjoint(node.op_type for node in model.graph.node)
    onnx.save(model, tmp_path / "rewritten.onnx")
    original, rewritten = OnnxEncoder(settings.model_file), OnnxEncoder(tmp_path / "rewritten.onnx")
    for frame_count in (48, 99, 100, 101, 200, 347):
        samples = load_clip("john-enroll")[: 240 + 160 * frame_count]
        np.testing.assert_allclose(rewritten.extract_embedding(samples), original.extract_embedding(samples), atol=1e-4)


def test_copy_is_made_once_for_each_original(settings):
    actual, expected = load_and_compare(settings)
    assert actual @ expected > 0.99 and not np.array_equal(actual, expected)
    path = get_copy_path(settings, settings.model_file)
    assert sum(node.op_type == "QLinearConv" for node in onnx.load(path).graph.node) == 2
    status = path.stat()
    assert np.array_equal(load_and_compare(settings)[0], actual)
    assert path.stat().st_ino == status.st_ino

    write_gated_model(settings.model_file, channel_gain=2)
    load_and_compare(settings)
    assert list(path.parent.glob("*.onnx")) == [get_copy_path(settings, settings.model_file)]
    assert not list(path.parent.glob(f"{path.name}*"))


def test_inaccurate_copy_is_rejected_once(settings, caplog):
    caplog.set_level(logging.INFO)
    write_gated_model(settings.model_file, channel_gain=1000)
    for _ in range(2):
        assert np.array_equal(*load_and_compare(settings))
    assert caplog.text.count("its embeddings would change") == 1


def test_original_is_used_until_a_copy_can_be_written_and_a_corrupt_one_is_replaced(settings, caplog):
    path = get_copy_path(settings, settings.model_file)
    settings.data_dir.mkdir()
    path.parent.touch()
    assert np.array_equal(*load_and_compare(settings))
    assert "twice the CPU time" in caplog.text
    path.parent.unlink()
    path.parent.mkdir()
    path.write_text("not a model")
    assert not np.array_equal(*load_and_compare(settings))


def test_slow_conversion_does_not_delay_the_start(settings, monkeypatch):
    monkeypatch.setattr(int8_copy, "CONVERSION_TIMEOUT_S", 0)
    assert np.array_equal(*load_and_compare(settings))
    wait_until(get_copy_path(settings, settings.model_file).exists, "the copy")


def test_household_in_memory_makes_no_copy(settings):
    Household.create_in_memory(model="campplus", model_file=settings.model_file).extract_embedding(load_clip("john-1"))
    assert not settings.data_dir.exists()
