"""The settings of the one trainer, which every network shares."""

import re

from pydantic import Field, field_validator

from foretest.core.settings import Settings


class Training(Settings):
    epochs: int = Field(20, ge=1, le=100_000)
    """The most epochs that a fit may take."""
    steps_per_epoch: int | None = Field(16, ge=1)
    """Batches in an epoch, which bounds the cost of a fit. null makes it one pass over the data."""
    batch_size: int = Field(128, ge=1, le=65_536)
    """Windows in a batch."""
    learning_rate: float = Field(0.007, gt=0)
    """Adam's step size."""
    weight_decay: float = Field(0.1, ge=0)
    """How fast weights decay, as a multiple of the learning rate (AdamW)."""
    averaging: float = Field(0.9, ge=0, lt=1)
    """Forecast with a moving average of the weights, which keeps this share at each step."""
    early_stopping: bool = True
    """Keep the epoch with the lowest validation loss, and stop when it no longer falls."""
    patience: int = Field(6, ge=1)
    """How many epochs early stopping waits for a lower validation loss."""
    device: str = "cpu"
    """Where torch runs: cpu, cuda, cuda:1 or mps."""

    @field_validator("device")
    @classmethod
    def _is_a_device(cls, device: str) -> str:
        if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", device):
            raise ValueError(f'"{device}" is not a device. Write cpu, cuda, cuda:1 or mps.')
        return device
