"""Runs torch repeatably, and leaves its global state as it was found."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from foretest.core.errors import ConfigError
from foretest.core.turns import private
from foretest.forecasters.networks import cuda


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
