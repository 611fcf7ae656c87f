"""A Transformer encoder, and the attention that it shares with the Transformer-BiLSTM."""

import torch
from torch import Tensor, nn


class Embedding(nn.Module):
    """Widens each bar and adds a learned position: LayerNorm would erase a lone input."""

    def __init__(self, *, inputs: int, window: int, width: int) -> None:
        super().__init__()
        self.projection = nn.Linear(inputs, width)
        self.positions = nn.Parameter(0.1 * torch.randn(window, width))

    def forward(self, windows: Tensor) -> Tensor:
        tokens: Tensor = self.projection(windows) + self.positions
        return tokens


class SelfAttention(nn.Module):
    """LayerNorm, attention, dropout, add."""

    def __init__(self, *, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor, *, newest_only: bool = False) -> Tensor:
        normed = self.norm(tokens)
        asking = slice(-1 if newest_only else 0, None)
        attended, _ = self.attention(normed[:, asking], normed, normed, need_weights=False)
        updated: Tensor = tokens[:, asking] + self.dropout(attended)
        return updated


class EncoderBlock(nn.Module):
    def __init__(self, *, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention = SelfAttention(width=width, heads=heads, dropout=dropout)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, width),
            nn.Dropout(dropout),
        )

    def forward(self, tokens: Tensor, *, newest_only: bool) -> Tensor:
        tokens = self.attention(tokens, newest_only=newest_only)
        updated: Tensor = tokens + self.feed_forward(tokens)
        return updated


class Encoder(nn.Module):
    """The forecast is read from the newest bar's token, so the last block computes no other."""

    def __init__(
        self,
        *,
        inputs: int,
        steps: int,
        window: int,
        width: int,
        heads: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.embedding = Embedding(inputs=inputs, window=window, width=width)
        self.blocks = nn.ModuleList(
            EncoderBlock(width=width, heads=heads, dropout=dropout) for _ in range(layers)
        )
        self.output = nn.Linear(width, steps)

    def forward(self, windows: Tensor) -> Tensor:
        tokens = self.embedding(windows)
        for block in self.blocks:
            tokens = block(tokens, newest_only=block is self.blocks[-1])
        forecast: Tensor = self.output(tokens[:, -1])
        return forecast
