"""Graph convolutions with the arguments and state dicts of PyG's, on fused kernels."""

from hubwarp.nn.gat import GATConv
from hubwarp.nn.gcn import GCNConv
from hubwarp.nn.gin import GINConv
from hubwarp.nn.norm import BatchNorm
from hubwarp.nn.sage import SAGEConv

__all__ = ["BatchNorm", "GATConv", "GCNConv", "GINConv", "SAGEConv"]
