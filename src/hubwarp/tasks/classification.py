"""The loss, and the labels' way to it: packed into a step's integers."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from hubwarp.errors import HubwarpError
from hubwarp.graph.store import GraphStore

_NO_LABEL = -1


class Objective:
    """Cross entropy; for a multi-label task, the mean over the tasks of the binary one."""

    def __init__(
        self, store: GraphStore, batch_size: int, device: torch.device, *, balanced: bool
    ) -> None:
        if not store.classes or not store.meta.counts.train:
            raise HubwarpError(
                f"{store.meta.name} has no labels to train on; give it some, or stop at the "
                "target `partitions`"
            )
        self._labels, self._tasks = store.labels, len(store.classes) * store.multilabel
        self.length = -(-batch_size * self._tasks // 8) if self._tasks else batch_size
        """Of a batch's packed labels."""
        self._weights = None
        if balanced:
            weights = _balanced(store.labels[store.nodes_in("train")], len(store.classes))
            self._weights = torch.from_numpy(weights).float().to(device)

    def packed(self, targets: np.ndarray) -> np.ndarray:
        """int64 [length]: a label an integer, or for several tasks one a byte. The rest is -1."""
        out, labels = np.full(self.length, _NO_LABEL), self._labels[targets].ravel()
        (out.view(np.int8) if self._tasks else out)[: len(labels)] = labels
        return out

    def loss(self, logits: Tensor, packed: Tensor) -> Tensor:
        """Summed over the targets."""
        if not self._tasks:
            labels = packed[: len(logits)]
            return cross_entropy(logits, labels, self._weights, None, _NO_LABEL, reduction="sum")
        labels = packed.view(torch.int8)[: logits.numel()].view(logits.shape)
        weight = (labels >= 0).float()
        if self._weights is not None:
            weight *= torch.where(labels > 0, self._weights[1], self._weights[0])
        total = binary_cross_entropy_with_logits(
            logits, (labels > 0).float(), weight, reduction="sum"
        )
        return total / self._tasks


def _balanced(labels: np.ndarray, classes: int) -> np.ndarray:
    """Equal in total for each class that is trained, and 1 on average over the training nodes.

    [classes]; or [2, tasks], for each task's no and yes.
    """
    if labels.ndim == 2:
        counts = np.stack([(labels == value).sum(axis=0) for value in (0, 1)])
    else:
        counts = np.bincount(labels, minlength=classes)
    return counts.sum(axis=0) / np.count_nonzero(counts, axis=0).clip(min=1) / counts.clip(min=1)
