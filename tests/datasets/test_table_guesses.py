"""Where a config names no columns, the likely ones are taken, or the import stops."""

import numpy as np
import pandas as pd
import pytest

from hubwarp.errors import HubwarpError
from support import edge_pairs
from tables_support import frames, imported

GRAPH = frames()
EDGES = GRAPH.edges.set_axis(["payer", "payee"], axis=1)
WORDS = "n" + EDGES.astype(str)
ROWS = np.arange(len(EDGES))


@pytest.mark.parametrize(
    ("edges", "at", "cells"),
    [
        (EDGES, 0, [f"2024-01-{n % 28 + 1:02}" for n in ROWS]),
        (EDGES, 0, ROWS),
        (EDGES, 0, 1_700_000_000 + 7 * ROWS),
        (EDGES, 0, ROWS / 7),
        (WORDS, 1, np.resize(["pays", "owes"], len(ROWS))),
    ],
    ids=["date", "row number", "time", "amount", "relation"],
)
def test_a_further_column_may_follow_the_ends_but_is_not_taken_for_one(tmp_path, edges, at, cells):
    table = edges.assign(further=cells)
    store = imported(tmp_path / "last", {"edges": table}, directed=True)
    assert set(edge_pairs(store.csr, store.ids)) == {(u, v) for u, v in edges.to_numpy() if u != v}
    table.insert(at, "further", table.pop("further"))
    with pytest.raises(HubwarpError, match=r"not clear which of .* are an edge's ends"):
        imported(tmp_path, {"edges": table})


TEAMS = pd.DataFrame({"date": "2024-01-31", "a": np.arange(60) % 20, "b": np.arange(60) * 7 % 19})
NAMED = "team " + TEAMS[["a", "b"]].astype(str)


@pytest.mark.parametrize(
    "columns", [("home_team", "away_team"), ("HomeTeam", "AwayTeam"), ("player1", "player2")]
)
def test_ends_that_share_their_values_and_differ_by_a_word_are_found(tmp_path, columns):
    table = TEAMS.rename(columns={"a": "home_score", "b": "away_score"})
    table[list(columns)] = NAMED
    store = imported(tmp_path, {"edges": table}, directed=True)
    assert set(edge_pairs(store.csr, store.ids)) == {(u, v) for u, v in NAMED.to_numpy() if u != v}


@pytest.mark.parametrize("others", [("home_score", "away_score"), ("winner_city", "loser_city")])
def test_other_twins_are_no_ends_and_no_date_is_offered(tmp_path, others):
    table = TEAMS[["date"]].assign(winner=NAMED["a"], loser=NAMED["b"])
    table[list(others)] = TEAMS[["a", "b"]] if "home_score" in others else NAMED + " town"
    with pytest.raises(HubwarpError, match="not clear which of 'winner', 'loser', "):
        imported(tmp_path, {"edges": table})


@pytest.mark.parametrize("matrix", [np.eye(12, k=1, dtype=int), EDGES.to_numpy().T])
def test_a_matrix_is_no_edge_list(tmp_path, matrix):
    with pytest.raises(HubwarpError, match="seems to be a matrix"):
        imported(tmp_path, {"edges": pd.DataFrame(matrix).to_csv(index=False, header=False)})


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"labels": GRAPH.labels.assign(label=range(24))}, "are names, not classes"),
        (
            {"labels": GRAPH.labels.rename(columns={"label": "kind"}).assign(x=1, y=[1, 2] * 12)},
            "not clear which of .* holds the labels",
        ),
        ({"features": GRAPH.features.assign(val_mask=True)}, "the train split is empty"),
    ],
)
def test_names_coordinates_and_masks_are_not_learnt(tmp_path, changes, says):
    with pytest.raises(HubwarpError, match=says):
        imported(tmp_path, GRAPH._replace(**changes))


@pytest.mark.parametrize("graph", [GRAPH, frames([f"n{n}" for n in range(30)])])
def test_a_row_of_totals_among_the_features_is_refused_by_name(tmp_path, graph):
    features = graph.features.to_csv(index=False) + "Total,1,2,3"
    with pytest.raises(HubwarpError, match=r"line 32: 'Total' is in no edge.*`features.where`"):
        imported(tmp_path, graph._replace(features=features))
