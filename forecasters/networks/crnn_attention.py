"""A convolution, a BiLSTM, and attention over time."""

import torch
from torch import Tensor, nn


class ConvolutionalAttention(nn.Module):
    """The newest bar's state chooses which states to read, and joins them in a dense output."""

    def __init__(
        self, *, inputs: int, steps: int, filters: int, kernel: int, units: int, dropout: float
    ) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(inputs, filters, kernel, padding=kernel // 2)
        self.bilstm = nn.LSTM(filters, units, batch_first=True, bidirectional=True)
        self.query = nn.Linear(2 * units, 2 * units)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(4 * units, steps)

    def forward(self, windows: Tensor) -> Tensor:
        states, _ = self.bilstm(self.convolution(windows.mT).relu().mT)
        newest = states[:, -1]
        attention = (states * self.query(newest).unsqueeze(1)).sum(dim=2).softmax(dim=1)
        context = (attention.unsqueeze(2) * states).sum(dim=1)
        forecast: Tensor = self.output(self.dropout(torch.cat([context, newest], dim=1)))
        return forecast
