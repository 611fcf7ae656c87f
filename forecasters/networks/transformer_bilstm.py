"""The hybrid of Vuong et al., 2026: a Transformer block whose feed-forward layer is a BiLSTM."""

import torch
from torch import Tensor, nn

from foretest.forecasters.networks.transformer import Embedding, SelfAttention


class Hybrid(nn.Module):
    """The paper's layers, behind an embedding without which its LayerNorms would erase the data."""

    recency: Tensor

    def __init__(
        self,
        *,
        inputs: int,
        steps: int,
        window: int,
        width: int,
        heads: int,
        units: int,
        dense_units: int,
        dropout: float,
        dense_dropout: float,
        reads_levels: bool,
    ) -> None:
        super().__init__()
        self.reads_levels = reads_levels
        self.embedding = Embedding(inputs=inputs, window=window, width=width)
        self.attention = SelfAttention(width=width, heads=heads, dropout=dropout)
        self.norm = nn.LayerNorm(width)
        self.convolution = nn.Linear(width, units)  # a Conv1D whose kernel is one bar
        self.bilstm = nn.LSTM(units, units, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(dropout)
        # The dense layer sees every bar alike and would fit the noise of each. Weighting a bar by
        # one over its age has it learn recent bars first; it can express the same functions.
        self.register_buffer("recency", 1 / torch.arange(window, 0, -1))
        self.dense = nn.Sequential(
            nn.Linear(window, dense_units), nn.ReLU(), nn.Dropout(dense_dropout)
        )
        self.output = nn.Linear(dense_units, steps)

    def forward(self, windows: Tensor) -> Tensor:
        tokens = self.attention(self.embedding(windows))
        states, _ = self.bilstm(self.convolution(self.norm(tokens)).relu())
        # The paper adds, then averages over channels. This order is the same sum at any width.
        per_bar = self.dropout(states).mean(dim=2) + tokens.mean(dim=2)
        if self.reads_levels:
            # The paper's residual path carries the input itself, which the embedding's channels
            # average away. Levels need it: every other path saturates outside the training range.
            per_bar = per_bar + windows.mean(dim=2)
        forecast: Tensor = self.output(self.dense(self.recency * per_bar))
        return forecast
