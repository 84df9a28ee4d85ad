"""This module decides which jobs are small, and which may follow each other in a process.

The decision depends on the graph and the settings alone, since the bits of a result must too.
"""

from itertools import pairwise
from pathlib import Path

from pydantic import AliasChoices, AliasPath, Field

from hubwarp.config.settings import Settings
from hubwarp.plugins import Plugin
from hubwarp.versioned import Fields

# Work is counted in the multiply-adds of a forward pass over the whole graph. One core does this
# many in hundredths of a second.
_MOST_WORK = 5e8
_EDGE_COST = 4  # An edge's row is read from a random place.
_LEAST_WIDTH = 16  # A narrower product takes as long as reading its input.


class _Dimensions(Fields):
    """The fields of a store's record that decide a job's size."""

    nodes: int
    edges: int
    width: int
    nonzeros: int | None = None
    # Before version 4, a store's record has this key at its top.
    classes: list[str] = Field(
        validation_alias=AliasChoices(AliasPath("examples", "classes"), "classes")
    )


def is_small(store: Path, settings: Settings) -> bool:
    """Returns whether each rank should run on one thread.

    More threads would gain a small job little, and would spin beside other work.
    """
    if Plugin.named(settings.model.name):  # The cost of a user's model is unknown.
        return False
    try:
        graph = _Dimensions.model_validate_json((store / "meta.json").read_bytes())
    except (OSError, ValueError):
        # The store is not made yet, or the stage will say what is wrong with it.
        return False
    model = settings.model
    hidden_layers = len(settings.fanouts) - 1
    if model.encoder:
        hidden_layers += 1
    if model.has_head:
        hidden_layers += 1
    inputs = graph.width if graph.nonzeros is None else _EDGE_COST * graph.nonzeros / graph.nodes
    outputs = settings.output_width(len(graph.classes))
    widths = [inputs + model.embedding, *[model.width] * hidden_layers, outputs]
    work = sum(
        before * (graph.nodes * max(after, _LEAST_WIDTH) + _EDGE_COST * graph.edges)
        for before, after in pairwise(widths)
    )
    return work <= _MOST_WORK


def can_follow(settings: Settings) -> bool:
    """Returns whether a job may follow other jobs in a process."""
    sampler, train = settings.sampler, settings.train
    own_code = Plugin.named(settings.cache.policy) or Plugin.named(settings.model.name)
    has_helpers = train.ranks > 1 or sampler.workers or sampler.threads
    is_measured = train.time_phases or train.memory_limit
    return not (own_code or has_helpers or is_measured)


def can_share(store: Path, settings: Settings) -> bool:
    """Returns whether a job may also run beside other jobs on a GPU."""
    return can_follow(settings) and is_small(store, settings)
