"""This module decides which training examples each rank takes at each step of an epoch."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from hubwarp.sampling.draws import NOTHING_HIDDEN, Hidden
from hubwarp.sampling.trees import Past

TRIAL_SEED = 2**63
"""No run has this seed, so a trial batch is independent of every run's own batches."""


class ExampleNumbers(Protocol):
    """The numbers of the examples that a part trains on, indexed like an array."""

    def __len__(self) -> int: ...

    def __getitem__(self, places: np.ndarray, /) -> np.ndarray: ...


class ExampleBatch(NamedTuple):
    """Holds what a training step needs of its examples."""

    targets: np.ndarray
    """The model must give outputs for these nodes, which are distinct unless there is a `past`."""
    fields: Mapping[str, np.ndarray]
    """The loss reads these arrays, each of which has one shape in all of a run's batches."""
    hidden: Hidden = NOTHING_HIDDEN
    """Sampling leaves out these edges, so that a model cannot see what it must predict."""
    past: Past | None = None
    """What each target may read, on a graph of events."""


class TrainingExamples(Protocol):
    """A task's numbered training examples, each of which belongs to one training node."""

    @property
    def batch_size(self) -> int:
        """The most examples that a rank takes in a step, unless there is a global batch size."""

    @property
    def are_nodes(self) -> bool:
        """Whether an example is only a node, whose id is the example's number."""

    def most_targets(self, examples: int) -> int:
        """Returns the most nodes whose outputs a batch of so many examples needs."""

    def owned_by(self, nodes: np.ndarray) -> ExampleNumbers: ...

    def batch(self, numbers: np.ndarray, capacity: int, counters: Sequence[int]) -> ExampleBatch:
        """Makes a batch whose fields are padded to `capacity` examples.

        `counters` are the integers that seed the batch's random draws, such as its negatives.
        """


def step_sizes(shares: Sequence[int], batch_size: int, global_batch_size: int | None) -> np.ndarray:
    """Returns the batch sizes [ranks, steps] into which the ranks' shares of examples fall.

    All ranks take the same number of steps, since each step exchanges gradients. A rank whose share
    has run out takes empty batches.
    """
    share = np.array(shares, np.int64)[:, None]
    if global_batch_size is None:
        steps = -(-share.max() // batch_size)
        return np.diff(np.minimum(np.arange(steps + 1) * batch_size, share), axis=1)
    # Dealing all ranks' nodes round the steps leaves no step short, let alone empty.
    steps = -(-share.sum() // global_batch_size)
    dealt = np.concatenate([[0], share.cumsum()])[:, None]
    return np.diff((dealt + steps - 1 - np.arange(steps)) // steps, axis=0)


def even_shares(total: int, ranks: int) -> list[int]:
    return [total // ranks + (1 if rank < total % ranks else 0) for rank in range(ranks)]


def shuffled(
    examples: ExampleNumbers, seed: int, epoch: int, part: int, most: int | None = None
) -> np.ndarray:
    """Returns the examples in an epoch's random order.

    With `most`, only so many are drawn, in a time that need not grow with the number of examples.
    """
    rng = np.random.default_rng([seed, epoch, part])
    count = len(examples)
    if most is None or most >= count:
        return examples[rng.permutation(count)]
    return examples[rng.choice(count, most, replace=False)]
