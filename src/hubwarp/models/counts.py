"""With `model.counts`, each layer reads how many neighbours its targets have."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hubwarp.graph.block import Block

# Where the training nodes have nearly equal degrees, any other degree would look enormous.
_LEAST_DEVIATION = 0.1


class Counts(nn.Module):
    """Adds a learnt vector, times the standardized `log(1 + in-degree)`, to each layer's output.

    A mean, a maximum or attention cannot tell ten neighbours from a hundred, and a sample of them
    hides the rest. The degree is the one in the whole graph, without the links that a step hides.

    Args:
        widths: The width of each layer's output.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        # With zeros, training starts from the same model as it does without counts.
        self.weights = nn.ParameterList(torch.zeros(1, width) for width in widths)
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("deviation", torch.ones(()))

    def fit(self, degrees: np.ndarray) -> None:
        """Sets the mean and the deviation from the in-degrees of the training nodes."""
        logarithms = np.log1p(degrees)
        self.mean.fill_(logarithms.mean())
        self.deviation.fill_(max(logarithms.std(), _LEAST_DEVIATION))

    def forward(self, layer: int, output: Tensor, block: Block) -> Tensor:
        """Adds the layer's term to `output`, which has a row for each of the block's targets."""
        counts = (block.whole_degree.log1p() - self.mean) / self.deviation
        weight = self.weights[layer]
        return torch.addmm(output, counts[:, None].to(output.dtype), weight.to(output.dtype))
