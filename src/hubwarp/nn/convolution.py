"""What the convolutions have in common."""

from typing import NamedTuple, TypeGuard

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from hubwarp.graph.block import Block
from hubwarp.graph.graph import Graph
from hubwarp.ops.scattered import Matrix, Scattered, first_rows
from hubwarp.ops.sparse_rows import SparseRows

# About how many multiplications of a matrix product take as long as reading a neighbour's value.
_PRODUCTS_A_READ = {"cpu": 16, "cuda": 128}


class Output(NamedTuple):
    """A convolution's result as `x @ weight.T + bias`, so that the caller can fuse the bias."""

    x: Tensor
    weight: Tensor | None = None
    bias: Tensor | None = None

    def unbiased(self) -> Tensor:
        return self.x if self.weight is None else linear(self.x, self.weight)

    def whole(self) -> Tensor:
        if self.weight is not None:
            return linear(self.x, self.weight, self.bias)
        return self.x if self.bias is None else self.x + self.bias


class Convolution(nn.Module):
    """A layer whose `forward`, for one tensor of features, is its `convolve` made whole."""

    sums_first = True
    """Whether, on a padded block, the neighbours are reduced before any parameter is applied.

    Sparse rows are always multiplied first."""

    def convolve(self, x: Matrix, graph: Graph, key: Tensor | None = None) -> Output:
        """`x` is checked, and has a row for each source; the targets are the first of them.

        `key`, int64 [1], takes the place of torch's generator for what the layer draws.
        """
        raise NotImplementedError

    def with_residual(
        self, x: Matrix, graph: Graph, weight: Tensor, key: Tensor | None = None
    ) -> Output:
        """The same, plus the targets' own rows times `weight`."""
        if isinstance(x, SparseRows):
            output, mapped = self.convolve(x, graph, key), x.times(weight)
            return Output(output.unbiased() + mapped[: graph.num_targets], bias=output.bias)
        own = first_rows(x, graph.num_targets)
        output = self.convolve(x, graph, key)
        return Output(torch.addmm(output.unbiased(), own, weight.T), bias=output.bias)


def takes_block_sum(graph: Graph, x: Tensor | Scattered) -> TypeGuard[Block]:
    """That kernel is no registered op, and reads float16 only where it is scattered."""
    readable = isinstance(x, Scattered) or x.dtype != torch.float16
    return isinstance(graph, Block) and readable and not torch.compiler.is_compiling()


def multiplies_first(graph: Graph, x: Tensor | Scattered, width_out: int) -> bool:
    """A sum commutes with a linear map. Mapping first narrows the rows, but maps all sources."""
    width = x.shape[1]
    if not isinstance(graph, Block):
        return width_out < width
    if graph.padded:  # Its transpose is built only if `sums_first` says that it is needed.
        return False
    spared_reads = graph.num_edges * (width - width_out)
    if isinstance(x, Scattered):  # They would be collected: read and written.
        spared_reads -= 2 * graph.num_sources * width
    more_products = (graph.num_sources - graph.num_targets) * width * width_out
    return more_products < _PRODUCTS_A_READ[graph.device.type] * spared_reads
