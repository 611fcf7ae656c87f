"""The one training loop: Adam on the mean squared error, weight averaging and early stopping."""

import math
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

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
    batches = _shuffled_batches(samples, plan)
    steps = plan.steps_per_epoch or math.ceil(len(samples) / plan.batch_size)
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
    _checked(_loss(network, samples[-plan.batch_size :]), epoch, plan)
    return FitLog(tuple(train_loss), tuple(validation_loss))


@torch.no_grad()
def infer(network: nn.Module, windows: Windows) -> Floats:
    network.eval()
    device = next(network.parameters()).device
    outputs = [
        network(torch.from_numpy(windows.gather(rows)).to(device))
        for rows in windows.chunks(INFERENCE_BARS // windows.length)
    ]
    return torch.cat(outputs).cpu().numpy().astype(np.float64)


class _Learner:
    """Trains a copy of the network, and keeps the original at a moving average of its weights.

    Adam is called as a function, because torch's optimiser classes import its compiler, which
    takes longer than a whole fit.
    """

    def __init__(self, network: nn.Module, plan: Training) -> None:
        self.plan = plan
        self.network = deepcopy(network).to(plan.device).train()
        self.weights: list[Tensor] = list(self.network.parameters())
        self.averages = list(network.parameters())
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.counts = [weight.new_zeros(()) for weight in self.weights]

    def learn(self, batches: Iterator[tuple[Tensor, Tensor]]) -> float:
        """Take a step on each batch, and give their mean loss."""
        losses = []
        for windows, targets in batches:
            loss = nn.functional.mse_loss(self.network(windows), targets)
            self._step(list(torch.autograd.grad(loss, self.weights)))
            losses.append(loss.detach())
        return float(torch.stack(losses).mean())

    @torch.no_grad()
    def _step(self, gradients: list[Tensor]) -> None:
        adam(
            self.weights,
            # The fused kernel walks memory in order, whatever the strides.
            [gradient.contiguous() for gradient in gradients],
            self.means,
            self.squares,
            [],
            self.counts,
            fused=True,
            decoupled_weight_decay=True,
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


def _shuffled_batches(samples: Samples, plan: Training) -> Iterator[tuple[Tensor, Tensor]]:
    """Pass after pass without end, each cut into batches that differ in size by one at most."""
    count = math.ceil(len(samples) / plan.batch_size)
    while True:
        for rows in np.array_split(torch.randperm(len(samples)).numpy(), count):
            windows, targets = samples.gather(rows), samples.targets[rows]
            yield (
                torch.from_numpy(windows).to(plan.device),
                torch.from_numpy(targets).to(plan.device),
            )


def _loss(network: nn.Module, samples: Samples) -> float:
    return float(np.mean((infer(network, samples) - samples.targets) ** 2))


def _checked(loss: float, epoch: int, plan: Training) -> float:
    if not loss < DIVERGED_LOSS:
        raise RunError(
            f"Training diverged: the loss was {loss:.3g} in epoch {epoch + 1}. "
            f"Lower learning_rate from {plan.learning_rate:g}."
        )
    return loss
