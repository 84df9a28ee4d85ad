"""This module writes a first config, with comments, for a relational database."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hubwarp.data.leaks.handling import LabelLeak, honest_columns
from hubwarp.data.stage import import_unless_leaky
from hubwarp.errors import HubwarpError
from hubwarp.init.database.labels import example_labels
from hubwarp.init.database.survey import DatabaseSurvey
from hubwarp.init.database.understood import are_edges, reasons, understood
from hubwarp.init.experiments import database_experiment
from hubwarp.init.trial import held_log
from hubwarp.init.wording import comment, config_text, spelt, split_details
from hubwarp.progress import log
from hubwarp.scratch import scratch_in
from hubwarp.store.record import StoreRecord
from hubwarp.store.store import GraphStore

_NOTES = {
    "honest_columns": "those that stay although they seem to tell the label or the future",
    "split": "`valid` and `test` may be shares, or the times at which they begin",
}


def database_config(
    keys: Mapping[str, object],
    *,
    trial: bool = True,
    task: str = "",
    show: Callable[[str], object] = print,
) -> str:
    """Returns a first config as YAML text, and gives `show` the schema as it was understood.

    `keys` are dotted keys of the data set, with its `path`. With `trial`, a data set that has
    labels is imported once. What the files leave open raises a `Question`.
    """
    if task not in ("", "classification", "regression"):
        raise HubwarpError(f"a database has no task '{task}'; give classification or regression")
    with held_log() as warnings:
        survey = DatabaseSurvey(keys, task)
        database = survey.run()
        survey.choose_active(database)
        found, split = _import_on_trial(survey) if trial and survey.labels else (None, [])
        schema = understood(survey, database, found, split)
        example = {} if survey.labels else example_labels(survey.tables, database)
    for warning in dict.fromkeys(warnings):
        log.warning("%s", warning)
    show(schema)
    dataset = ["mine:", *(f"  {line}" for line in _lines(survey, example))]
    entity = survey.entity or example["table"]
    experiment = database_experiment(
        survey.task, _has_features_two_hops_from(entity, survey), found
    )
    return config_text(dataset, experiment)


def _import_on_trial(survey: DatabaseSurvey) -> tuple[StoreRecord, list[str]]:
    """Imports the data set without the columns that import refuses.

    Returns the store's record, and the `split_details`.
    """
    while True:
        dataset = survey.dataset()
        try:
            with scratch_in(Path()) as scratch:
                import_unless_leaky(dataset, scratch / "store", honest_columns(dataset.source))
                store = GraphStore(scratch / "store")
                record = store.meta
                split = split_details(store)
            break
        except HubwarpError as fault:
            before = (survey.task, survey.source())
            _mend(survey, fault)
            if (survey.task, survey.source()) == before:
                raise
    survey.task = dataset.task
    # With the examples' times, import may find further columns that tell the future.
    for node_type in () if record.structural else record.node_types:
        table = survey.tables[node_type.name]
        kept = (node_type.features and node_type.features.columns) or []
        for at in [at for at in table.features if table.table.names[at] not in kept]:
            table.leave_out(at, "it tells the future")
    return record, split


def _mend(survey: DatabaseSurvey, fault: HubwarpError) -> None:
    table = survey.tables.get(fault.key.removeprefix("tables."))
    if fault.key == "task":
        survey.task = survey.task or str(fault.value)
    elif table and isinstance(fault, LabelLeak):
        for name in fault.names:
            table.unlink(table.table.require(name, table.key), "it gives the label away")
        log.warning("%s: %s, and is left out", table.key, fault.cause)
    elif table and fault.column and "columns" not in table.given:
        table.leave_out(table.table.require(fault.column, table.key), fault.cause)


def _has_features_two_hops_from(entity: str, survey: DatabaseSurvey) -> bool:
    links = []
    for name, table in survey.tables.items():
        targets = list(table.references.values())
        links += [targets] if are_edges(table, survey) else [[name, each] for each in targets]
    near = {name for link in links if entity in link for name in link}
    far = {name for link in links if near.intersection(link) for name in link} - near
    return any(survey.tables[name].features for name in far)


def _lines(survey: DatabaseSurvey, example: Mapping[str, Any]) -> Iterator[str]:
    for key, value in survey.source().items():
        if key != "tables":
            yield f"{key}: {spelt(value)}" + (f"  {comment(_NOTES[key])}" if key in _NOTES else "")
            continue
        yield "tables:"
        for name, section in value.items():
            yield f"  {spelt(name)}:"
            yield from (f"    {each}: {spelt(given)}" for each, given in section.items())
            yield from (
                f"    {comment(f'left out: {each}')}" for each in reasons(survey.tables[name])
            )
        yield from (
            f"  {comment(f'{name} is left out; {why}')}" for name, why in survey.unused.items()
        )
    if example:
        yield "# Say what to predict: a forecast, a `column` of a table, or a `path` to labels."
        yield comment(f"labels: {spelt(example)}")
