"""`Model` is all that training and evaluation know of a network."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hubwarp.config.settings import Settings
from hubwarp.graph.block import Block
from hubwarp.graph.edge_list import WholeBlock
from hubwarp.models.counts import Counts
from hubwarp.ops.quantizer import Quantizer
from hubwarp.ops.scattered import Matrix, as_dense, first_rows
from hubwarp.store.sparse_table import SparseTable

# A sparse entry that is being gathered has a place, a row, an address and two copies. Each of the
# five is as large as the entry.
_GATHERED_COPIES = 5
_EMBEDDING_DEVIATION = 0.1


class Needs(NamedTuple):
    """What a model reads of a batch, and what it holds in memory. The defaults are always safe."""

    transposed_hops: int
    """How many blocks, counted from the last, gradients cross if the features are dense."""
    keys: int = 0
    """The number of random streams that a step draws from."""
    in_weight: bool = True
    """Whether blocks must have their sources' weighted in-degrees in the whole graph."""
    dense_features: bool = True
    """Whether sparse features are made dense before they are multiplied."""
    edge_rows: bool = True
    """Whether a layer may hold a row for each edge, as PyG's do."""


class Model(nn.Module):
    """A network as `encode`, a `layer` for each block, and `head`.

    A training step runs the three in a row. Evaluation runs the same methods a layer at a time,
    over all nodes, and without `keys`, which select a step's random streams.
    """

    widths: list[int]
    """The width of a node's input, and then the width of each layer's output."""
    needs: Needs
    jumps = False
    """Whether the head reads every layer's output, and not only the last."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._bf16 = settings.train.precision == "bf16"
        self.exact_fanouts = [-1 if fanout else 0 for fanout in reversed(settings.fanouts)]
        """For each layer, -1 if it reads its targets' neighbours, and 0 if it does not."""
        self.node_vectors: nn.Parameter | None = None
        """The table of `model.embedding`. Gradients go to the rows that a batch takes from it."""
        self.decoder: nn.Module | None = None
        """The decoder of links or edges, held here so that it is trained and saved."""
        self.counts: Counts | None = None
        """The parameters of `model.counts`."""
        self.quantizer: Quantizer | None = None
        """Rounds the features of a whole graph's `edge_index` as `train.storage: int8` does."""

    def add_vectors(self, nodes: int, width: int) -> None:
        table = torch.empty(nodes, width).normal_(std=_EMBEDDING_DEVIATION)
        self.node_vectors = nn.Parameter(table, requires_grad=False)

    @torch.no_grad()
    def restrict_vectors(self, seen: np.ndarray, seed: int) -> None:
        """Draws the embeddings of the nodes that training can see, and sets all others to zero.

        A node that first appears later then changes no draw, and adds no noise to a prediction.
        """
        if self.node_vectors is not None:
            drawn = self.node_vectors.new_empty(len(seen), self.node_vectors.shape[1])
            drawn.normal_(std=_EMBEDDING_DEVIATION, generator=torch.Generator().manual_seed(seed))
            self.node_vectors.zero_()[seen] = drawn

    def vectors_of(self, nodes: Tensor) -> Tensor | None:
        return None if self.node_vectors is None else self.node_vectors.index_select(0, nodes)

    def add_counts(self) -> None:
        self.counts = Counts(self.widths[1:])

    def with_counts(self, index: int, output: Tensor, block: Block) -> Tensor:
        """Adds the term of `model.counts`, if there is one, to the output of layer `index`."""
        return output if self.counts is None else self.counts(index, output, block)

    @property
    def num_layers(self) -> int:
        return len(self.exact_fanouts)

    @property
    def working_widths(self) -> list[int]:
        """Returns, for each layer, the width of a plain layer that needs as much memory."""
        return self.widths[1:]

    def input_bytes(self, features: np.ndarray | SparseTable) -> int:
        """Returns the bytes that a node's features and embedding take while they are read."""
        vector = 0 if self.node_vectors is None else 8 * self.node_vectors.shape[1]
        if isinstance(features, SparseTable) and not self.needs.dense_features:
            return _GATHERED_COPIES * features.row_bytes + vector
        return 4 * features.shape[1] + vector

    def encode(self, rows: Matrix, keys: Tensor | None = None) -> Matrix:
        """Turns the input nodes' features into what the first layer reads."""
        return rows

    def first_input(
        self, rows: Matrix, vectors: Tensor | None, keys: Tensor | None = None
    ) -> Matrix:
        """Returns the encoded features, beside the nodes' learnt embeddings if they have any."""
        x = self.encode(rows, keys)
        if vectors is None:
            return x
        x = as_dense(x)
        return torch.cat([x, vectors.to(x.dtype)], dim=1)

    def layer(self, index: int, x: Matrix, block: Block, keys: Tensor | None = None) -> Matrix:
        """Returns a row for each of the block's targets. `x` has a row for each source."""
        raise NotImplementedError

    def head(self, outputs: Sequence[Tensor]) -> Tensor:
        """Returns the task's float32 input, from some nodes' rows of the last layers' outputs."""
        return outputs[-1].float()

    def embed(self, outputs: Sequence[Tensor]) -> Tensor:
        """Returns some nodes' last hidden values.

        `outputs` holds the nodes' rows of at least two layers, if the model has two.
        """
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
        """Runs on a block for each layer, or in plain torch on a whole graph's `edge_index`."""
        if isinstance(blocks, Tensor):
            graph: Any = WholeBlock(blocks, rows.shape[0], edge_weight)
            blocks = [graph] * self.num_layers
            vectors = self.node_vectors
            rows = self.quantizer(rows) if self.quantizer else rows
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
        """Returns the layers' outputs that `head` reads, for the last block's targets.

        With `embed`, the list also holds the outputs that the method `embed` reads.
        """
        x = self.first_input(rows, vectors, keys)
        outputs = []
        count = blocks[-1].num_targets
        for index, block in enumerate(blocks):
            x = self.layer(index, x, block, keys)
            if index >= self.first_layer_read(embed=embed):
                outputs.append(as_dense(first_rows(x, count)))
        return outputs

    def first_layer_read(self, *, embed: bool) -> int:
        if self.jumps:
            return 0
        return self.num_layers - 2 if embed else self.num_layers - 1

    def seed_step(self, seed: int) -> None:
        """Seeds the coming step, for a model that draws by other means than `keys`."""

    def why_eager(self, rehearse: Callable[[], None]) -> str | None:
        """Returns why the step cannot be captured, or None if it can.

        `rehearse` runs one step on padded blocks.
        """
        return None

    def blamed(self) -> AbstractContextManager[None]:
        """Returns a context in which a failure is reported as the fault of the model's author."""
        return nullcontext()

    def autocast(self, x: Matrix) -> AbstractContextManager[object]:
        # An exported program that holds an autocast region cannot be loaded.
        if torch.compiler.is_exporting():
            return nullcontext()
        return torch.autocast(x.device.type, torch.bfloat16, self._bf16, cache_enabled=False)
