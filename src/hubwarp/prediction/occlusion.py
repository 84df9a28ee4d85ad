"""Occlusion (Zeiler and Fergus, 2014) hides one input at a time, and runs the model again.

A column is hidden by putting its mean in the place of its values, and an edge by leaving it out.
The model runs on the CPU, and reads only the examples' neighbourhoods.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp.graph.block import Block
from hubwarp.ops.sparse_rows import Pattern, SparseRows
from hubwarp.prediction.graphs import ServedStore
from hubwarp.prediction.neighbourhoods import Neighbourhood, shrinking
from hubwarp.prediction.user_columns import NO_COLUMN, UserColumns
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import CpuSampler
from hubwarp.store.events import Queries
from hubwarp.store.record import SPLITS
from hubwarp.store.sparse_table import SparseTable

Quantity = Callable[[Tensor], Tensor]
"""A function from the examples' outputs to what is explained of them, as [examples, values]."""

_CPU = torch.device("cpu")
# Reading a neighbour's value takes about as long as this many multiplications of a matrix product.
_PRODUCTS_A_READ = 16
# Whatever the widths, a layer's calls take as long as this many, and so does handling an edge.
_PRODUCTS_A_LAYER = 2 * 10**6
_PRODUCTS_AN_EDGE = 200


class Occluder:
    """Holds what all occlusions on one store share."""

    def __init__(self, served: ServedStore) -> None:
        self.store = served.store
        self.settings, self.task, self.model = served.on_the_cpu
        self.columns = UserColumns.of(served.store)
        self._samplers: dict[str, CpuSampler] = {}

    def neighbourhoods(self, queries: Queries) -> Iterator[Neighbourhood]:
        """Yields ever smaller neighbourhoods. Of a static graph's queries, only the ends count."""
        settings = self.settings
        history = SPLITS[queries.histories[0]]
        if history not in self._samplers:
            csr = self.store.history(history)
            self._samplers[history] = CpuSampler(csr, csr, threads=1, edge_ids=True)
        sampler = self._samplers[history]
        if self.store.meta.events:
            targets, past = self.task.targets_of(queries)
            return shrinking(sampler, targets, past, settings.event_fanouts, is_mirrored=True)
        fanouts = settings.evaluation_fanouts or self.model.exact_fanouts[::-1]
        is_mirrored = not self.store.meta.directed
        return shrinking(sampler, queries.ends.ravel(), None, fanouts, is_mirrored=is_mirrored)

    def cost(self, neighbourhood: Neighbourhood) -> int:
        """Estimates the time of one pass of the model, as a number of multiplications."""
        sizes = neighbourhood.draw.sizes
        first = self.model.input_bytes(self.store.features) // 4
        outputs = self.model.working_widths
        total = _PRODUCTS_A_READ * sizes.inputs * first
        for hop, width_in, width_out in zip(
            sizes.hops[::-1], [first, *outputs[:-1]], outputs, strict=True
        ):
            total += width_in * (hop.targets * width_out + _PRODUCTS_A_READ * hop.edges)
            total += _PRODUCTS_A_LAYER + _PRODUCTS_AN_EDGE * hop.edges
        return total


class _Values(NamedTuple):
    """Some inputs of a model. `means` and `columns` are broadcast to the shape of `values`."""

    values: Tensor
    means: Tensor
    columns: Tensor
    """The user's column that each value comes from."""

    def hiding(self, column: int | None) -> Tensor:
        if column is None:
            return self.values
        return torch.where(self.columns == column, self.means, self.values)


class Occlusion:
    """Runs the model for some examples, with one column or one edge hidden at a time."""

    def __init__(self, occluder: Occluder, queries: Queries, neighbourhood: Neighbourhood) -> None:
        self._occluder = occluder
        self._shape = queries.ends.shape
        self._neighbourhood = neighbourhood
        draw = neighbourhood.draw
        self._vectors = occluder.model.vectors_of(torch.from_numpy(draw.nodes))
        self._blocks = blocks_of(draw, _CPU)
        self._pattern, self._nodes = _features_of(occluder, draw.nodes)
        means = torch.from_numpy(occluder.columns.event_means)
        columns = torch.from_numpy(occluder.columns.of_events)
        events = self._blocks[0].events
        self._events = _Values(events.features.clone(), means, columns) if events else None
        own = queries.features.shape[1]
        self._own = _Values(torch.tensor(queries.features), means[:own], columns[:own])

    @cached_property
    @torch.no_grad()
    def outputs(self) -> Tensor:
        """The examples' outputs with nothing hidden."""
        return self._without_column(None)

    @torch.no_grad()
    def of_columns(self, quantity: Quantity, most: int) -> dict[str, Tensor]:
        """Returns how much the quantity falls without each of up to `most` columns, by name."""
        whole = quantity(self.outputs)
        names = self._occluder.columns.names
        return {
            names[column]: whole - quantity(self._without_column(column))
            for column in self._columns_to_try(quantity, most)
        }

    @torch.no_grad()
    def of_edge(self, quantity: Quantity, edge: int) -> Tensor:
        """Returns how much the quantity falls without the edge at this place of the graph."""
        draw = self._neighbourhood.without(edge)
        outputs = self._run(self._nodes.values, blocks_of(draw, _CPU), self._own.values)
        return quantity(self.outputs) - quantity(outputs)

    def _without_column(self, column: int | None) -> Tensor:
        if self._events is None:
            return self._run(self._nodes.hiding(column), self._blocks, self._own.values)
        assert self._blocks[0].events is not None
        shared = self._blocks[0].events.features  # All blocks' events are views of these rows.
        shared.copy_(self._events.hiding(column))
        outputs = self._run(self._nodes.hiding(column), self._blocks, self._own.hiding(column))
        shared.copy_(self._events.values)
        return outputs

    def _run(self, values: Tensor, blocks: list[Block], own_features: Tensor) -> Tensor:
        values = values.clone()  # A user's model may change its input.
        rows = values if self._pattern is None else SparseRows(self._pattern, values)
        outputs = self._occluder.model(rows, blocks, None, self._vectors)
        return self._occluder.task.answers(outputs.unflatten(0, self._shape), own_features)

    def _columns_to_try(self, quantity: Quantity, most: int) -> list[int]:
        """Chooses among the columns that differ from their means in this neighbourhood.

        If the nodes have too many such columns, one gradient estimates the effects of them all.
        """
        nodes = self._nodes
        gaps = nodes.values - nodes.means
        of_nodes = np.flatnonzero(self._totals(gaps.abs()))
        if len(of_nodes) > most:
            with torch.enable_grad():
                values = nodes.values.clone().requires_grad_()
                total = quantity(self._run(values, self._blocks, self._own.values)).sum()
                (slopes,) = torch.autograd.grad(total, values, materialize_grads=True)
            estimates = self._totals((slopes * gaps).abs())[of_nodes]
            of_nodes = of_nodes[np.argsort(-estimates, kind="stable")[:most]]
        return np.union1d(of_nodes, self._occluder.columns.of_events).tolist()

    def _totals(self, values: Tensor) -> np.ndarray:
        """Sums values that are shaped as the nodes' features over each of the user's columns."""
        columns = self._nodes.columns.numpy()
        weights = (values.sum(dim=0) if values.dim() == 2 else values).numpy()
        is_users = columns != NO_COLUMN
        return np.bincount(columns[is_users], weights[is_users], len(self._occluder.columns.names))


def _features_of(occluder: Occluder, nodes: np.ndarray) -> tuple[Pattern | None, _Values]:
    """Reads the nodes' features. Of sparse ones, only the entries are values that can be hidden."""
    features = occluder.store.features
    types = occluder.store.node_types[nodes]
    means = occluder.columns.node_means
    of_nodes = occluder.columns.of_nodes
    if not isinstance(features, SparseTable):
        values = torch.from_numpy(features[nodes]).float()
        if occluder.model.quantizer:
            values = occluder.model.quantizer(values)
        return None, _Values(values, torch.from_numpy(means[types]), torch.from_numpy(of_nodes))
    table = features.take(nodes)
    rows = np.arange(len(nodes)).repeat(table.lengths)
    places = table.entries["column"].copy()
    indptr, entry_rows, columns = map(torch.from_numpy, (table.indptr, rows, places))
    pattern = Pattern(indptr, entry_rows, columns, table.width)
    arrays = (table.entries["value"].copy(), means[types[rows], places], of_nodes[places])
    return pattern, _Values(*map(torch.from_numpy, arrays))


def log_odds(outputs: Tensor, classes: Tensor) -> Tensor:
    """Returns the log odds of one class for each row of logits, as [rows, 1]."""
    chosen = classes[:, None]
    others = outputs.scatter(1, chosen, -torch.inf)
    return outputs.gather(1, chosen) - others.logsumexp(dim=1, keepdim=True)
