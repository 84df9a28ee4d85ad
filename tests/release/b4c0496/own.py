"""A user's model, cache policy and partitioner, as docs/extending.md of the release has them."""

from itertools import pairwise

import numpy as np
from torch import nn

from hubwarp.nn import SAGEConv


class Normed(nn.Module):
    def __init__(self, in_channels, out_channels, num_layers, hidden, dropout, momentum=0.1):
        super().__init__()
        widths = [in_channels, *[hidden] * (num_layers - 1), out_channels]
        self.convs = nn.ModuleList(SAGEConv(*pair, aggr="mean") for pair in pairwise(widths))
        self.norms = nn.ModuleList(nn.BatchNorm1d(hidden, momentum=momentum) for _ in widths[2:])
        self.dropout = nn.Dropout(dropout)

    def forward(self, layer, x, block):
        out = self.convs[layer](x, block)
        return self.dropout(self.norms[layer](out).relu()) if layer < len(self.norms) else out


class Skipping(nn.Module):
    capturable = True

    def __init__(self, in_channels, out_channels, num_layers, hidden, dropout):
        super().__init__()
        widths = [in_channels, *[hidden] * (num_layers - 1), out_channels]
        self.convs = nn.ModuleList(SAGEConv(*pair, root_weight=False) for pair in pairwise(widths))
        self.skips = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))

    def forward(self, layer, x, block):
        out = self.convs[layer](x, block) + self.skips[layer](x[: block.num_targets])
        return out.tanh() if layer < len(self.convs) - 1 else out


def by_readers(adjacency, train_nodes, fanouts, batch_size):
    """How many training nodes read each node; ties go to the lower id."""
    readers = adjacency[train_nodes].sum(axis=0)
    return readers - np.arange(len(readers)) / (len(readers) * fanouts[0] * batch_size)


def by_degree(adjacency, train_nodes, parts, hops):
    return (np.diff(adjacency.indptr)[train_nodes] + hops) % parts
