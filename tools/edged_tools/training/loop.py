"""The resumable training loop of the VAD and the speaker encoder, and its Muon optimizer."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

log = logging.getLogger(__name__)

CHECKPOINT_INTERVAL_BATCHES = 500
WARMUP_BATCHES = 100
EMA_INTERVAL_BATCHES = 5
EMA_SPAN_FRACTION = 0.02  # the time constant of the weights' exponential moving average, as a fraction of the run


@dataclass(frozen=True, slots=True)
class TrainingConfig:
    """The length and the precision of a training run."""

    batch_count: int
    bfloat16: bool  # much faster on a CPU that supports it, and much slower on one that does not

    def autocast(self) -> torch.autocast:
        """Returns a context that computes in bfloat16 if that is enabled."""
        return torch.autocast("cpu", torch.bfloat16, enabled=self.bfloat16)


class Muon(torch.optim.Optimizer):  # type: ignore[misc, unused-ignore]
    """Momentum with orthogonalized updates (Jordan et al., 2024). `torch.optim.Muon` always computes in bfloat16."""

    def __init__(self, matrices: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "decay": weight_decay})

    @torch.no_grad()  # type: ignore[untyped-decorator, unused-ignore]
    def step(self) -> None:  # type: ignore[override, unused-ignore]
        """Updates each matrix from its gradient."""
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix)).lerp_(matrix.grad, 0.1)
            is_tall = matrix.shape[0] > matrix.shape[1]
            update = matrix.grad.lerp(momentum, 0.9)
            update = (update.T if is_tall else update) / (update.norm() + 1e-7)
            for _ in range(4):  # Newton-Schulz iterations
                gram = update @ update.T
                polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
                update = torch.addmm(update, polynomial, update, beta=3.4445)
            scale = max(1, matrix.shape[0] / matrix.shape[1]) ** 0.5
            matrix.mul_(1 - group["lr"] * group["decay"])
            matrix.add_(update.T if is_tall else update, alpha=-group["lr"] * scale)


def train_network(
    network: nn.Module,
    extra_parameters: list[nn.Parameter],
    compute_loss: Callable[[float], Tensor],
    config: TrainingConfig,
    checkpoint_path: Path,
) -> None:
    """Minimizes `compute_loss(progress)`, where `progress` rises to 1. Resumes from `checkpoint_path` if it exists.

    `network` ends in eval mode with the moving average of its weights. `extra_parameters` are trained but not averaged.
    """
    batch_count = config.batch_count
    muon_parameters = [tensor for tensor in network.parameters() if tensor.ndim == 2 and len(tensor) > 1]
    adam_parameters = [tensor for tensor in network.parameters() if tensor.ndim != 2 or len(tensor) == 1]
    adam = torch.optim.AdamW([{"params": adam_parameters}, {"params": extra_parameters}], weight_decay=0.02, fused=True)
    muon = Muon(muon_parameters, lr=0, weight_decay=0.06)
    ema_decay = max(0.5, 1 - EMA_INTERVAL_BATCHES / (EMA_SPAN_FRACTION * batch_count))
    ema = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(ema_decay), use_buffers=True)  # type: ignore[no-untyped-call, unused-ignore]
    components: dict[str, nn.Module | torch.optim.Optimizer] = {
        "network": network, "average": ema, "extra": nn.ParameterList(extra_parameters), "adam": adam, "muon": muon
    }  # fmt: skip
    completed_count = 0
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, weights_only=True)
        completed_count = checkpoint["done"]
        for name, component in components.items():
            component.load_state_dict(checkpoint[name])
    losses = []  # since the last checkpoint
    for batch_number in range(completed_count + 1, batch_count + 1):
        progress = batch_number / batch_count
        lr_factor = min(batch_number / WARMUP_BATCHES, 1, (1 - progress) / 0.7 + 0.02)
        for group, peak_lr in zip([*adam.param_groups, *muon.param_groups], (2e-3, 6e-3, 1.2e-2), strict=True):
            group["lr"] = peak_lr * lr_factor
        loss = compute_loss(progress)
        adam.zero_grad()
        muon.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call, unused-ignore]
        adam.step()
        with config.autocast():
            muon.step()
        losses.append(loss.item())
        if batch_number % EMA_INTERVAL_BATCHES == 0:
            ema.update_parameters(network)
        if batch_number % CHECKPOINT_INTERVAL_BATCHES == 0 or batch_number == batch_count:
            mean_loss = sum(losses) / len(losses)
            log.info("%s: batch %d of %d, loss %.3f", checkpoint_path.stem, batch_number, batch_count, mean_loss)
            losses.clear()
            states = {name: component.state_dict() for name, component in components.items()}
            temp_path = checkpoint_path.with_suffix(".partial")
            torch.save({"done": batch_number} | states, temp_path)
            temp_path.replace(checkpoint_path)
    network.load_state_dict(ema.module.state_dict())
    network.eval()
