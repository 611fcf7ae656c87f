"""The convolutions of STGP-Net (Nguyen et al., 2026), which go in front of a `Recurrent`."""

import torch
from torch import Tensor, nn

BLOCKS = 3


class ConvolutionBlocks(nn.Module):
    """Three blocks of convolution, max pooling and ReLU, each of which about halves the window.

    They are 2-D layers of height one, because only those have channels-last kernels, which are
    nearly twice as fast on a CPU.
    """

    def __init__(self, *, inputs: int, filters: int, kernel: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(filters if block else inputs, filters, (1, kernel), padding=(0, kernel // 2))
            for block in range(BLOCKS)
        )
        self.pool = nn.MaxPool2d((1, 2), padding=(0, 1))

    def forward(self, windows: Tensor) -> Tensor:
        # Newest bar first: the padded pooling then gives it a cell of its own at any window length,
        # so the bar that matters most is never blurred with the one before.
        maps = windows.flip(1).mT.unsqueeze(2)
        for convolution in self.convolutions:
            maps = self.pool(convolution(maps).contiguous(memory_format=torch.channels_last)).relu()
        return maps.squeeze(2).mT.flip(1)
