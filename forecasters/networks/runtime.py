"""Runs torch repeatably, and leaves its global state as it was found."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from foretest.core.errors import ConfigError


@contextmanager
def repeatable(seed: int, device_name: str) -> Iterator[None]:
    """One thread, because the order of a parallel sum changes its last bits, and a seed."""
    device = _available(device_name)
    accelerators = [] if device.type == "cpu" else [device.index or 0]
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(accelerators, device_type=device.type), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            for index in accelerators:
                state = torch.Generator(device).manual_seed(seed).get_state()
                torch.get_device_module(device).set_rng_state(state, index)
            yield
    finally:
        torch.set_num_threads(threads)


def _available(name: str) -> torch.device:
    device = torch.device(name)
    count = torch.get_device_module(device).device_count()
    if (device.index or 0) >= count:
        raise ConfigError(
            f'device is "{name}", but torch finds {count} {device.type} devices here. '
            "Set it to cpu, or install a build of torch for your GPU."
        )
    return device
