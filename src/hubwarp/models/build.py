"""This module builds the model that a config describes."""

from torch import nn

from hubwarp.config.settings import Settings
from hubwarp.models.lightgcn import LightGcn
from hubwarp.models.model import Model
from hubwarp.models.network import Network
from hubwarp.models.own import OwnModel
from hubwarp.models.relational import TreeTypes
from hubwarp.models.two_tower import TwoTower
from hubwarp.plugins import Plugin
from hubwarp.store.record import EventsRecord, StoreRecord


def model_for(settings: Settings, meta: StoreRecord, decoder: nn.Module | None) -> Model:
    """Builds the model that the settings name, for a store and with its task's decoder."""
    examples = meta.examples
    return new_model(
        settings,
        meta.width,
        settings.output_width(len(examples.classes), of_edges=examples.of_edges),
        nodes=meta.nodes,
        weighted=meta.weighted,
        featureless=meta.featureless,
        events=meta.events,
        types=TreeTypes.of(meta),
        decoder=decoder,
    )


def new_model(
    settings: Settings,
    features: int,
    outputs: int,
    *,
    nodes: int = 0,
    weighted: bool = False,
    featureless: bool = False,
    events: EventsRecord | None = None,
    types: TreeTypes | None = None,
    decoder: nn.Module | None = None,
) -> Model:
    """Builds the model that the settings name.

    `nodes`, `weighted`, `featureless`, `events` and `types` describe the graph. `decoder` is the
    task's.
    """
    model: Model
    if own := Plugin.named(settings.model.name):
        inputs = features + settings.model.embedding
        model = OwnModel(own, settings, inputs, outputs, weighted=weighted)
    elif settings.model.name == "lightgcn":
        model = LightGcn(settings, outputs)
    elif settings.model.name == "two_tower":
        model = TwoTower(settings, features, events)
    else:
        model = Network(settings, features, outputs, events, types)
    if width := settings.model.embedding_width:
        model.add_vectors(nodes, width)
    counts = settings.model.counts
    if counts is None:  # Counts take the place of features, which these two can do without.
        counts = featureless and settings.model.name not in ("lightgcn", "two_tower")
    if counts:
        model.add_counts()
    model.decoder = decoder
    return model
