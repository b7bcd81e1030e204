"""A tiny ONNX model with the interface of CAM++, and a fake Hugging Face hub that serves it."""

import http.server
import os
import threading
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper, numpy_helper

from edged.encoders.onnx import EXPECTED_METADATA
from edged.weights.download import REVISION
from edged.weights.onnx_files import CAMPPLUS_FILE


def write_tiny_model(path, bins=80, embedding_offset=0, embedding_scale=1, **metadata):
    """Writes an ONNX encoder of `bins` mel bins to `path`, and returns `path`. `metadata` overrides its properties.

    The embedding is the sign of the correlations of differences between bins, which separates the demo speakers.
    `embedding_offset` is added to every element, which raises all cosine similarities. `embedding_scale` multiplies the
    result, whose magnitude is a quality measure.
    """
    constants = {"difference": (np.eye(bins) - np.eye(bins, k=2)).astype(np.float32), "shape": np.array([1, -1])}
    constants["offset"] = np.array(embedding_offset, np.float32)
    constants["scale"] = np.array(embedding_scale, np.float32)
    nodes = [
        helper.make_node("MatMul", ["x", "difference"], ["deltas"]),
        helper.make_node("Transpose", ["deltas"], ["transposed"], perm=[0, 2, 1]),
        helper.make_node("MatMul", ["transposed", "deltas"], ["products"]),
        helper.make_node("Sign", ["products"], ["signs"]),
        helper.make_node("Add", ["signs", "offset"], ["shifted"]),
        helper.make_node("Mul", ["shifted", "scale"], ["scaled"]),
        helper.make_node("Reshape", ["scaled", "shape"], ["embedding"]),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, "T", bins])],
        [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, [1, bins * bins])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, EXPECTED_METADATA | metadata)
    onnx.save(model, path)
    return path


# One layer of CAM++, with the operators that PyTorch exports for its segment pooling.
GATED_MODEL = """
<ir_version: 8, opset_import: ["" : 13]>
gated (float[1, T, 80] x) => (float[1, 32] embedding)
<int64[1] zero = {0}, int64[1] two = {2}, int64[1] three = {3}, int64[4] repeats = {1, 1, 1, 100},
 int64[3] flat = {1, 32, -1}>
{
    transposed = Transpose<perm = [0, 2, 1]>(x)
    stem = Conv(transposed, stem_weights)
    linear = Conv(stem, linear_weights)
    hidden = Relu(linear)
    local = Conv<pads = [1, 1]>(hidden, local_weights)
    mean = ReduceMean<axes = [-1]>(hidden)
    pooled = AveragePool<kernel_shape = [100], strides = [100], ceil_mode = 1>(hidden)
    column = Unsqueeze(pooled, three)
    repeated = Expand(column, repeats)
    padded = Reshape(repeated, flat)
    shape = Shape(hidden)
    length = Gather(shape, two)
    segments = Slice(padded, zero, length, two)
    context = Add(mean, segments)
    squeezed = Conv(context, squeeze_weights)
    rectified = Relu(squeezed)
    excited = Conv(rectified, excite_weights)
    gate = Sigmoid(excited)
    gated = Mul(local, gate)
    statistics = ReduceMean<axes = [-1]>(gated)
    dense = Conv(statistics, dense_weights)
    embedding = Squeeze(dense, two)
}
"""


def write_gated_model(path, channel_gain=1):
    """Writes `GATED_MODEL` with random weights to `path`, and returns `path`.

    A large `channel_gain` scales up one unused channel, which leaves int8 no resolution for the others.
    """
    rng, model = np.random.default_rng(0), onnx.parser.parse_model(GATED_MODEL)
    shapes = {"stem": (80, 1), "local": (32, 3)} | dict.fromkeys(["linear", "squeeze", "excite", "dense"], (32, 1))
    weights = {name: rng.normal(0, 0.2, (32, *shape)).astype(np.float32) for name, shape in shapes.items()}
    weights["stem"][0] *= channel_gain
    weights["linear"][:, 0] = 0
    model.graph.initializer.extend(numpy_helper.from_array(value, f"{name}_weights") for name, value in weights.items())
    helper.set_model_props(model, EXPECTED_METADATA)
    onnx.save(model, path)
    return path


def read_campplus_or_fake(directory):
    """Returns the bytes of the model at $CAMPPLUS, or of a tiny one whose embeddings suit the calibration of CAM++."""
    path = os.environ.get("CAMPPLUS") or write_tiny_model(
        directory / "tiny.onnx", embedding_offset=0.7, embedding_scale=0.06
    )
    return Path(path).read_bytes()


class FakeHub(http.server.ThreadingHTTPServer):
    """Serves `content` as the CAM++ file, or an HTTP error if it is empty. `env` directs a client to this server."""

    def __init__(self, content, directory):
        super().__init__(("127.0.0.1", 0), _HubRequestHandler)
        self.content, self.download_count, self.error_status, self.request_count = content, 0, 403, 0
        self.env = {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "HF_HOME": str(directory / "hf")}
        self.env["HF_HUB_ETAG_TIMEOUT"] = "10"  # an inherited value for a slow mirror can be too long
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _HubRequestHandler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.request_count += 1
        is_available = self.server.content and self.path.endswith(f"/resolve/{REVISION}/{CAMPPLUS_FILE}")
        self.send_response(200 if is_available else self.server.error_status)
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", '"tag"')
        self.send_header("Content-Length", str(len(self.server.content) if is_available else 0))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.server.download_count += 1
        self.wfile.write(self.server.content)
