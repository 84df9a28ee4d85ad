"""These graph convolutions run on fused kernels, and take PyG's arguments and state dicts."""

from hubwarp.nn.gat import GATConv
from hubwarp.nn.gatv2 import GATv2Conv
from hubwarp.nn.gcn import GCNConv
from hubwarp.nn.gin import GINConv
from hubwarp.nn.norm import BatchNorm
from hubwarp.nn.sage import SAGEConv
from hubwarp.nn.transformer import TransformerConv

__all__ = ["BatchNorm", "GATConv", "GATv2Conv", "GCNConv", "GINConv", "SAGEConv", "TransformerConv"]
