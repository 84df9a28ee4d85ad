"""`hubwarp.load_run` opens a finished run, to get predictions and embeddings as DataFrames."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from hubwarp.data.formats.tables.ids import TEXT
from hubwarp.errors import HubwarpError
from hubwarp.files import user_path
from hubwarp.models.model import Model
from hubwarp.prediction.explain import draw
from hubwarp.prediction.finished_run import FinishedRun
from hubwarp.prediction.frames import Table, as_file, scratch_folder, told_for_python
from hubwarp.prediction.predictor import Answer, Predictor
from hubwarp.prediction.question import Question, new_database, new_graph
from hubwarp.runtime.devices import choose_device
from hubwarp.runtime.world import World

Time: TypeAlias = str | float | date | np.datetime64
Database: TypeAlias = Mapping[str, Table] | str | os.PathLike[str]


def load_run(
    run_dir: str | os.PathLike[str],
    *,
    device: torch.device | str = "auto",
    store: str | os.PathLike[str] | None = None,
    trust_code: bool = False,
) -> "LoadedRun":
    """Opens a finished run for prediction.

    Args:
        run_dir: the run's folder, as the `run_dir` column of `summary.csv` names it.
        device: `auto` takes a GPU if there is one, whatever the run was trained on.
        store: the folder of the run's graph store, if it has moved.
        trust_code: whether to execute the custom model's source code that is saved in the run's
            folder, even if nothing outside that folder shows the code to be yours.
    """
    store_dir = None if store is None else user_path(os.fspath(store)).absolute()
    return LoadedRun(user_path(os.fspath(run_dir)).absolute(), store_dir, device, trust_code)


class LoadedRun:
    """Predicts with a finished run.

    Each table that a method takes is a DataFrame or a file, with the columns of the training files.
    """

    def __init__(
        self,
        folder: Path,
        store_dir: Path | None,
        device: torch.device | str,
        trust_code: bool = False,
    ) -> None:
        self._arguments = (folder, store_dir, device, trust_code)
        run = FinishedRun(folder, store_dir, trust_code=trust_code)
        kind, _, index = str(device).partition(":")
        with told_for_python():
            self.settings = run.settings(ranks=1, hosts=1, device=kind)
        self.device = choose_device(kind, "device", int(index or 0))
        self._run = run
        self._predictor = Predictor(run, self.settings)

    def __reduce__(self) -> tuple[type["LoadedRun"], tuple[object, ...]]:
        """Pickles only the constructor's arguments, so unpickling opens the run again."""
        return type(self), self._arguments

    @cached_property
    def model(self) -> Model:
        """Returns the model with the best epoch's weights, in evaluation mode.

        The model is a separate copy, so changing it changes no prediction. A model of events
        can be inspected, but it refuses a whole graph's `edge_index`.
        """
        run = self._run
        trained = run.trained_on()
        model = run.model(run.portable_settings(), trained).to(self.device).eval()
        if trained.events:
            model.register_forward_pre_hook(_refuse_whole_graphs)
        return model

    def predict(
        self,
        nodes: Iterable[object] | None = None,
        *,
        edges: Table | None = None,
        features: Table | None = None,
        target_features: Table | None = None,
        tables: Database | None = None,
        attach: bool = False,
        pairs: Table | None = None,
        top: int | None = None,
        at: Time | None = None,
    ) -> pd.DataFrame:
        """Returns the table that `hubwarp predict` writes, given that command's options.

        Args:
            nodes: the ids of the nodes to predict, in the order wanted, or None for all nodes.
                With `top`, these are the source nodes.
            edges: a new graph's edges, or with `attach` the new edges. Without `edges`,
                the run's own graph is used.
            features: the features of the new graph's nodes, or with `attach` of the new nodes.
            target_features: the features of the target side, if the graph is bipartite.
            tables: for a model of a database, a new one or with `attach` its new rows: a file, a
                folder, or the tables by name.
            attach: whether the tables add to the run's graph, instead of replacing the graph.
            pairs: the pairs of nodes to score as links, or the new edges to label.
            top: for link prediction, the number of targets to recommend to each source.
            at: the time as of which to predict, which is by default the end of the data.
        """
        if top is not None and not (isinstance(top, Integral) and top >= 1):
            raise HubwarpError(f"top is {top!r}; ask for a whole number of at least 1 target")
        if pairs is not None and nodes is not None:
            raise HubwarpError("`pairs` names its own nodes; leave `nodes` out")
        graph = {"edges": edges, "features": features, "target_features": target_features}
        question = Question(attach=attach, nodes=_as_ids(nodes), top=top, at=_as_text(at))
        with self._answer(question, graph, tables, pairs) as answer:
            assert answer.tables is not None
            frame = pa.concat_tables(answer.tables).to_pandas()
        for name in frame.select_dtypes("category"):
            frame[name] = frame[name].astype(frame[name].cat.categories.dtype)
        return _in_order(frame, answer.asked_ids, "source" if top else "node")

    def embeddings(
        self,
        nodes: Iterable[object] | None = None,
        *,
        edges: Table | None = None,
        features: Table | None = None,
        target_features: Table | None = None,
        tables: Database | None = None,
        attach: bool = False,
        at: Time | None = None,
    ) -> pd.DataFrame:
        """Returns each node's embedding, indexed by `node`, and on a bipartite graph by `side`."""
        graph = {"edges": edges, "features": features, "target_features": target_features}
        question = Question(attach=attach, nodes=_as_ids(nodes), embed=True, at=_as_text(at))
        with self._answer(question, graph, tables, None) as (_, asked_ids, names, values):
            frame = pd.DataFrame(np.array(values)).add_prefix("embedding_")
        assert names is not None
        index = names.columns()
        frame = frame.assign(**index).iloc[names.order()].reset_index(drop=True)
        return _in_order(frame, asked_ids, "node").set_index(list(index))

    def explain(
        self,
        node: object,
        *,
        at: Time | None = None,
        label: object = None,
        figure: str | os.PathLike[str] | None = None,
    ) -> pd.DataFrame:
        """Returns the columns and the neighbours that moved one prediction.

        The table has the columns `kind`, `name` and `importance`, the largest first. An importance
        is the support that the prediction loses without that column or that edge. The table's
        `attrs` hold the `subject` that is explained, and the importance's `unit`.

        Args:
            node: the id of a node of the run's own graph, or for a model of links or of edges'
                labels, the ids of a source and a target.
            at: the time as of which to predict, which is by default the end of the data.
            label: the class, label or numeric target to explain, in place of the predicted one.
            figure: a `.png` or `.pdf` file for the picture, which is written in both formats.
        """
        given = node.tolist() if hasattr(node, "tolist") else node
        ends = given if isinstance(given, tuple | list) else [given]
        if not all(isinstance(each, str | Real) for each in ends):
            raise HubwarpError(
                f"`node` is a {type(node).__name__}; give the id of one node, or a pair of ids"
            )
        ids = [str(each) for each in ends]
        named = None if label is None else str(label)
        with told_for_python(), scratch_folder() as scratch:
            explanation = self._predictor.explain(ids, _as_text(at), named, scratch)
        if figure is not None:
            draw(explanation, user_path(os.fspath(figure)))
        frame = explanation.table.to_pandas()
        frame.attrs = {"subject": explanation.subject, "unit": explanation.unit}
        return frame

    @contextmanager
    def _answer(
        self,
        question: Question,
        graph: dict[str, Table | None],
        tables: Database | None,
        pairs: Table | None,
    ) -> Iterator[Answer]:
        """Yields the predictor's answer, with any DataFrames written to temporary files for it."""
        with told_for_python(), scratch_folder() as scratch:
            given = {role: each for role, each in graph.items() if each is not None}
            paths = {role: [as_file(each, role, scratch)] for role, each in given.items()}
            if paths and "edges" not in paths:
                raise HubwarpError("new features need their graph; give `edges` too")
            if paths:
                question = question._replace(source=new_graph(**paths))
            if paths and tables is not None:
                raise HubwarpError("give a new graph as `edges` or as `tables`, and not as both")
            if isinstance(tables, Mapping):
                files = {name: as_file(each, name, scratch) for name, each in tables.items()}
                question = question._replace(source=new_database(files))
            elif tables is not None:
                question = question._replace(
                    source=new_database(as_file(tables, "tables", scratch))
                )
            if pairs is not None:
                question = question._replace(pairs=as_file(pairs, "pairs", scratch))
            yield self._predictor.answer(question, World(self.device), scratch)


def _refuse_whole_graphs(model: torch.nn.Module, inputs: object) -> None:
    raise HubwarpError(
        "the model was trained on events, and reads each example's own past, which an edge_index "
        "does not hold; call the run's `predict` or `embeddings`"
    )


def _as_text(at: Time | None) -> str | None:
    return None if at is None else str(at)


def _as_ids(nodes: Iterable[object] | None) -> pa.Array | None:
    """Returns one id or many as an array of text, and None if all nodes are wanted."""
    if nodes is None:
        return None
    given = nodes.tolist() if hasattr(nodes, "tolist") else nodes
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not listed:
        raise HubwarpError("`nodes` is empty; name some ids, or leave it out for all nodes")
    if all(isinstance(each, bool) for each in listed):
        raise HubwarpError("`nodes` is a mask; give the ids that it selects, as in ids[mask]")
    return pa.array([str(each) for each in listed], TEXT)


def _in_order(frame: pd.DataFrame, ids: np.ndarray | None, column: str) -> pd.DataFrame:
    """Returns the rows whose `column` holds one of the ids, in the order of the ids."""
    if ids is None:
        return frame
    return pd.DataFrame({column: ids}, dtype=frame[column].dtype).merge(frame, on=column)
