"""What training and evaluation know of a model."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hubwarp.graph.block import Block
from hubwarp.graph.edge_list import WholeBlock
from hubwarp.models.counts import Counts
from hubwarp.ops.scattered import Matrix, as_dense, first_rows
from hubwarp.store.sparse_table import SparseTable

# While a sparse entry is gathered it has a place, a row, an address and two copies, each its size.
_GATHERED_COPIES = 5
_EMBEDDING_DEVIATION = 0.1


class Model(nn.Module):
    """A network as `encode`, a `layer` for each block, and `head`.

    A training step runs them in a row. Evaluation runs the same methods a layer at a time, over
    all nodes, and without `keys`, which are a step's random streams.
    """

    widths: list[int]
    """Of a node's input, and of each layer's output."""
    num_keys = 0
    jumps = False
    """Whether the head reads every layer's output, and not only the last."""
    reads_neighbours = True
    preaggregated = False
    """Whether the first layer reads no neighbours, but their sums among its targets' features."""
    stores_messages = False
    """Whether a layer may hold a row for each edge, as PyG's do."""
    reads_in_weight = True
    """Whether its blocks need their sources' weighted in-degrees in the whole graph."""
    reads_sparse = False
    """Whether it multiplies sparse features as they are, or makes a batch's rows dense."""
    transposed_hops: int
    """The blocks, from the last on, that gradients cross, if the features are dense."""

    def __init__(self, *, bf16: bool) -> None:
        super().__init__()
        self._bf16 = bf16
        self.node_vectors: nn.Parameter | None = None
        """The table of `model.embedding`. Gradients go to the rows that a batch takes from it."""
        self.decoder: nn.Module | None = None
        """The link decoder, held here so that it is trained and saved."""
        self.counts: Counts | None = None
        """The parameters of `model.counts`."""

    def add_vectors(self, nodes: int, width: int) -> None:
        table = torch.empty(nodes, width).normal_(std=_EMBEDDING_DEVIATION)
        self.node_vectors = nn.Parameter(table, requires_grad=False)

    def vectors_of(self, nodes: Tensor) -> Tensor | None:
        return None if self.node_vectors is None else self.node_vectors.index_select(0, nodes)

    def add_counts(self) -> None:
        self.counts = Counts(self.widths[1:])

    def with_counts(self, index: int, output: Tensor, block: Block) -> Tensor:
        """Adds the term of `model.counts`, if there is one, to the output of layer `index`."""
        return output if self.counts is None else self.counts(index, output, block)

    @property
    def num_layers(self) -> int:
        return len(self.widths) - 1

    @property
    def working_widths(self) -> list[int]:
        """Of each layer: the width of a plain one that would take as much memory while it runs."""
        return self.widths[1:]

    def input_bytes(self, features: np.ndarray | SparseTable) -> int:
        """What a node's features and vector take while it reads them."""
        vector = 0 if self.node_vectors is None else 8 * self.node_vectors.shape[1]
        if self.reads_sparse and isinstance(features, SparseTable):
            return _GATHERED_COPIES * features.row_bytes + vector
        return 4 * features.shape[1] + vector

    def encode(self, rows: Matrix, keys: Tensor | None = None) -> Matrix:
        """What the first layer reads of the input nodes' features."""
        return rows

    def first_input(
        self, rows: Matrix, vectors: Tensor | None, keys: Tensor | None = None
    ) -> Matrix:
        """That, beside the nodes' learnt embeddings if they have any."""
        x = self.encode(rows, keys)
        if vectors is None:
            return x
        return torch.cat([x := as_dense(x), vectors.to(x.dtype)], dim=1)

    def layer(self, index: int, x: Matrix, block: Block, keys: Tensor | None = None) -> Matrix:
        """A row for each of the block's targets, from one for each source."""
        raise NotImplementedError

    def head(self, outputs: Sequence[Tensor]) -> Tensor:
        """What the task reads, in float32, from some nodes' rows of the last layers' outputs."""
        return outputs[-1].float()

    def embed(self, outputs: Sequence[Tensor]) -> Tensor:
        """Those nodes' last hidden values. It is given at least two layers, if there are two."""
        return outputs[-2]

    def forward(
        self,
        rows: Matrix,
        blocks: Sequence[Block] | Tensor,
        keys: Tensor | None = None,
        vectors: Tensor | None = None,
        *,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        """On a block for each layer, or in plain torch on the `edge_index` of a whole graph."""
        if isinstance(blocks, Tensor):
            graph: Any = WholeBlock(blocks, rows.shape[0], edge_weight)
            blocks, vectors = [graph] * self.num_layers, self.node_vectors
        return self.head(self.last_outputs(rows, blocks, keys, vectors))

    def last_outputs(
        self,
        rows: Matrix,
        blocks: Sequence[Block],
        keys: Tensor | None = None,
        vectors: Tensor | None = None,
        *,
        embed: bool = False,
    ) -> list[Tensor]:
        """What `head` reads, and on request what `embed` does, for the last block's targets."""
        x, outputs, count = self.first_input(rows, vectors, keys), [], blocks[-1].num_targets
        for index, block in enumerate(blocks):
            x = self.layer(index, x, block, keys)
            if index >= self.first_layer_read(embed=embed):
                outputs.append(first_rows(x, count))
        return outputs

    def first_layer_read(self, *, embed: bool) -> int:
        return 0 if self.jumps else self.num_layers - 1 - embed

    def seed_step(self, seed: int) -> None:
        """Called before each step, for a model that draws by other means than `keys`."""

    def why_eager(self, rehearse: Callable[[], None]) -> str | None:
        """Why its step cannot be captured, if so. `rehearse` runs one on padded blocks."""
        return None

    def blamed(self) -> AbstractContextManager[None]:
        """Around work whose failure is the fault of the model's author."""
        return nullcontext()

    def autocast(self, x: Matrix) -> AbstractContextManager[object]:
        if torch.compiler.is_exporting():  # A program that holds the switch cannot be loaded.
            return nullcontext()
        return torch.autocast(x.device.type, torch.bfloat16, self._bf16, cache_enabled=False)
