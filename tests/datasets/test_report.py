import logging

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from hubwarp.progress import log
from tables_support import frames, imported

GRAPH = frames(range(200))


@pytest.fixture
def logged(caplog, monkeypatch):
    monkeypatch.setattr(log, "propagate", True)
    monkeypatch.setattr(log, "handlers", [])
    caplog.set_level(logging.INFO, log.name)
    return caplog


def test_the_counts_equal_those_of_networkx(tmp_path, logged):
    edges = pd.concat(
        [GRAPH.edges[:150], GRAPH.edges[:7], pd.DataFrame({"source": [5], "target": 5})]
    )
    meta = imported(tmp_path, GRAPH._replace(edges=edges.assign(year=1))).meta
    loops = int((edges["source"] == edges["target"]).sum())
    graph = nx.empty_graph(200)
    graph.add_edges_from((u, v) for u, v in edges.to_numpy() if u != v)
    repeats, isolated = len(edges) - loops - graph.size(), nx.number_of_isolates(graph)
    assert list(dict(meta.counts).values()) == [96, 32, 32, loops, repeats, isolated]
    assert meta.class_counts == GRAPH.labels["label"].value_counts().sort_index().tolist()
    degrees = sorted(degree for _, degree in graph.degree)
    assert list(dict(meta.degree).values()) == pytest.approx(
        [np.mean(degrees), degrees[100], degrees[-1], sum(degrees[-2:]) / sum(degrees)]
    )
    for part in (
        f"repeats removed {repeats}, isolated {isolated}",
        "'café' 54",
        "degree skew",
        "not used: 'year'",
    ):
        assert part in logged.text


def test_a_word_among_numbered_nodes_is_pointed_out(tmp_path, logged):
    imported(tmp_path, {"edges": GRAPH.edges.to_csv(index=False) + "Total,7\n"})
    assert "'Total' is a node too" in logged.text


def test_labels_that_nearly_match_are_pointed_out(tmp_path, logged):
    labels = pd.DataFrame({"id": range(200), "label": ["spam", "ham", "ham", "Spam."] * 50})
    assert len(imported(tmp_path, GRAPH._replace(labels=labels)).classes) == 3
    assert "'spam' and 'Spam.' in column 'label' are taken as different" in logged.text


@pytest.mark.parametrize(
    ("counts", "metric", "advised"),
    [
        ([100, 100], "roc_auc", False),
        ([196, 4], "roc_auc", True),
        ([180, 10, 10], "macro_f1", True),
        ([179, 11, 10], "accuracy", True),
        ([80, 60, 60], "accuracy", False),
    ],
)
def test_the_metric_suits_the_classes(tmp_path, logged, counts, metric, advised):
    labels = pd.DataFrame({"id": range(200), "label": np.repeat(range(len(counts)), counts)})
    store = imported(tmp_path, GRAPH._replace(labels=labels))
    assert store.meta.metric == metric
    assert f"default metric is {metric}" in logged.text
    assert ("`train.class_weight: balanced`" in logged.text) == advised
    assert len(set(store.labels[store.nodes_in("valid")])) == len(counts)
