"""The VAD and the speaker encoder in torch, and their export to the arrays that `edged.encoders.builtin` runs.

The attribute names of the modules are checkpoint keys, and the names given to `_fold_affines` are .npz keys.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edged.encoders.builtin import ENCODER_LAGS, VAD_LAGS, VARIANCE_FLOOR
from edged.features.frontend import FEATURE_DIM, MEL_BAND_COUNT, PITCH_BIN_COUNT
from edged.weights.arrays import NamedArrays

EMBEDDING_DIM = 128

# These bring the log mel energies and the pitch saliences to about zero mean and unit variance.
INPUT_SCALE = torch.tensor([1 / 3] * 2 * MEL_BAND_COUNT + [8.0] * PITCH_BIN_COUNT).repeat(2)
INPUT_SHIFT = torch.tensor([5 / 3] * 2 * MEL_BAND_COUNT + [0.0] * PITCH_BIN_COUNT).repeat(2)

Affine = tuple[Tensor, Tensor]  # x @ matrix + bias


def _linear_to_affine(linear: nn.Linear) -> Affine:
    return linear.weight.T, linear.bias


def _batch_norm_to_affine(norm: nn.BatchNorm1d) -> Affine:
    assert norm.running_var is not None and norm.running_mean is not None
    scale = (norm.running_var + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
    return torch.diag(scale), (norm.bias if norm.affine else 0) - norm.running_mean * scale


def _fold_affines(name: str, *affines: Affine) -> NamedArrays:
    """Composes `affines` in order, and returns the matrix under `name` and the bias under `name`.bias."""
    matrix, bias = affines[0]
    for next_matrix, next_bias in affines[1:]:
        matrix, bias = matrix @ next_matrix, bias @ next_matrix + next_bias
    return {name: np.ascontiguousarray(matrix.detach().numpy()), f"{name}.bias": bias.detach().numpy()}


class TdnnLayer(nn.Module):  # type: ignore[misc, unused-ignore]
    """A causal linear layer with batch norm and ReLU. With a nonzero `lag`, it also reads the frame that far back."""

    def __init__(self, input_dim: int, output_dim: int, lag: int = 0) -> None:
        super().__init__()
        self.lag = lag
        self.linear = nn.Linear(input_dim * (2 if lag else 1), output_dim, bias=False)
        self.norm = nn.BatchNorm1d(output_dim)

    def forward(self, inputs: Tensor) -> Tensor:
        """Maps (clips, frames, `input_dim`) to (clips, frames, `output_dim`)."""
        if self.lag:
            inputs = torch.cat([functional.pad(inputs, (0, 0, self.lag, -self.lag)), inputs], 2)
        outputs: Tensor = self.norm(self.linear(inputs.flatten(0, 1))).relu_().unflatten(0, inputs.shape[:2])
        return outputs

    def to_affines(self) -> tuple[Affine, Affine]:
        """Returns the linear layer and the batch norm as affine maps."""
        return (self.linear.weight.T, torch.zeros(self.linear.out_features)), _batch_norm_to_affine(self.norm)


class TdnnBodyModule(nn.Module):  # type: ignore[misc, unused-ignore]
    """A stem over pairs of feature frames, then one residual `TdnnLayer` for each of `lags`, in output frames."""

    def __init__(self, hidden_dim: int, lags: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = TdnnLayer(2 * FEATURE_DIM, hidden_dim)
        self.layers = [TdnnLayer(hidden_dim, hidden_dim, lag) for lag in lags]
        self.registered = nn.ModuleList(self.layers)  # registers the parameters; `layers` keeps the element type

    def forward(self, features: Tensor) -> Tensor:
        """Maps (clips, feature frames, `FEATURE_DIM`) to (clips, output frames, `hidden_dim`)."""
        frame_pairs = features.reshape(len(features), -1, 2 * FEATURE_DIM)
        hidden: Tensor = self.stem(torch.addcmul(INPUT_SHIFT, frame_pairs, INPUT_SCALE))
        for layer in self.layers:
            hidden = hidden + layer(hidden)
        return hidden

    def export(self) -> NamedArrays:
        """Returns the weights, with the input scaling and the batch norms folded in."""
        arrays = _fold_affines("stem", (torch.diag(INPUT_SCALE), INPUT_SHIFT), *self.stem.to_affines())
        for index, layer in enumerate(self.layers):
            arrays |= _fold_affines(f"layer{index}", *layer.to_affines())
        return arrays


class VadModule(nn.Module):  # type: ignore[misc, unused-ignore]
    """The trainable form of `VadNetwork`."""

    def __init__(self, hidden_dim: int = 64) -> None:
        super().__init__()
        self.body = TdnnBodyModule(hidden_dim, VAD_LAGS)
        self.odds = nn.Linear(hidden_dim, 1)  # the log-odds output layer

    def forward(self, features: Tensor) -> Tensor:
        """Maps (clips, feature frames, `FEATURE_DIM`) to the (clips, output frames) log odds of speech."""
        log_odds: Tensor = self.odds(self.body(features))[..., 0]
        return log_odds

    def export(self) -> NamedArrays:
        """Returns the weights for `VadNetwork`."""
        return self.body.export() | _fold_affines("odds", _linear_to_affine(self.odds))


class EncoderModule(nn.Module):  # type: ignore[misc, unused-ignore]
    """The trainable form of `SpeakerEncoder`: a TDNN with attentive statistics pooling."""

    def __init__(self, hidden_dim: int = 224, pooled_dim: int = 512) -> None:
        super().__init__()
        self.body = TdnnBodyModule(hidden_dim, ENCODER_LAGS)
        self.attention = nn.Linear(hidden_dim, 1)
        self.top = TdnnLayer(hidden_dim, pooled_dim)
        self.pooled_norm = nn.BatchNorm1d(2 * pooled_dim)
        self.embedding = nn.Linear(2 * pooled_dim, EMBEDDING_DIM)
        self.centre = nn.BatchNorm1d(EMBEDDING_DIM, affine=False)  # the embedding's batch norm

    def forward(self, features: Tensor, segment_weights: Tensor) -> Tensor:
        """Maps (clips, feature frames, `FEATURE_DIM`) to (clips, segments, `EMBEDDING_DIM`) unit-length embeddings.

        `segment_weights`, (clips, segments, output frames), is the weight of each frame in each segment.
        """
        hidden = self.body(features)
        attention = segment_weights * self.attention(hidden).float().sigmoid().transpose(1, 2)
        attention = attention / attention.sum(2, keepdim=True)
        outputs = self.top(hidden)
        mean = (attention @ outputs).float()
        std = ((attention @ (outputs * outputs)).float() - mean * mean).clamp(min=VARIANCE_FLOOR).sqrt()
        pooled = functional.dropout(self.pooled_norm(torch.cat([mean, std], 2).flatten(0, 1)), 0.1, self.training)
        embeddings = functional.normalize(self.centre(self.embedding(pooled)).float())
        return embeddings.reshape(len(features), -1, EMBEDDING_DIM)

    def export(self) -> NamedArrays:
        """Returns the weights for `SpeakerEncoder` and `compute_embeddings`."""
        input_norm, output_norm = _batch_norm_to_affine(self.pooled_norm), _batch_norm_to_affine(self.centre)
        return (
            self.body.export()
            | _fold_affines("attention", _linear_to_affine(self.attention))
            | _fold_affines("top", *self.top.to_affines())
            | _fold_affines("embedding", input_norm, _linear_to_affine(self.embedding), output_norm)
        )
