"""The job that converts a pretrained encoder to int8 by static quantization, and checks it against the original."""

import fcntl
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.augmentation import add_noise, generate_colored_noise, reverberate, simulate_rir
from edged.audio.files import read_file
from edged.encoders.int8_copy import FILE_PREFIX, is_rejected, open_copy
from edged.encoders.onnx import OnnxEncoder, compute_features, import_runtime
from edged.errors import EdgedError, import_extra
from edged.features.linalg import l2_normalize
from edged.system.child_process import JsonObject, serve_job
from edged.system.files import act_as_owner, write_atomically
from edged.weights.arrays import WEIGHTS_DIRECTORY

SPEECH_PATH = WEIGHTS_DIRECTORY / "int8-calibration.opus"  # three synthetic voices, 8 s each
CALIBRATION_SAMPLE_COUNT = 7 * RATE_HZ // 2  # of each voice; the rest is for the check
CHECK_DURATIONS_S = (1.5, 3, 4.5)  # one, two and three pooling segments
MIN_COSINE = 0.98  # between the original's embedding and the copy's, averaged over the check clips
MAX_LOG_MAGNITUDE_ERROR = 0.03  # likewise averaged. The magnitude is a quality measure.


def _load_clips() -> tuple[list[FloatArray], list[FloatArray]]:
    """Returns the clips that set the activations' ranges, and those for the check. Half are in noisy rooms."""
    rng, voices = np.random.default_rng(0), np.array_split(read_file(SPEECH_PATH), 3)
    for samples in voices[:]:
        reverberant = reverberate(samples, simulate_rir(rng, reverberation_s=0.5, direct_db=0))
        voices.append(add_noise(reverberant, generate_colored_noise(rng, len(reverberant)), snr_db=15))
    tails = zip(voices, 2 * CHECK_DURATIONS_S, strict=True)
    check_clips = [samples[-round(duration_s * RATE_HZ) :] for samples, duration_s in tails]
    return [samples[:CALIBRATION_SAMPLE_COUNT] for samples in voices], check_clips


def _quantize_model(source: Path, target: Path, calibration_clips: list[FloatArray]) -> None:
    """Writes `source` to `target` with its convolutions in int8, with one scale for each output channel."""
    import onnx

    from edged.encoders.segment_pooling import rewrite_segment_pooling

    model, quantization = onnx.load(source), import_runtime("onnxruntime.quantization")
    float_outputs = rewrite_segment_pooling(model.graph)
    if not (convolutions := [node for node in model.graph.node if node.op_type == "Conv"]):
        raise EdgedError("it has no convolution")
    float_outputs |= {convolutions[0].output[0], convolutions[-1].output[0]}  # cheap, and sensitive to rounding
    names = set[str]()
    for node in model.graph.node:
        node.name = node.output[0]
        is_fusable = node.op_type in ("Relu", "Add") and not names.isdisjoint(node.input)
        if is_fusable or (node.op_type == "Conv" and node.name not in float_outputs):
            names.add(node.name)
    inputs = ({model.graph.input[0].name: compute_features(clip)} for clip in calibration_clips)
    quantization.quantize_static(
        model,
        target,
        SimpleNamespace(get_next=lambda: next(inputs, None)),
        quant_format=quantization.QuantFormat.QOperator,
        op_types_to_quantize=["Conv", "Relu", "Add"],
        nodes_to_quantize=sorted(names),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        use_external_data_format=True,  # onnxruntime then maps the weights, and needs 4 MiB less
    )


def _validate_copy(original: Path, copy: Path, clips: list[FloatArray]) -> None:
    """Raises `EdgedError` unless the two models give nearly the same embeddings for `clips`."""
    encoders = OnnxEncoder(original), OnnxEncoder(copy, is_int8=True)
    embeddings = np.array([list(map(encoder.extract_raw_embedding, clips)) for encoder in encoders])
    cosine = np.vecdot(*l2_normalize(embeddings)).mean()
    (magnitude_error,) = np.diff(np.log(np.linalg.norm(embeddings, axis=2)).mean(axis=1))
    if not (cosine >= MIN_COSINE and abs(magnitude_error) <= MAX_LOG_MAGNITUDE_ERROR):
        raise EdgedError(f"its embeddings would change: cosine {cosine:.3f}, magnitude {magnitude_error:+.1%}")


def _convert_model(source: Path, file_name: str) -> dict[str, bytes]:
    """Returns the files of the int8 copy of `source`: its weights, and then its graph, which is called `file_name`."""
    calibration_clips, check_clips = _load_clips()
    with tempfile.TemporaryDirectory() as directory:
        _quantize_model(source, copy := Path(directory) / file_name, calibration_clips)
        _validate_copy(source, copy, check_clips)
        return {path.name: path.read_bytes() for path in sorted(copy.parent.iterdir(), reverse=True)}


def _run_job(job: JsonObject) -> Iterator[JsonObject]:
    """Writes the copy of `job["source"]` to `job["target"]`; or an empty file, and then yields the reason."""
    import_extra("onnx", "onnx")
    logging.disable()  # the quantizer's advice is not for users
    target = Path(job["target"])
    with act_as_owner(target.parent.parent):
        target.parent.mkdir(0o700, exist_ok=True)
        fcntl.flock(os.open(target.parent, os.O_RDONLY), fcntl.LOCK_EX)  # held until this process exits
    if is_rejected(target) or open_copy(target):  # another process held the lock
        return
    files, reasons = {target.name: b""}, []
    try:
        files = _convert_model(Path(job["source"]), target.name)
    except OSError, MemoryError:  # a later attempt may succeed
        raise
    except Exception as error:  # the errors of onnx and onnxruntime share no base class
        reasons.append({"reason": str(error)})
    with act_as_owner(target.parent.parent):
        for outdated in target.parent.glob(f"{FILE_PREFIX}*"):
            outdated.unlink()
        for name, content in files.items():
            with write_atomically(target.with_name(name)) as file:
                file.write(content)
    yield from reasons


if __name__ == "__main__":
    serve_job(_run_job)
