import kaldi_native_fbank
import numpy as np
import pytest

from edged.encoders.onnx import TARGET_RMS, OnnxEncoder, compute_features
from edged.errors import EdgedError
from tests.support.audio import ROOT, load_clip
from tests.support.models import write_tiny_model
from tests.support.processes import run_edged


def test_unsupported_models_are_rejected(tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    cases = {
        "not a usable ONNX model": tmp_path / "text.onnx",
        "framework is 'wespeaker'": write_tiny_model(tmp_path / "a.onnx", framework="wespeaker"),
        "sample_rate is '8000'": write_tiny_model(tmp_path / "b.onnx", sample_rate="8000"),
        r"any length, 80.*got .*\[1, 'T', 40\]": write_tiny_model(tmp_path / "c.onnx", bins=40),
    }
    for message, path in cases.items():
        with pytest.raises(EdgedError, match=message):
            OnnxEncoder(path)


@pytest.mark.parametrize("sample_count", [8000, 8159, 30_000])
def test_features_match_kaldi(sample_count):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins, options.mel_opts.high_freq = 0, 80, 0
    options.frame_opts.snip_edges = True
    samples = np.r_[np.zeros(800, np.float32), load_clip("john-1") + 0.01][:sample_count]
    fbank = kaldi_native_fbank.OnlineFbank(options)
    fbank.accept_waveform(16000, (samples * TARGET_RMS / samples.std()).tolist())
    frames = np.stack([fbank.get_frame(index) for index in range(fbank.num_frames_ready)])
    np.testing.assert_allclose(compute_features(samples)[0], frames - frames.mean(axis=0), atol=5e-3)


def test_telemetry_is_disabled_before_onnxruntime_is_imported(enrolled_store, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; os._exit(40 + int(os.environ['ORT_DISABLE_TELEMETRY']))")
    env = {"PYTHONPATH": f"{tmp_path}:{ROOT}", "ORT_DISABLE_TELEMETRY": "0"}
    run_edged(
        "run",
        "--no-mqtt",
        "--input",
        "-",
        "--model",
        write_tiny_model(tmp_path / "a.onnx"),
        env=env,
        expected_status=41,
    )
