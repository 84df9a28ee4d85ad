"""A draw as blocks of its exact size."""

import torch

from hubwarp.graph.graph import Graph, Origin
from hubwarp.sampling.draws import Draw


def blocks_of(draw: Draw, device: torch.device) -> list[Graph]:
    """Input layer first. Each block's targets are the first of its sources."""
    degree, in_weight = torch.from_numpy(draw.degree), torch.from_numpy(draw.in_weight)
    blocks = []
    for hop, sources in zip(draw.hops, draw.sizes[2::2], strict=True):
        weights = None if hop.weights is None else torch.from_numpy(hop.weights)
        origin = Origin(degree[: hop.num_nodes], in_weight[:sources], weights)
        blocks.append(Graph.from_csr(hop, sources, origin).to(device))
    return blocks[::-1]
