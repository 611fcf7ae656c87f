"""A network's batches, and the steps that learn from them."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import cached_property, partial
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from foretest.core.arrays import Rows
from foretest.core.errors import RunError
from foretest.forecasters.networks import cuda
from foretest.forecasters.networks.base import TrainingSettings
from foretest.forecasters.networks.cuda import Captured, CaptureError
from foretest.forecasters.supervised.samples import CHUNK_VALUES, Samples, Windows

INFERENCE_BARS = 2**13
"""Bars in a batch of windows that is only predicted: few enough to stay in the CPU's cache."""
MOST_DRAWN_AHEAD = 256

Batch = tuple[Tensor, Tensor]
"""Windows, and their targets."""

STEPS_A_TURN = 64
"""A fit that has queued this many steps on a GPU lets the others queue theirs."""
NOT_CAPTURED = (
    "The network could not be captured as a CUDA graph, because {}. It was trained without one, "
    "which is several times slower."
)


class Inputs:
    """Every bar's features. A window is only gathered when it is asked for."""

    def __init__(self, windows: Windows, device: str | torch.device) -> None:
        self.features = torch.as_tensor(windows.features, device=device)
        self.device, self.is_cuda = self.features.device, self.features.is_cuda
        self.inference_batch = INFERENCE_BARS // windows.length
        self.windows_at_once = CHUNK_VALUES // (windows.length * windows.channels)
        self._lags = torch.arange(1 - windows.length, 1, device=device)

    def gather(self, ends: Tensor) -> Tensor:
        bars = (ends.unsqueeze(-1) + self._lags).clamp_(min=0)
        return self.features.index_select(0, bars.ravel()).view(*bars.shape, -1)


class InferenceBatches:
    """The windows that end at `ends`, in order. `full` fills the last batch with the last one."""

    def __init__(self, inputs: Inputs, ends: Rows, *, full: bool) -> None:
        self.count = len(ends)
        spare = -self.count % inputs.inference_batch if full else 0
        padded = ends.take(np.arange(self.count + spare), mode="clip")
        self._inputs, self._ends = inputs, torch.as_tensor(padded, device=inputs.device)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._kept) if self.count <= self._inputs.windows_at_once else self._gathered()

    @cached_property
    def _kept(self) -> list[Tensor]:
        return list(self._gathered())

    def _gathered(self) -> Iterator[Tensor]:
        return map(self._inputs.gather, torch.split(self._ends, self._inputs.inference_batch))


class TrainingBatches:
    """Pass after pass without end, each in a new order."""

    def __init__(self, inputs: Inputs, samples: Samples, size: int) -> None:
        self._inputs = inputs
        self._ends = torch.as_tensor(samples.ends, device=inputs.device)
        self._targets = torch.as_tensor(samples.targets, device=inputs.device)
        self._size = min(size, len(samples))
        self.shape = self._size, samples.length, samples.channels
        self.in_a_pass = math.ceil(len(samples) / self._size)

    def __iter__(self) -> Iterator[Batch]:
        return self._full_batches() if self._inputs.is_cuda else self._even_batches()

    def example(self) -> Batch:
        return self._gather(slice(self._size))

    def _even_batches(self) -> Iterator[Batch]:
        """Their sizes differ by one at most."""
        while True:
            order = torch.randperm(len(self._ends), device=self._inputs.device)
            yield from map(self._gather, order.tensor_split(self.in_a_pass))

    def _full_batches(self) -> Iterator[Batch]:
        """A CUDA graph takes one size, so a pass fills its last batch from its own beginning.
        Many are drawn and gathered at once, as each call costs more than its work."""
        count, device = len(self._ends), self._inputs.device
        at_once = min(max(self._inputs.windows_at_once // self._size, 1), MOST_DRAWN_AHEAD)
        passes, spare = max(at_once // self.in_a_pass, 1), -count % self._size
        while True:
            orders = torch.rand(passes, count, device=device, dtype=torch.float64).argsort()
            batches = torch.cat([orders, orders[:, :spare]], dim=1).view(-1, self._size)
            for rows in torch.split(batches, at_once):
                yield from zip(*self._gather(rows), strict=True)

    def _gather(self, rows: Tensor | slice) -> Batch:
        return self._inputs.gather(self._ends[rows]), self._targets[rows]


class Learner:
    """Trains one copy of a network, and keeps another at the moving average of its weights."""

    def __init__(self, network: nn.Module, settings: TrainingSettings) -> None:
        self.trained = deepcopy(network).to(settings.device).train()
        self.averaged = deepcopy(network).to(settings.device).eval()
        self._adam = _Adam(self.trained, self.averaged, settings)
        self.step: Callable[[Tensor, Tensor], None] = self._adam.step
        self.forward: Callable[[Tensor], Tensor] = partial(forward, self.averaged)
        self.notes: tuple[str, ...] = ()
        self._steps = count(1)

    def learn(self, batches: Iterator[Batch]) -> None:
        for windows, targets in batches:
            self.step(windows, targets)
            if next(self._steps) % STEPS_A_TURN == 0:
                cuda.wait_for(windows)
        for kept, latest in zip(self.averaged.buffers(), self.trained.buffers(), strict=True):
            kept.copy_(latest)  # such as the running statistics of a BatchNorm

    def take_total_loss(self) -> float:
        """Of the steps since it was last taken."""
        total = float(cuda.fetched(self._adam.total_loss))
        self._adam.total_loss.zero_()
        return total

    def capture(self, windows: Tensor, targets: Tensor, inference_batch: int) -> None:
        """From now on, take only batches of these shapes. It spoils the weights: `restart`."""
        self.step = Captured(self.step, self.trained, windows, targets)
        predicted = windows[:1].repeat(inference_batch, 1, 1)
        captured = Captured(self.forward, self.averaged, predicted)
        self.forward = lambda windows: captured(windows).clone()

    def restart(self, network: nn.Module) -> None:
        """Begin again from that network's weights, in the memory that the graphs have recorded."""
        assign(self.trained, state_of(network))
        assign(self.averaged, state_of(self.trained))
        self._adam.reset()


@contextmanager
def learner_for(
    network: nn.Module,
    settings: TrainingSettings,
    batches: TrainingBatches,
    inference_batch: int,
    recipe: Hashable,
) -> Iterator[Learner]:
    """On CUDA it is captured. That takes longer than a small fit, so fits of one `recipe`, which
    differ only in their weights and data, hand their learner on. None is a recipe like no other."""
    if not settings.device.startswith("cuda"):
        yield Learner(network, settings)
        return
    lane, key = cuda.current_lane(), (recipe, batches.shape)
    learner = lane.kept.pop(key, None)
    lane.kept.clear()
    learner = learner or _captured_if_possible(
        network, settings, batches.example(), inference_batch
    )
    learner.restart(network)
    lane.generator.manual_seed(lane.generator.initial_seed())  # as if nothing had been captured
    yield learner
    if recipe is not None:
        lane.kept[key] = learner


def _captured_if_possible(
    network: nn.Module, settings: TrainingSettings, example: Batch, inference_batch: int
) -> Learner:
    learner = Learner(network, settings)
    try:
        learner.capture(*example, inference_batch)
    except CaptureError as cause:
        learner = Learner(network, settings)
        learner.notes = (NOT_CAPTURED.format(cause),)
    return learner


def forward(network: nn.Module, windows: Tensor) -> Tensor:
    with torch.no_grad():
        outputs: Tensor = network(windows)
    return outputs


def state_of(network: nn.Module) -> list[Tensor]:
    return [weight.detach() for weight in (*network.parameters(), *network.buffers())]


def assign(network: nn.Module, state: list[Tensor]) -> None:
    torch._foreach_copy_(state_of(network), state)


class _Adam:
    """Called as a function, because torch's optimiser classes import its compiler, which takes
    longer than a whole fit."""

    def __init__(self, network: nn.Module, averaged: nn.Module, settings: TrainingSettings) -> None:
        self.network, self.settings = network, settings
        self.weights, self.averages = _trainable(network), _trainable(averaged)
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.counts = [weight.new_zeros(()) for weight in self.weights]
        self.total_loss = torch.zeros((), device=settings.device)
        self.has_recurrent_dropout = any(
            isinstance(layer, nn.RNNBase) and layer.dropout for layer in network.modules()
        )

    def reset(self) -> None:
        torch._foreach_zero_([*self.means, *self.squares, *self.counts, self.total_loss])

    def step(self, windows: Tensor, targets: Tensor) -> None:
        with cuda.without_cudnn() if self.has_recurrent_dropout else nullcontext():
            outputs = self.network(windows)
        loss = self.settings._loss(_shaped_like(targets, outputs), targets)
        gradients = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        with torch.no_grad():
            adamw(
                self.weights,
                # The fused kernel walks memory in order, whatever the strides.
                [gradient.contiguous() for gradient in gradients],
                self.means,
                self.squares,
                [],
                self.counts,
                fused=True,
                capturable=loss.is_cuda,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.settings.learning_rate,
                weight_decay=self.settings.weight_decay,
                eps=1e-8,
                maximize=False,
            )
            torch._foreach_lerp_(self.averages, self.weights, 1 - self.settings.averaging)
            self.total_loss += loss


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
