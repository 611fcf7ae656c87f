"""The LSTM and the BiLSTM. Like every network here: (batch, bars, inputs) to (batch, steps)."""

import torch
from torch import Tensor, nn


class Recurrent(nn.Module):
    """Recurrent layers, whose final state in each direction feeds a dense output."""

    def __init__(
        self,
        *,
        inputs: int,
        steps: int,
        units: int,
        layers: int,
        dropout: float,
        gated: bool = True,
        bidirectional: bool = False,
    ) -> None:
        super().__init__()
        self.directions = 2 if bidirectional else 1
        cell = nn.LSTM if gated else nn.RNN
        self.recurrent = cell(inputs, units, layers, batch_first=True, bidirectional=bidirectional)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(self.directions * units, steps)

    def forward(self, windows: Tensor) -> Tensor:
        _, final = self.recurrent(windows)
        hidden = final[0] if isinstance(final, tuple) else final  # an LSTM adds its cell state
        summary = torch.cat(hidden[-self.directions :].unbind(), dim=1)
        forecast: Tensor = self.output(self.dropout(summary))
        return forecast
