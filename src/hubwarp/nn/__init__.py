"""Graph convolutions with the arguments and state dicts of PyG's, on fused kernels."""

from hubwarp.nn.gcn import GCNConv
from hubwarp.nn.sage import SAGEConv

__all__ = ["GCNConv", "SAGEConv"]
