"""Finding groups of rows that read mostly the same neighbours."""

import torch
from torch import Tensor

from hubwarp._native import communities as native
from hubwarp.graph.native_call import call_on

# The features of a smaller graph mostly stay in the cache in any order.
_FEWEST_VERTICES = 2**16
_ROUNDS = 12


def find_communities(indptr: Tensor, indices: Tensor) -> Tensor | None:
    """int32 [vertices] by label propagation, for a square graph that is large enough to gain."""
    vertices, device = len(indptr) - 1, indptr.device
    if vertices < _FEWEST_VERTICES or device.type not in ("cpu", "cuda"):
        return None
    labels = torch.arange(vertices, dtype=torch.int32, device=device)
    voted = torch.empty_like(labels)
    for round_ in range(_ROUNDS):
        call_on(device, native.vote, indptr, indices, vertices, labels, voted, round_)
        labels, voted = voted, labels
    return labels
