"""`hubwarp.load_run`: a trained model's answers, as DataFrames."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from hubwarp.config.sources import TablesSource
from hubwarp.config.tables import QUOTED_KEY
from hubwarp.datasets.tables.ids import TEXT, settled
from hubwarp.errors import HubwarpError
from hubwarp.evaluation.predictor import Answer, Predictor, Question
from hubwarp.evaluation.run import FinishedRun
from hubwarp.graph.store import SIDES
from hubwarp.models.model import Model
from hubwarp.runtime.devices import choose_device
from hubwarp.runtime.world import World

Table: TypeAlias = pd.DataFrame | str | os.PathLike[str]


def load_run(
    run_dir: str | os.PathLike[str],
    *,
    device: torch.device | str = "auto",
    store: str | os.PathLike[str] | None = None,
) -> "LoadedRun":
    """Opens the `run_dir` of a row of `summary.csv`.

    Args:
        device: `auto` takes a GPU if there is one, whatever the run was trained on.
        store: the folder of the run's graph store, if it has moved.
    """
    store_dir = None if store is None else Path(store).absolute()
    return LoadedRun(FinishedRun(Path(run_dir).absolute(), store_dir), device)


class LoadedRun:
    """A finished run. A table is a DataFrame or a file, with the columns of the training files."""

    def __init__(self, run: FinishedRun, device: torch.device | str) -> None:
        kind, _, index = str(device).partition(":")
        self.settings = run.settings(ranks=1, hosts=1, device=kind)
        self.device = choose_device(kind, "device", int(index or 0))
        self._run, self._predictor = run, Predictor(run, self.settings)

    @cached_property
    def model(self) -> Model:
        """With the best epoch's weights, in evaluation mode. Changing it changes no prediction."""
        return self._run.model(self.settings, self._run.trained_on()).to(self.device).eval()

    def predict(
        self,
        nodes: Iterable[object] | None = None,
        *,
        edges: Table | None = None,
        features: Table | None = None,
        target_features: Table | None = None,
        attach: bool = False,
        pairs: Table | None = None,
        top: int | None = None,
    ) -> pd.DataFrame:
        """The table of `hubwarp predict`, whose options these are.

        Args:
            nodes: ids, in the order in which their rows are wanted; with `top`, of the sources.
            edges: those of a new graph, or with `attach` those of new nodes in the run's own.
        """
        if top is not None and not (isinstance(top, Integral) and top >= 1):
            raise HubwarpError(f"top is {top!r}; ask for a whole number of at least 1 target")
        if pairs is not None and nodes is not None:
            raise HubwarpError("`pairs` names its own nodes; leave `nodes` out")
        tables = {"edges": edges, "features": features, "target_features": target_features}
        question = Question(attach=attach, nodes=_as_ids(nodes), top=top)
        with self._answer(question, tables, pairs) as answer:
            assert answer.tables is not None
            frame = pa.concat_tables(answer.tables).to_pandas()
        for name in frame.select_dtypes("category"):
            frame[name] = frame[name].astype(frame[name].cat.categories.dtype)
        return _in_order(frame, question.nodes, "source" if top else "node")

    def embeddings(
        self,
        nodes: Iterable[object] | None = None,
        *,
        edges: Table | None = None,
        features: Table | None = None,
        target_features: Table | None = None,
        attach: bool = False,
    ) -> pd.DataFrame:
        """A row of numbers for each node, indexed by `node`, and on a bipartite graph by `side`."""
        tables = {"edges": edges, "features": features, "target_features": target_features}
        question = Question(attach=attach, nodes=_as_ids(nodes), embed=True)
        with self._answer(question, tables, None) as (_, ids, sides, values):
            frame = pd.DataFrame(np.array(values)).add_prefix("embedding_")
        index = {"node": ids} | ({} if sides is None else {"side": np.array(SIDES)[sides]})
        frame = frame.assign(**index).sort_values(list(index)[::-1], ignore_index=True)
        return _in_order(frame, question.nodes, "node").set_index(list(index))

    @contextmanager
    def _answer(
        self, question: Question, tables: dict[str, Table | None], pairs: Table | None
    ) -> Iterator[Answer]:
        with _scratch_folder() as scratch:
            given = {name: each for name, each in tables.items() if each is not None}
            paths = {name: _as_file(each, name, scratch) for name, each in given.items()}
            if paths and "edges" not in paths:
                raise HubwarpError("new features need their graph; give `edges` too")
            if paths:
                sides = {"bipartite": True} if "target_features" in paths else {}
                source = TablesSource.parse({"format": "tables", **paths, **sides})
                question = question._replace(source=source)
            if pairs is not None:
                question = question._replace(pairs=Path(_as_file(pairs, "pairs", scratch)))
            yield self._predictor.answer(question, World(self.device), scratch)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Errors do not name it, since the caller never saw it."""
    with tempfile.TemporaryDirectory(prefix="hubwarp-") as folder:
        try:
            yield Path(folder)
        except HubwarpError as error:
            told = str(error).replace(folder + os.sep, "")
            if QUOTED_KEY.search(told):
                told += "\nload_run takes no such key of a config, so change the table itself"
            raise HubwarpError(told) from None


def _as_file(table: Table, role: str, folder: Path) -> str:
    """A frame goes through the reader of files, so that it is prepared in the very same way."""
    if isinstance(table, str | os.PathLike):
        return os.fspath(table)
    if not isinstance(table, pd.DataFrame):
        raise HubwarpError(f"{role} is a {type(table).__name__}; give a DataFrame or a path")
    path = folder / f"the {role} DataFrame"
    if role == "edges" and table.empty:  # A frame of no records has no columns either.
        table = pd.DataFrame(columns=SIDES)
    levels = [name for name in table.index.names if name is not None and name not in table]
    sparse = {
        name: kind.subtype
        for name, kind in table.dtypes.items()
        if isinstance(kind, pd.SparseDtype)
    }
    try:
        table.astype(sparse).reset_index(levels).rename(columns=str).to_parquet(path, index=False)
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise HubwarpError(
            f"{path.name} cannot be read ({error}); give each column one name and one type, or "
            "leave it out"
        ) from None
    return str(path)


def _as_ids(nodes: Iterable[object] | None) -> pa.Array | None:
    if nodes is None:
        return None
    if isinstance(nodes, str) or not isinstance(nodes, Iterable):
        nodes = [nodes]
    listed = nodes.tolist() if hasattr(nodes, "tolist") else nodes
    return pa.array([str(each) for each in listed], TEXT)


def _in_order(frame: pd.DataFrame, ids: pa.Array | None, column: str) -> pd.DataFrame:
    """The rows that have each of the ids in turn in that column."""
    if ids is None:
        return frame
    wanted = (settled(ids) if frame[column].dtype.kind == "i" else ids).to_pandas()
    return wanted.astype(frame[column].dtype).to_frame(column).merge(frame, on=column)
