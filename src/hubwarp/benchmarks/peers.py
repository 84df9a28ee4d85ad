"""This module has what the benchmarks take from torch and PyG: a mean, and float64 references.

The mean is torch's CSR product, which on CUDA is cuSPARSE.
"""

import copy
import warnings
from typing import Any

import torch
from torch import Tensor

from hubwarp.errors import HubwarpError
from hubwarp.graph.adjacency import Adjacency
from hubwarp.graph.graph import Graph
from hubwarp.store.arrays import uneven_blocks
from hubwarp.store.store import GraphStore

_VALUES_AT_ONCE = 2**26


def pyg_layers() -> Any:
    try:
        from torch_geometric import nn as layers
    except ImportError:
        raise HubwarpError("this benchmark needs PyG; run `pip install torch-geometric`") from None
    return layers


def edge_index_of(store: GraphStore, device: str) -> Tensor:
    targets = torch.repeat_interleave(torch.tensor(store.csr.in_degree(), device=device))
    return torch.stack([torch.tensor(store.csr.indices, device=device).long(), targets])


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, peer: "CsrMean") -> Tensor:
        ctx.peer = peer
        return peer.matrix @ x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.peer.transposed @ grad, None


class CsrMean:
    """Mean aggregation by torch's CSR product at its best.

    The indices have 32 bits where they fit, and the transpose is built ahead of the backward pass.
    """

    def __init__(self, graph: Graph, dtype: torch.dtype) -> None:
        scale = graph.degree().to(dtype).reciprocal()
        incoming, outgoing = graph.incoming, graph.outgoing()
        self.matrix = _sparse(incoming, scale[incoming.edge_rows()])
        self.transposed = _sparse(outgoing, scale[outgoing.indices])

    def __call__(self, x: Tensor) -> Tensor:
        return _Product.apply(x, self) if x.requires_grad else self.matrix @ x


def _sparse(edges: Adjacency, values: Tensor) -> Tensor:
    kind = torch.int32 if len(values) < 2**31 else torch.int64
    size = (edges.num_rows, edges.num_rows)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns that sparse tensors are in beta.
        return torch.sparse_csr_tensor(edges.indptr.to(kind), edges.indices.to(kind), values, size)


def reference_sum(
    graph: Graph,
    x: Tensor,
    *,
    source_scale: Tensor | None = None,
    target_scale: Tensor | None = None,
    self_scale: Tensor | None = None,
) -> Tensor:
    """Computes `weighted_sum` in float64, as torch's CSR product."""

    def scaled(rows: Tensor, scale: Tensor | None) -> Tensor:
        return rows.double() if scale is None else rows.double() * scale[:, None]

    ones = _sparse(graph.incoming, x.new_ones(graph.num_edges, dtype=torch.float64))
    out = scaled(ones @ scaled(x, source_scale), target_scale)
    return out if self_scale is None else out + scaled(x, self_scale)


@torch.no_grad()
def reference_layer(layer: torch.nn.Module, x: Tensor, graph: Graph) -> Tensor:
    """Runs a PyG layer in float64, on some targets at a time. The layer must add no self-loops."""
    layer = copy.deepcopy(layer).double()
    x = x.double()
    edges = graph.incoming
    offsets = edges.indptr.cpu().numpy()
    rows = edges.edge_rows()
    outs = []
    for run in uneven_blocks(offsets, entry_bytes=x.shape[1] // 2):
        own = slice(offsets[run.start], offsets[run.stop])
        edge_index = torch.stack([edges.indices[own], rows[own] - run.start]).long()
        outs.append(layer((x, x[run]), edge_index))
    return torch.cat(outs)


def reference_attention(
    graph: Graph, x: Tensor, source_score: Tensor, target_score: Tensor, slope: float
) -> Tensor:
    """Computes GAT's aggregation in float64 and plain torch, on some edges at a time.

    The scores must be small enough for exp.
    """
    x = x.double().unflatten(1, (source_score.shape[1], -1))
    sums, totals = torch.zeros_like(x), torch.zeros_like(x[:, :, 0])
    edges = graph.incoming
    step = _VALUES_AT_ONCE // x[0].numel()
    for u, v in zip(edges.indices.split(step), edges.edge_rows().split(step), strict=True):
        score = source_score[u].double() + target_score[v].double()
        weight = torch.nn.functional.leaky_relu(score, slope).exp()
        totals.index_add_(0, v, weight)
        sums.index_add_(0, v, weight[:, :, None] * x[u])
    return (sums / totals.clamp(min=1e-300)[:, :, None]).flatten(1)
