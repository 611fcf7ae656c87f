"""The one training loop: Adam on the settings' loss, weight averaging and early stopping."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from foretest.core.arrays import Floats
from foretest.core.errors import ConfigError, RunError
from foretest.core.process import private
from foretest.forecasters.base import FitLog
from foretest.forecasters.networks import cuda
from foretest.forecasters.networks.base import TrainingSettings
from foretest.forecasters.networks.learner import (
    InferenceBatches,
    Inputs,
    Learner,
    TrainingBatches,
    assign,
    forward,
    learner_for,
    state_of,
)
from foretest.forecasters.supervised.samples import Samples, Windows

DIVERGED_LOSS = 1e6
"""Labels are of order one, so a loss this large is as lost as an infinite one."""


def train(
    network: nn.Module,
    samples: Samples,
    validation: Samples,
    settings: TrainingSettings,
    recipe: Hashable = None,
) -> tuple[FitLog, Floats]:
    """Leave in `network` the weights to forecast with, and give their outputs on `validation`.

    Both sets of samples share their features. Networks with the same `recipe` must have the same
    layers and the same settings.
    """
    inputs = Inputs(samples, settings.device)
    batch_size = settings.batch_size_for(len(samples), samples.length)
    batches = TrainingBatches(inputs, samples, batch_size)
    with learner_for(network, settings, batches, inputs.inference_batch, recipe) as learner:
        log, outputs = _run_epochs(learner, batches, _Trial(inputs, validation, settings), settings)
        # A training loss precedes its step, so nothing above has seen what the last step did.
        _, last_loss = _Trial(inputs, samples[-batch_size:], settings).of(learner)
        _checked(last_loss, len(log.train_loss) - 1, settings)
        assign(network, state_of(learner.averaged))
    return log, outputs


def infer(network: nn.Module, windows: Windows) -> Floats:
    """In full batches: a batch's size changes the last bits of its outputs, and later bars must
    change none."""
    inputs = Inputs(windows, next(network.parameters()).device)
    batches = InferenceBatches(inputs, windows.ends, full=True)
    return _outputs(partial(forward, network.eval()), batches)


class _Trial:
    """Samples on which the averaged network is tried."""

    def __init__(self, inputs: Inputs, samples: Samples, settings: TrainingSettings) -> None:
        self.batches = InferenceBatches(inputs, samples.ends, full=inputs.is_cuda)
        self.targets, self._loss = samples.targets, settings._loss

    def of(self, learner: Learner) -> tuple[Floats, float]:
        """Its outputs, and their loss."""
        outputs = _outputs(learner.forward, self.batches)
        return outputs, float(
            self._loss(torch.tensor(outputs), torch.tensor(self.targets).double())
        )


def _run_epochs(
    learner: Learner, batches: TrainingBatches, validation: _Trial, settings: TrainingSettings
) -> tuple[FitLog, Floats]:
    steps, drawn = settings.steps_per_epoch or batches.in_a_pass, iter(batches)
    train_loss: list[float] = []
    validation_loss: list[float] = []
    outputs = np.empty((0, validation.targets.shape[1]))
    best_epoch, best = 0, None
    for epoch in range(settings.epochs):
        learner.learn(islice(drawn, steps))
        # Queued behind the steps before their loss is read, so that one wait serves both.
        tried = validation.of(learner) if validation.batches.count else None
        train_loss.append(_checked(learner.take_total_loss() / steps, epoch, settings))
        if not tried:
            continue
        outputs, loss = tried
        validation_loss.append(_checked(loss, epoch, settings))
        if settings.early_stopping and loss == min(validation_loss):
            best_epoch, best = epoch, ([w.clone() for w in state_of(learner.averaged)], outputs)
        elif settings.early_stopping and epoch - best_epoch >= settings.patience:
            break
    if best:
        weights, outputs = best
        assign(learner.averaged, weights)
    return FitLog(tuple(train_loss), tuple(validation_loss), notes=learner.notes), outputs


def _outputs(network: Callable[[Tensor], Tensor], batches: InferenceBatches) -> Floats:
    outputs = cuda.fetched(torch.cat([network(windows) for windows in batches]))
    return outputs.numpy()[: batches.count].astype(np.float64)


def _checked(loss: float, epoch: int, settings: TrainingSettings) -> float:
    if not loss < DIVERGED_LOSS:
        raise RunError(
            f"Training diverged: the loss was {loss:.3g} in epoch {epoch + 1}. "
            f"Lower learning_rate from {settings.learning_rate:g}."
        )
    return loss


@contextmanager
def repeatable(seed: int, device_name: str, threads: int = 1) -> Iterator[None]:
    """A seed, and a fixed number of threads: the order of a parallel sum changes its last bits."""
    device = _available(device_name)
    with ExitStack() as stack:
        stack.enter_context(private(torch.get_num_threads, torch.set_num_threads))
        torch.set_num_threads(threads)
        stack.enter_context(private(torch.get_rng_state, torch.set_rng_state))
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            stack.enter_context(cuda.running_on(device, seed))
        elif device.type == "mps":
            stack.enter_context(private(torch.mps.get_rng_state, torch.mps.set_rng_state))
            torch.mps.manual_seed(seed)
        with torch.enable_grad():
            yield


def _available(name: str) -> torch.device:
    device = torch.device(name)
    count = torch.get_device_module(device).device_count()
    if (device.index or 0) >= count:
        raise ConfigError(
            f'device is "{name}", but torch finds {count} {device.type} devices here. '
            "Set it to cpu, or install a build of torch for your GPU."
        )
    return device
