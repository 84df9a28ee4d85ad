"""`hubwarp init` writes a first config from its flags, and asks where the files leave doubt."""

import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, prompt

from hubwarp.cli.arguments import Edges, Features, TargetFeatures
from hubwarp.cli.flags import (
    column_given,
    forecast_given,
    keys_given,
    refuse_keys_of_edges,
    split_given,
    time_given,
    told_for_init,
)
from hubwarp.errors import HubwarpError
from hubwarp.files import check_new, write_new
from hubwarp.printable import show

if TYPE_CHECKING:
    from hubwarp.init.questions import Question

app = Typer()


@app.command()
def init(
    folder: Annotated[Path, Argument(help="Where to write.")] = Path(),
    edges: Edges = None,
    features: Features = None,
    target_features: TargetFeatures = None,
    labels: Annotated[list[Path] | None, Option(help="A table of the known labels.")] = None,
    database: Annotated[
        Path | None,
        Option(help="In place of edges: a SQLite or DuckDB file, or a folder of tables."),
    ] = None,
    entity: Annotated[str, Option(help="The database's table whose rows are predicted.")] = "",
    forecast: Annotated[
        str, Option(help="What to predict of coming events, as SQL such as 'sum(total)'.")
    ] = "",
    events: Annotated[str, Option(help="The table of the events that are forecast.")] = "",
    horizon: Annotated[str, Option(help="How far ahead the forecast looks, such as 90d.")] = "",
    every: Annotated[str, Option(help="The time between examples; by default the horizon.")] = "",
    task: Annotated[str, Option(help="classification, regression or links.")] = "",
    label_column: Annotated[
        list[str] | None, Option(help="The column to predict; repeat it for several tasks.")
    ] = None,
    label_time: Annotated[str, Option(help="The column of each label's time, or none.")] = "",
    edge_label: Annotated[
        str, Option(help="What to predict of each edge: a column, or SQL such as 'rating < 0'.")
    ] = "",
    edge_feature: Annotated[
        list[str] | None, Option(help="A column that is known before its edge's label; repeat it.")
    ] = None,
    split: Annotated[
        str, Option(help="The keys of `split`, as in 'valid: 2024-01-01, test: 2024-07-01'.")
    ] = "",
    source: Annotated[str, Option(help="The edges' column of sources: a name, 1, 2 or -1.")] = "",
    target: Annotated[str, Option(help="The edges' column of targets.")] = "",
    weight: Annotated[str, Option(help="The edges' column of weights.")] = "",
    time: Annotated[str, Option(help="The edges' column of times, or none.")] = "",
    where: Annotated[
        str, Option(help="SQL for the rows that are edges, such as 'label = 1'; or none.")
    ] = "",
    feature_id: Annotated[str, Option(help="The features' column of ids.")] = "",
    label_id: Annotated[str, Option(help="The labels' column of ids.")] = "",
    header: Annotated[
        bool | None, Option(help="Whether the tables' first rows name their columns.")
    ] = None,
    bipartite: Annotated[
        bool | None, Option(help="Whether sources and targets are two kinds of node.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", help="Any key, as in edges.delimiter=tab.")
    ] = None,
    directed: Annotated[bool | None, Option(help="Whether to keep the direction.")] = None,
    trial: Annotated[bool, Option(help="Import the tables once, to check the config.")] = True,
    slurm: Annotated[bool, Option("--slurm", help="Write slurm/config.yaml.")] = False,
    account: Annotated[str, Option(help="The Slurm account that jobs are charged to.")] = "",
    queue: Annotated[str, Option(help="Slurm's partition.")] = "",
    gpu_queue: Annotated[str, Option(help="Slurm's partition for the jobs with GPUs.")] = "",
    gpu_type: Annotated[str, Option(help="Such as h100, from gpu:h100:4.")] = "",
) -> None:
    """Write a config.yaml, for your files if you name them; or a profile for a Slurm cluster."""
    from hubwarp.config.cluster import Cluster, write_profile

    given = {"account": account, "queue": queue, "gpu_queue": gpu_queue, "gpu_type": gpu_type}
    if any(given.values()) and not slurm:
        raise HubwarpError("the account, queues and GPU type are for a profile; add --slurm")
    cluster = Cluster.parse(given)
    keys: dict[str, object] = {}
    files = dict(edges=edges, features=features, target_features=target_features, labels=labels)
    for role, paths in files.items():
        if paths:
            parts = [_seen_from(folder, path) for path in paths]
            keys[f"{role}.path"] = parts if len(parts) > 1 else parts[0]
    if where:
        keys["edges.where"] = None if where == "none" else where
    columns = {"edges.source": source, "edges.target": target, "edges.weight": weight}
    columns |= {"edges.label.column": edge_label, "features.id": feature_id, "labels.id": label_id}
    keys |= {key: column_given(text) for key, text in columns.items() if text}
    times = {"edges.time": time, "labels.time": label_time}
    keys |= {key: time_given(text) for key, text in times.items() if text}
    if edge_feature:
        keys["edges.features.columns"] = [column_given(each) for each in edge_feature]
    if label_column:
        named = [column_given(each) for each in label_column]
        keys["labels.column"] = named if len(named) > 1 else named[0]
    if header is not None:
        keys |= {f"{role}.header": header for role, path in files.items() if path}
    if bipartite is not None:
        keys["bipartite"] = bipartite
    if database:
        keys["path"] = _seen_from(folder, database)
        keys |= forecast_given(entity, forecast, events, horizon, every)
        if labels and len(labels) == 1 and not (labels[0].suffix or labels[0].exists()):
            keys["labels.from"] = labels[0].name  # It is a table of the database.
            del keys["labels.path"]
    elif entity or forecast or events or horizon or every:
        raise HubwarpError("--entity and a forecast's flags are for a database; add --database")
    keys |= split_given(split) | keys_given(settings or ())
    if database:
        refuse_keys_of_edges(keys, directed=directed)
    if slurm:
        check_new(folder / "slurm" / "config.yaml")
    if not slurm or keys or directed or task:
        _write_config(folder, keys, task, directed=directed, trial=trial)
    if slurm:
        path = write_profile(folder / "slurm", cluster)
        print(f"wrote {path}; give Snakemake `--profile {shlex.quote(str(path.parent))}`")


def _seen_from(folder: Path, path: Path) -> str:
    """Returns a path as a config gives it: relative to the folder in which the workflow runs."""
    if path.is_absolute() or folder.resolve() == Path.cwd():
        return str(path)
    return os.path.relpath(path.resolve(), folder.resolve())


def _write_config(
    folder: Path, keys: dict[str, object], task: str, *, directed: bool | None, trial: bool
) -> None:
    from hubwarp.init.database.starter import database_config
    from hubwarp.init.questions import Question
    from hubwarp.init.starter import starter_config

    path = folder / "config.yaml"
    check_new(path)
    folder.mkdir(parents=True, exist_ok=True)
    first_config = database_config if "path" in keys else partial(starter_config, directed=directed)
    text = ""
    while not text:
        try:
            with chdir(folder), told_for_init(keys):
                text = first_config(keys, trial=trial, task=task, show=show)
        except Question as question:
            if not can_ask():
                raise
            keys = {**keys, **_answer_to(question)}
    write_new(path, text)
    enter = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    print(f"wrote {path}; look it over, and then:\n  {enter}hubwarp run --configfile config.yaml")


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _answer_to(question: "Question") -> Mapping[str, object]:
    """Prompts until the user chooses an answer, and returns the answer's keys."""
    answers = {str(number): answer for number, answer in enumerate(question.answers, 1)}
    show(f"{question.doubt}.")
    for number, answer in answers.items():
        show(f"  {number}  {answer.meaning} ({answer.flags})")
    while (chosen := prompt(f"Which, from 1 to {len(answers)}").strip()) not in answers:
        pass
    return answers[chosen].keys
