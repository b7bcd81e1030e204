"""Pretrained 3D-Speaker encoders such as CAM++, run by onnxruntime on the features that they were trained with."""

import os
from pathlib import Path
from types import ModuleType

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.errors import EdgedError, import_extra
from edged.features.kaldi import MEL_BIN_COUNT, compute_fbank
from edged.features.linalg import l2_normalize

EXPECTED_METADATA = {
    "framework": "3d-speaker",
    "sample_rate": str(RATE_HZ),
    "normalize_samples": "1",
    "feature_normalize_type": "global-mean",
}
TARGET_RMS = 0.1  # Kaldi's logarithm has an absolute floor, which quiet speech would reach
MIN_SAMPLE_COUNT = RATE_HZ // 2  # shorter input is repeated, because the pooling layers need several frames


def import_runtime(module: str = "onnxruntime") -> ModuleType:
    """Returns onnxruntime, or its submodule `module`, with telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it on import, and otherwise sends telemetry
    return import_extra(module, "onnx")


def compute_features(samples: FloatArray) -> FloatArray:
    """Returns an encoder's input for 16 kHz `samples`: mean-normalized Kaldi filter banks, (1, frames, 80)."""
    gain = np.float32(TARGET_RMS / (samples.std() + 1e-9))
    frames = compute_fbank(np.resize(samples, max(len(samples), MIN_SAMPLE_COUNT)) * gain)
    normalized: FloatArray = frames - frames.mean(axis=0)
    return normalized[None]


class OnnxEncoder:
    """The speaker encoder in the ONNX file at `path`. Raises `EdgedError` if its metadata or shapes are unsupported.

    `is_int8` marks a file from `int8_conversion`.
    """

    def __init__(self, path: Path, is_int8: bool = False) -> None:
        runtime = import_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it would retain memory for every input length
        options.log_severity_level = 4
        if is_int8:  # for its one float 2-D convolution, this optimization saves no time and takes 7 MiB
            options.add_session_config_entry("optimization.disable_specified_optimizers", "NchwcTransformer")
        try:
            self._session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise EdgedError(f"{path} is not a usable ONNX model: {error}") from error
        metadata = self._session.get_modelmeta().custom_metadata_map
        for key, expected in EXPECTED_METADATA.items():
            if metadata.get(key) != expected:
                raise EdgedError(f"unsupported model {path}: its {key} is {metadata.get(key)!r}, expected {expected!r}")
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type == "tensor(float)" else []
        if len(shape) != 3 or shape[2] != MEL_BIN_COUNT or isinstance(shape[1], int) or len(outputs[0].shape) != 2:
            signature = f"float (batch, any length, {MEL_BIN_COUNT}) to (batch, embedding)"
            actual = " to ".join(str([(node.type, node.shape) for node in nodes]) for nodes in (inputs, outputs))
            raise EdgedError(f"unsupported model {path}: it must map {signature}, got {actual}")
        self._input_name = inputs[0].name

    def extract_embedding(self, samples: FloatArray) -> FloatArray:
        """Returns the unit-length embedding of 16 kHz `samples`, (dim,)."""
        return l2_normalize(self.extract_raw_embedding(samples))

    def extract_raw_embedding(self, samples: FloatArray) -> FloatArray:
        """Returns the embedding of 16 kHz `samples` before length normalization, (dim,)."""
        embedding: FloatArray = self._session.run(None, {self._input_name: compute_features(samples)})[0][0]
        return embedding
