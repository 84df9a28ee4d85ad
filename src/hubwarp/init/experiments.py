"""This module chooses the experiment, with its portfolio of models, that `init` writes.

The texts are `Template`s, whose fields begin with $, since YAML has braces of its own.
"""

from string import Template

from hubwarp.config.tables import FEATURE_KEYS
from hubwarp.init.draft import Draft
from hubwarp.store.record import StoreRecord

_EXPERIMENT = Template("""
experiments:
  baseline:
    dataset: mine
$task    seeds: [0]  # a run for each
    baselines: true  # simple predictors, to show what the network adds
$settings""")
_NO_TASK = "# task: regression  # for numbers; a forecast's sum, count or mean has it by default"
_PORTFOLIO = "    portfolio:  # changes to the settings above; validation picks the best entry\n"

_NODES = Template("""\
    # search: {trials: 12, space: {train.lr: {log: [1e-3, 3e-2]}, model.layers: [1, 2, 3]}}
    model:
      name: $model  # gcn, sage, gin, gat, gatv2 or transformer; mlp reads no edges$weights
      layers: 3
      hidden: 128
      dropout: 0.3
      norm: layer
      residual: linear
      head: true
      counts: true  # each layer reads how many neighbours a node has
""")
_FULL_BATCH = Template("""\
    sampler: {fanouts: -1, batch_size: all}  # full batch; to sample, take 10 and 1024
    # $hint
    train: {epochs: 300, patience: 50, eval_every: 2, lr: 0.003, weight_decay: 0}
""")
_SAMPLED = Template("""\
    sampler: {fanouts: 10, batch_size: 1024$steps}  # for full-batch training: -1 and all
    # $hint
    train: {epochs: 100, patience: 20, lr: 0.003, weight_decay: 0}
""")
_NODE_ENTRIES = Template("""\
      $model: {}
      plain:
        model: {name: gcn, layers: 2, hidden: 64, dropout: 0.5$embedding,
                norm: none, residual: none, head: false, counts: false}
        train: {lr: 0.01, weight_decay: 0.00005}
""")
_DEEP = """\
      deep:
        model: {name: gcn, layers: 8, hidden: 64, dropout: 0.2, norm: batch}
        train: {lr: 0.01}
"""
# Eight hops of samples would reach the whole graph in every step.
_DEEP_SAMPLED = "      deep: {model: {name: gcn, norm: batch}}\n"

_LINKS_BY_FEATURES = Template("""\
    model:  # `embedding: 64` adds node embeddings
      name: gcn
      layers: 2
      hidden: 256
      dropout: 0.3
      counts: true  # each layer reads how many neighbours a node has
      decoder: $decoder  # dot scores both directions of a link alike; mlp tells them apart
    sampler: {fanouts: 15, batch_size: $size}  # on a large graph, `steps: 200` shortens an epoch
    train: {epochs: 100, patience: 20, lr: 0.003, weight_decay: 0}
""")
_LINKS_BY_EMBEDDINGS = Template("""\
    model: {name: lightgcn, layers: 2, embedding: 64}  # a learnt embedding for each node
    sampler: {fanouts: 15, batch_size: $size}  # on a large graph, `steps: 200` shortens an epoch
    train: {epochs: 200, patience: 20, lr: 0.01, loss: bpr}
""")

_RECOMMENDATIONS = Template("""\
    model: {name: two_tower, embedding: 128, dropout: 0.5}  # a source is made from its latest links
    sampler: {fanouts: 16$steps}
    train: {epochs: 30, patience: 5, lr: 0.005, weight_decay: 0}
""")
_EVENTS = Template("""\
    model: {name: relational, hidden: 32, layers: 2, dropout: 0}
    sampler: {fanouts: [16, 4], batch_size: 256$steps}  # the latest events at each hop
    train: {epochs: 30, patience: 5, lr: 0.003, weight_decay: 0}
""")
_DATABASE = Template("""\
    model: {name: relational, hidden: 32, layers: $layers, head: true, dropout: 0}
    sampler: {fanouts: $fanouts, batch_size: 256$steps}  # rows of each relation, at each hop
    train: {epochs: 30, patience: 5, lr: 0.003, weight_decay: 0}
""")
_BY_HOPS = """\
      two-hops: {}
      one-hop: {model.layers: 1, sampler.fanouts: [16]}
"""
_TYPE_BLIND = Template("""\
      gcn:  # it ignores the types, and learns an embedding for each row
        model: {name: gcn, layers: 2, embedding: 32, dropout: 0.5}
        sampler: $sampler
        train: {epochs: 100, patience: 30, lr: 0.005, weight_decay: 0.0001}
""")

_FULL_BATCH_LIMITS = {"nodes": 200_000, "edges": 10_000_000, "values": 200_000_000}
"""Within these limits, every entry trains on the whole graph in a laptop's memory."""
_ALWAYS_SMALL = ("synthetic", "planetoid")
_LEAST_STEPS = 8
"""A step hides the links that it trains on, so it should take a small share of all links."""
_MOST_STEPS = 1000
_MANY_EXAMPLES = 1_000_000
"""With more training examples than this, an epoch takes only `_MOST_STEPS` batches of them."""


def experiments(draft: Draft, found: StoreRecord | None) -> str:
    """Returns the config's experiments. `found` is the record of the trial's import."""
    if draft.has_events():
        return _experiment(f"task: {draft.task or 'classification'}", _event_settings(draft, found))
    if draft.task == "links":
        return _experiment("task: links", _link_settings(draft, found))
    regression = "task: regression  # the labels look like counts or measures"
    return _experiment(
        regression if draft.task == "regression" else "", _node_settings(draft, found)
    )


def database_experiment(task: str, two_hops: bool, found: StoreRecord | None) -> str:
    """Returns the experiments for a database. Without a `task`, the labels will decide it."""
    fanouts = [16, 4] if two_hops else [16]
    settings = _DATABASE.substitute(layers=len(fanouts), fanouts=fanouts, steps=_steps(found))
    entries = _BY_HOPS if two_hops else ""
    if found and found.structural and not (found.events and found.events.timed):
        sampler = "{fanouts: -1, batch_size: all}" if _fits_full_batch(found) else "{fanouts: 10}"
        entries = (entries or "      relational: {}\n") + _TYPE_BLIND.substitute(sampler=sampler)
    if entries:
        settings += _PORTFOLIO + entries
    return _experiment(f"task: {task}" if task else _NO_TASK, settings)


def _experiment(task_line: str, settings: str) -> str:
    return _EXPERIMENT.substitute(task=f"    {task_line}\n" if task_line else "", settings=settings)


def _node_settings(draft: Draft, found: StoreRecord | None) -> str:
    weighted = found.weighted if found else draft.weighted or "edges.repeats" in draft.values
    is_small = _fits_full_batch(found) if found else draft.values["format"] in _ALWAYS_SMALL
    model = "gcn" if weighted else "sage"
    hint = "For a rare class, add class_weight: balanced."
    if draft.task == "regression":
        hint = "Against outliers, add loss: huber."
    # Structural features say little of where a node lies, and an embedding learns that.
    embedding = ", embedding: 32" if found and found.structural and is_small else ""
    return (
        _NODES.substitute(model=model, weights="; only gcn reads the weights" if weighted else "")
        + (_FULL_BATCH if is_small else _SAMPLED).substitute(hint=hint, steps=_steps(found))
        + _PORTFOLIO
        + _NODE_ENTRIES.substitute(model=model, embedding=embedding)
        + (_DEEP if is_small else _DEEP_SAMPLED)
    )


def _link_settings(draft: Draft, found: StoreRecord | None) -> str:
    size = 1024
    if found and found.examples.are_pairs:
        size = max(1, min(4096, found.examples.counts.train // _LEAST_STEPS))
    directed = draft.values.get("directed")
    lacks_features = draft.values["format"] == "tables" and not any(map(draft.table, FEATURE_KEYS))
    if lacks_features and not directed:
        return _LINKS_BY_EMBEDDINGS.substitute(size=size)
    # A link between two kinds of node has only one direction.
    decoder = "mlp" if directed and not draft.values.get("bipartite") else "dot"
    return _LINKS_BY_FEATURES.substitute(size=size, decoder=decoder)


def _event_settings(draft: Draft, found: StoreRecord | None) -> str:
    if draft.task == "links" and draft.values.get("bipartite"):
        return _RECOMMENDATIONS.substitute(steps=_steps(found))
    return _EVENTS.substitute(steps=_steps(found)) + _PORTFOLIO + _BY_HOPS


def _fits_full_batch(found: StoreRecord) -> bool:
    values = found.nodes * found.width if found.nonzeros is None else found.nonzeros
    sizes = {"nodes": found.nodes, "edges": found.edges, "values": values}
    return all(sizes[name] <= most for name, most in _FULL_BATCH_LIMITS.items())


def _steps(found: StoreRecord | None) -> str:
    # Without a trial the size is unknown, and a limit does a small graph no harm.
    is_large = found is None or found.examples.counts.train > _MANY_EXAMPLES
    return f", steps: {_MOST_STEPS}" if is_large else ""
