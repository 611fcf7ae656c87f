"""The one training loop: Adam on the mean squared error, weight averaging and early stopping."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from foretest.core.errors import RunError
from foretest.core.forecast import FitLog, Floats
from foretest.forecasters.networks.training import Training
from foretest.forecasters.samples import Samples, Windows

DIVERGED_LOSS = 1e6
"""Labels are of order one, so a loss this large is as lost as an infinite one."""
INFERENCE_BARS = 2**13
"""Bars in a batch of windows that is only predicted: few enough to stay in the CPU's cache."""


def train(network: nn.Module, samples: Samples, validation: Samples, plan: Training) -> FitLog:
    """Leave in `network` the weights to forecast with."""
    learner = _Learner(network, plan)
    batch_size = plan.batch_size_for(len(samples), samples.length)
    batches_in_a_pass = math.ceil(len(samples) / batch_size)
    batches = _shuffled_batches(samples, batches_in_a_pass, plan.device)
    steps = plan.steps_per_epoch or batches_in_a_pass
    train_loss: list[float] = []
    validation_loss: list[float] = []
    best_epoch, best_weights = 0, None
    for epoch in range(plan.epochs):
        train_loss.append(_checked(learner.learn(islice(batches, steps)), epoch, plan))
        if not len(validation):
            continue
        validation_loss.append(_checked(_loss(network, validation), epoch, plan))
        if plan.early_stopping and validation_loss[-1] == min(validation_loss):
            best_epoch, best_weights = epoch, deepcopy(network.state_dict())
        elif plan.early_stopping and epoch - best_epoch >= plan.patience:
            break
    if best_weights:
        network.load_state_dict(best_weights)
    # A training loss precedes its step, so nothing above has seen what the last step did.
    _checked(_loss(network, samples[-batch_size:]), epoch, plan)
    return FitLog(tuple(train_loss), tuple(validation_loss))


def infer_in_full_batches(network: nn.Module, windows: Windows) -> Floats:
    """A batch's size changes the last bits of its outputs, and later bars must change none."""
    ends = np.pad(windows.ends, (0, -len(windows) % _inference_batch(windows)), mode="edge")
    return infer(network, replace(windows, ends=ends))[: len(windows)]


@torch.no_grad()
def infer(network: nn.Module, windows: Windows) -> Floats:
    network.eval()
    device = next(network.parameters()).device
    outputs = [
        network(torch.from_numpy(windows.gather(rows)).to(device))
        for rows in windows.chunks(_inference_batch(windows))
    ]
    return torch.cat(outputs).cpu().numpy().astype(np.float64)


def _inference_batch(windows: Windows) -> int:
    return INFERENCE_BARS // windows.length


class _Learner:
    """Trains a copy of the network, and keeps the original at a moving average of its weights.

    Adam is called as a function, because torch's optimiser classes import its compiler, which
    takes longer than a whole fit.
    """

    def __init__(self, network: nn.Module, plan: Training) -> None:
        self.plan = plan
        self.averaged = network
        self.network = deepcopy(network).to(plan.device).train()
        self.weights, self.averages = _trainable(self.network), _trainable(network)
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.counts = [weight.new_zeros(()) for weight in self.weights]

    def learn(self, batches: Iterator[tuple[Tensor, Tensor]]) -> float:
        """Take a step on each batch, and give their mean loss."""
        losses = []
        for windows, targets in batches:
            loss = nn.functional.mse_loss(_shaped_like(targets, self.network(windows)), targets)
            self._step(torch.autograd.grad(loss, self.weights, materialize_grads=True))
            losses.append(loss.detach())
        for kept, latest in zip(self.averaged.buffers(), self.network.buffers(), strict=True):
            kept.copy_(latest)  # such as the running statistics of a BatchNorm
        return float(torch.stack(losses).mean())

    @torch.no_grad()
    def _step(self, gradients: Sequence[Tensor]) -> None:
        adamw(
            self.weights,
            # The fused kernel walks memory in order, whatever the strides.
            [gradient.contiguous() for gradient in gradients],
            self.means,
            self.squares,
            [],
            self.counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.plan.learning_rate,
            weight_decay=self.plan.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for average, weight in zip(self.averages, self.weights, strict=True):
            average.lerp_(weight, 1 - self.plan.averaging)


def _trainable(network: nn.Module) -> list[Tensor]:
    return [weight for weight in network.parameters() if weight.requires_grad]


def _shaped_like(targets: Tensor, outputs: Tensor) -> Tensor:
    """Of any other shape, the loss would broadcast, and compare each output with every label."""
    if outputs.shape != targets.shape:
        raise RunError(
            f"The network gave shape {tuple(outputs.shape)} for labels of shape "
            f"{tuple(targets.shape)}. Have it give a row a window and a column a step."
        )
    return outputs


def _shuffled_batches(samples: Samples, count: int, device: str) -> Iterator[tuple[Tensor, Tensor]]:
    """Pass after pass without end, each in `count` batches that differ in size by one at most."""
    while True:
        for rows in np.array_split(torch.randperm(len(samples)).numpy(), count):
            windows, targets = samples.gather(rows), samples.targets[rows]
            yield torch.from_numpy(windows).to(device), torch.from_numpy(targets).to(device)


def _loss(network: nn.Module, samples: Samples) -> float:
    return float(np.mean((infer(network, samples) - samples.targets) ** 2))


def _checked(loss: float, epoch: int, plan: Training) -> float:
    if not loss < DIVERGED_LOSS:
        raise RunError(
            f"Training diverged: the loss was {loss:.3g} in epoch {epoch + 1}. "
            f"Lower learning_rate from {plan.learning_rate:g}."
        )
    return loss
