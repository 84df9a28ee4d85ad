"""This module writes a first config, with comments, for the user's files."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from hubwarp.config.sources import TablesSource
from hubwarp.config.tables import FEATURE_KEYS
from hubwarp.config.tasks import TASK_TERMS
from hubwarp.data.formats.tables.table import Table
from hubwarp.errors import HubwarpError, suggest
from hubwarp.init.archives import survey_archive
from hubwarp.init.draft import Draft
from hubwarp.init.experiments import experiments
from hubwarp.init.survey import TableSurvey
from hubwarp.init.trial import held_log, import_on_trial
from hubwarp.init.understood import Imported, understood
from hubwarp.init.wording import comment, config_text, spelt
from hubwarp.progress import log

_SYNTHETIC = """\
mine: {format: synthetic, nodes: 2000, classes: 4, features: 16}  # a synthetic graph, to try out
# For your own graph, write this in its place:
# mine:
#   format: tables
#   edges: edges.csv        # a source and a target a row
#   features: features.csv  # an id and numbers a row; without it, structural features
#   labels: {path: labels.csv, id: id, column: label}
#   normalize: standard
"""
_FILTERS = {
    "edges.where": "an edge needs an id at both ends",
    **{f"{key}.where": "a row of totals is no node" for key in (*FEATURE_KEYS, "labels")},
}
"""An error about one of these keys comes with a condition that leaves the faulty rows out."""
_OF_ANY_FORMAT = re.compile(r"honest_columns|normalize|dtype|fold|split\.(train|valid|test|seed)")
"""These keys may be given with a whole data set too."""
_ENDS = ("edges.source", "edges.target")
_ORDER = (
    "format",
    "path",
    "edges",
    "bipartite",
    "features",
    "target_features",
    "first_id",
    "unknown_nodes",
    "labels",
    "split",
)


def starter_config(
    keys: Mapping[str, object],
    *,
    directed: bool | None = None,
    trial: bool = True,
    task: str = "",
    show: Callable[[str], object] = print,
) -> str:
    """Returns a first config as YAML text, and gives `show` a table of how the files were read.

    `keys` are dotted keys of the data set, which are taken as they are. `edges.path` alone may be a
    whole data set. With `trial`, the data set is imported to see what further keys it needs. By
    default the labels tell the `task`. What the files leave open raises a `Question`.
    """
    if task not in ("", *TASK_TERMS):
        raise HubwarpError(f"'{task}' is not a task; {suggest(task, TASK_TERMS)}")
    if not keys:
        synthetic = Draft({"format": "synthetic"}, task)
        return config_text(_SYNTHETIC.splitlines(), experiments(synthetic, None))
    if "edges.path" not in keys:
        raise HubwarpError("a graph needs edges; name the file that lists them")
    # An edge always has two ends, so None leaves them to be found.
    keys = {key: value for key, value in keys.items() if value is not None or key not in _ENDS}

    filters: list[tuple[str, str]] = []
    while True:
        draft = _first_draft(keys, task, directed)
        _add_filters(draft, filters)
        try:
            tables, imported = _survey(draft, trial)
            break
        except HubwarpError as fault:
            found_filter = (fault.key, str(fault.value))
            if fault.key not in _FILTERS or not fault.value or found_filter in filters:
                raise
            filters.append(found_filter)
            log.warning("%s; `%s` now leaves such rows out", fault.cause, fault.key)
    show(understood(draft, tables, imported))
    listed = {f"{key}.columns" for key in FEATURE_KEYS} & draft.values.keys()
    if not trial and listed - set(draft.given):
        draft.suggest("honest_columns", [], "so that import leaves out what gives the label away")
    found = imported.record if imported else None
    dataset = ["mine:", *(f"  {line}" for line in _lines(draft))]
    return config_text(dataset, experiments(draft, found))


def _first_draft(keys: Mapping[str, object], task: str, directed: bool | None) -> Draft:
    edges = keys["edges.path"]
    whole = survey_archive(Path(edges)) if isinstance(edges, str) else None
    others = {key: value for key, value in keys.items() if key != "edges.path"}
    if whole and not all(_OF_ANY_FORMAT.fullmatch(key) for key in others):
        raise HubwarpError(f"{edges} is a whole data set; give no tables or columns with it")
    if whole:
        for key, value in others.items():
            whole.suggest(key, value)
    draft = whole or Draft({"format": "tables", **keys})
    draft.task = task or draft.task
    draft.suggest("directed", bool(directed), "if true, a target reads its sources only")
    if directed is not None:
        draft.given.add("directed")
    return draft


def _add_filters(draft: Draft, filters: Sequence[tuple[str, str]]) -> None:
    """Adds conditions to the `where` of their keys. Labels may lie in a table of features."""
    values = draft.values
    for key, condition in filters:
        keys = [key]
        if key != "edges.where":
            # The survey may find that the file under `features` is of the labels or the targets.
            path = values.get(key.replace(".where", ".path"), values.get("features.path"))
            roles = (*FEATURE_KEYS, "labels")
            keys = [f"{role}.where" for role in roles if values.get(f"{role}.path", "") == path]
        for each in keys:
            values[each] = f"({values[each]}) AND {condition}" if each in values else condition
            draft.notes[each] = [_FILTERS[key]]


def _survey(draft: Draft, trial: bool) -> tuple[dict[str, Table], Imported | None]:
    """Completes the draft, and returns its tables and the trial's import, if there is one."""
    ends = None
    tables = {}
    if draft.values["format"] == "tables":
        survey = TableSurvey(draft)
        with held_log():
            survey.run()
        TablesSource.parse(draft.source())
        ends = survey.ends
        tables = survey.tables()
    imported = None
    if trial and draft.values["format"] in ("tables", "npz"):
        imported = import_on_trial(draft, ends)
        found = imported.record
        if found.weighted and found.counts.repeats_removed and draft.table("edges"):
            _note_repeats(draft, found.counts.repeats_removed)
    for warning in draft.warnings:
        log.warning("%s", warning)
    return tables, imported


def _note_repeats(draft: Draft, count: int) -> None:
    if "edges.repeats" not in draft.values:
        note = f"{count:,} rows repeat an edge and count once; `repeats: sum` would add them"
        draft.notes["edges"].append(note)
        log.info("edges: %s", note)


def _lines(draft: Draft) -> Iterator[str]:
    def note(key: str) -> str:
        return "; ".join(draft.notes.get(key, ()))

    def line(key: str, text: str) -> str:
        return f"{text}  {comment(note(key))}" if note(key) else text

    source = draft.source()
    for key in dict.fromkeys([*_ORDER, *source]):
        if key not in source:
            if note(key):
                yield comment(f"{key}: {note(key)}")
            continue
        value = source[key]
        if isinstance(value, dict):
            yield line(key, f"{key}:")
            for name in sorted(value, key=lambda name: name != "path"):
                yield line(f"{key}.{name}", f"  {name}: {spelt(value[name])}")
        else:
            yield line(key, f"{key}: {spelt(value)}")
