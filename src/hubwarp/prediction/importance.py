"""This module measures how much each of the user's columns moves the test's predictions."""

from functools import partial

import numpy as np
import torch

from hubwarp.prediction.graphs import ServedStore
from hubwarp.prediction.occlusion import Occluder, Occlusion, Quantity, log_odds
from hubwarp.tasks import diagnostics
from hubwarp.tasks.diagnostics import Diagnostics

_EXAMPLES = 128
_MOST_COLUMNS = 24
# This many multiplications take one core about a third of a second.
_BUDGET = 3 * 10**9


def column_importance(served: ServedStore) -> Diagnostics:
    """Returns the mean size of each column's effect on a sample of the test."""
    examples = served.store.meta.examples
    occluder = Occluder(served)
    queries = occluder.task.some_test_examples(_EXAMPLES)
    passes = 1 + min(_MOST_COLUMNS, len(occluder.columns.names))
    for neighbourhood in occluder.neighbourhoods(queries):
        if passes * occluder.cost(neighbourhood) <= _BUDGET:
            break
    occlusion = Occlusion(occluder, queries, neighbourhood)
    quantity: Quantity = torch.clone
    if not (examples.are_pairs or examples.measures or examples.multilabel):
        quantity = partial(log_odds, classes=occlusion.outputs.argmax(dim=1))
    effects = occlusion.of_columns(quantity, _MOST_COLUMNS)
    sizes = {name: float(effect.abs().mean()) for name, effect in effects.items()}
    names = sorted(sizes, key=lambda name: -sizes[name])
    importance = [sizes[name] for name in names]
    return {"importance": diagnostics.table(column=np.array(names, object), importance=importance)}
