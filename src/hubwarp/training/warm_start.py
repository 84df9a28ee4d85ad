"""With `train.init_from`, a run starts from the weights of a run whose data may differ."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from hubwarp.config.settings import Settings
from hubwarp.data.columns.described import Feature, edge_features_of, features_of
from hubwarp.data.splits.examples import namesakes
from hubwarp.errors import HubwarpError
from hubwarp.models.model import Model
from hubwarp.models.named_axes import Matching, NamedAxes
from hubwarp.progress import log
from hubwarp.runs.lineage import store_of
from hubwarp.runs.records import TRAINED_ON
from hubwarp.store.record import StoreRecord
from hubwarp.store.store import GraphStore


def load_weights(model: Model, run_dir: Path, settings: Settings, store: GraphStore) -> None:
    """Loads the earlier run's weights, matching embeddings by id, features and classes by name.

    Weights for anything that the earlier run did not have stay as the model initialized them.
    """
    weights = _read(run_dir / "model.pt")
    # Runs of the first release keep no copy of their store's record.
    has_copy = (run_dir / TRAINED_ON.file_name).exists()
    earlier = TRAINED_ON.read(run_dir) if has_copy else store_of(run_dir).meta
    meta = store.meta
    _check_schema(run_dir, earlier, meta)
    _check_events(run_dir, settings, earlier, meta)
    features = _matching("features", *_feature_names(earlier, meta))
    outputs = _matching("outputs", _output_names(earlier, settings), _output_names(meta, settings))
    axes = NamedAxes(settings, meta, features, outputs)

    state = {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}
    if unknown := [name for name in weights if name not in state]:
        raise _mismatch(run_dir, unknown[0], list(weights[unknown[0]].shape), "absent")
    for name, tensor in state.items():
        part = name.removeprefix("hubwarp.").partition(".")[0]
        given = weights.get(name)
        if given is None and part == "counts":
            continue  # New counts have weights of zero, so they change no output.
        by_id = part == "node_vectors" and earlier.id != meta.id
        shape = [earlier.nodes, tensor.shape[1]] if by_id else axes.earlier_shape(name, tensor)
        if given is None or list(given.shape) != shape:
            raise _mismatch(run_dir, name, "absent" if given is None else list(given.shape), shape)
        if by_id:
            _copy_by_id(given, store_of(run_dir), tensor, store)
        else:
            axes.copy(name, given, tensor)
    model.load_state_dict(state)


def _read(path: Path) -> dict[str, Tensor]:
    try:
        weights = torch.load(path, "cpu", weights_only=True)
        return {name: tensor.detach() for name, tensor in weights.items()}
    except Exception:  # torch.load raises many kinds of error.
        raise HubwarpError(f"train.init_from: {path} is damaged; name another run") from None


def _mismatch(run_dir: Path, name: str, found: object, needed: object) -> HubwarpError:
    return HubwarpError(
        f"train.init_from: {name} is {found} in {run_dir}, but {needed} in this model; use that "
        "run's model settings"
    )


def _check_schema(run_dir: Path, earlier: StoreRecord, meta: StoreRecord) -> None:
    """Refuses other types or relations than the earlier run's, as both are matched by position."""
    before, now = (
        [*(each.name for each in record.node_types), *(each.name for each in record.relations)]
        if record.typed
        else []
        for record in (earlier, meta)
    )
    if before != now:
        name = min(set(before) ^ set(now) or now)
        raise HubwarpError(
            f"train.init_from: {run_dir} was trained on other tables or keys, as '{name}' shows; "
            "give the same ones, or remove train.init_from"
        )


def _check_events(
    run_dir: Path, settings: Settings, earlier: StoreRecord, meta: StoreRecord
) -> None:
    """Refuses data whose events differ from the earlier run's in what the model reads of them."""
    of_edges = earlier.examples.of_edges or meta.examples.of_edges
    if not (of_edges or settings.model.name in ("relational", "two_tower")):
        return
    before, now = (_of_events(each) for each in (earlier, meta))
    if before == now:
        return
    cause = "the edges' columns come in another order"
    if lost := [each for each in before if each not in now]:
        cause = f"these edges lack {lost[0]}"
    elif gained := [each for each in now if each not in before]:
        cause = f"these edges also have {gained[0]}"
    raise HubwarpError(
        f"train.init_from: the model reads the edges' times, values and labels, and compared with "
        f"those of {run_dir}, {cause}; give the edges the same columns, categories and classes, "
        "or remove train.init_from"
    )


def _of_events(meta: StoreRecord) -> list[str]:
    """Lists in words what a model may read of each event."""
    listed = ["times"] if meta.events and meta.events.timed else []
    if meta.events and meta.events.directions > 1:
        listed.append("a direction")
    for each in edge_features_of(meta):
        if each.kind == "label":
            listed.append(f"the label '{each.category}'")
            continue
        part = "" if each.category is None else f"the category '{each.category}' of "
        if each.element is not None:
            part = f"element {each.element} of "
        if each.kind == "missing":
            part = "gaps in "
        listed.append(f"{part}the column '{(each.name or '').lower()}'")
    return listed


def _feature_names(*records: StoreRecord) -> list[list[Hashable]]:
    """Names each store's features. A column's case counts only if it tells two columns apart."""
    stores = [features_of(each) for each in records]
    lowered = [_names(features, str.lower) for features in stores]
    if all(len(set(names)) == len(names) for names in lowered):
        return lowered
    return [_names(features, str) for features in stores]


def _names(features: Sequence[Feature], spell: Callable[[str], str]) -> list[Hashable]:
    return [
        (each.side, each.kind, spell(each.name or ""), each.element, each.category, each.model)
        for each in features
    ]


def _output_names(meta: StoreRecord, settings: Settings) -> Sequence[Hashable]:
    """Returns the classes' names, or the outputs' numbers if the outputs are embeddings."""
    examples = meta.examples
    if examples.have_two_ends:
        return range(settings.output_width(0, of_edges=examples.of_edges))
    return examples.classes


def _matching(noun: str, earlier: Sequence[Hashable], now: Sequence[Hashable]) -> Matching:
    places = {name: place for place, name in enumerate(earlier)}
    origins = torch.tensor([places.get(name, -1) for name in now])
    if fresh := int((origins < 0).sum()):
        log.warning(
            "train.init_from: %s of the %s %s have no namesake in the earlier run, and start fresh",
            *(f"{fresh:,}", f"{len(now):,}", noun),
        )
    return Matching(origins, len(earlier))


def _copy_by_id(rows: Tensor, earlier: GraphStore, table: Tensor, store: GraphStore) -> None:
    origins = torch.from_numpy(namesakes(store, earlier))
    # A row of zeros is that of a node which the earlier training never saw.
    known = (origins >= 0) & rows.any(dim=1)[origins]
    table[known] = rows[origins[known]]
    fresh = int((~known).sum())
    log.info("train.init_from: %s nodes are new, and get fresh embeddings", f"{fresh:,}")
