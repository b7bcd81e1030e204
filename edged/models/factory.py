"""Constructs the speaker model that the settings select."""

from edged.backend.interface import Model
from edged.config.settings import Settings
from edged.encoders.int8_copy import load_campplus
from edged.encoders.onnx import OnnxEncoder
from edged.models.cepstral import CepstralModel
from edged.models.distortion import DistortionModel
from edged.models.hybrid import HybridModel
from edged.models.pretrained import PretrainedModel
from edged.weights.onnx_files import find_onnx_file


def load_model(settings: Settings, may_write: bool = True) -> Model:
    """Returns the model for `settings.model`. Raises `EdgedError` if its ONNX file is missing or unsupported.

    With `may_write`, `campplus` may store its int8 copy in the data directory.
    """
    if settings.model == "cepstral":
        model_class = DistortionModel if settings.codebook.scoring == "distortion" else CepstralModel
        return model_class(settings.features, settings.codebook)
    hybrid = HybridModel(settings.features, settings.codebook)
    if not (path := find_onnx_file(settings)):
        return hybrid
    encoder = load_campplus(settings, path, may_write) if settings.model == "campplus" else OnnxEncoder(path)
    return PretrainedModel(hybrid, encoder, settings.codebook)
