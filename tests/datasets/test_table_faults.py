"""A fault names the file, the line and the fix."""

import gzip
import io
import json
import pickle
import tracemalloc

import numpy as np
import pytest

from hubwarp.errors import HubwarpError
from tables_support import imported

EDGES = "source,target\n" + "".join(f"{n},{n + 1}\n" for n in range(9))
FEATURES = "id,a,b\n" + "".join(f"{n},{n}.5,1\n" for n in range(10))
LABELS = "id,label\n" + "".join(f"{n},{'xy'[n % 2]}\n" for n in range(9))
SPLIT = "id,split\n0,train\n1,valid\n2,test\n"
WEIGHTED = "source,target,weight\n0,1,2\n1,2,3\n"
MATRIX = "%%MatrixMarket matrix coordinate pattern general\n"


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("block", [23, 2**20])
@pytest.mark.parametrize(
    ("changes", "says"),
    [
        (
            {"edges": EDGES + "\n# c\n3,77\n"},
            "edges.csv, line 13: there is no node '77'; .*add the node to .*features.csv",
        ),
        ({"edges": EDGES + "3,007\n"}, "line 11: there is no node '007', but there is '7'"),
        ({"edges": EDGES + "3,\n"}, "line 11: column 'target' has no id; fill"),
        ({"edges": EDGES + "3,4,5\n"}, "line 11: the row has 3 cells, but the table has 2"),
        ({"edges": EDGES + "3\n"}, "line 11: the row has 1 cells"),
        ({"edges": EDGES + '3,"4\n5,6\n7,"8"\n'}, "line 11: a quote opens and is not closed"),
        ({"edges": EDGES + "3," + "x" * 1001}, "line 11: the id .* longer than 1,000"),
        (
            {"edges": (EDGES, {"source": "sorce"})},
            "no column 'sorce' .did you mean 'source'..; correct `edges.source`",
        ),
        ({"edges": "id,a,b\n1,2,3\n"}, "set `edges.source` and `edges.target`"),
        ({"edges": "1\n2\n"}, "needs a column of sources and another of targets"),
        ({"edges": "source,target\n"}, "has a header but no edges"),
        ({"edges": EDGES + '3,"a\nb"\n'}, r"line 11: there is no node 'a\\nb'"),
        ({"edges": "\n"}, "edges.csv has no rows"),
        ({"edges": "<!DOCTYPE html><p>404"}, "is a web page"),
        ({"edges": pickle.dumps([0, 1])}, "is binary, of an unknown format"),
        ({"edges": EDGES * 9 + "3,4\0\n"}, "is not a text file"),
        ({"edges": gzip.compress(EDGES.encode())[:-9]}, "edges.csv cannot be read"),
        (
            {"edges": "ann,bob\ncy,di\n", "features": None, "labels": None},
            "line 1: .* set the table's `header`",
        ),
        ({"edges": WEIGHTED + "2,3,-1\n"}, "line 4: the weight -1 is below 0"),
        ({"edges": WEIGHTED + "2,3,\n"}, "line 4: column 'weight' is empty"),
        (
            {"edges": WEIGHTED + "1,0,5\n"},
            "line 2 and line 4: the edge from 0 to 1 .* different weights; set `edges.repeats`",
        ),
        ({"edges": MATRIX + "10 10 2\n1 2\n"}, "has 1 entries, but its head says 2"),
        ({"edges": MATRIX + "10 10 2\n1 2\n0 3\n"}, "line 4: the entry lies outside"),
        ({"edges": "\x1b[0m" + MATRIX + "10 10 1\n1 2\n"}, "has a damaged head"),
        ({"edges": MATRIX + "11 11 1\n1 2\n"}, "has 11 rows, but .* has 10"),
        (
            {"edges": MATRIX + "10 10 1\n1 2\n", "features": None, "labels": "id,y\n2,a\n3,b\n"},
            "set `first_id`",
        ),
        (
            {"features": FEATURES + "10,NaN,1\n"},
            "features.csv, line 12: column 'a' is NaN; replace",
        ),
        (
            {"features": FEATURES + "10,1,red\n"},
            "line 12: column 'b' is 'red'.*`features.categorical`",
        ),
        ({"features": FEATURES + "10,1,1e39\n"}, "line 12: .* float32 can hold"),
        ({"features": FEATURES + '10,1,"1,234"\n'}, "line 12: .*'1,234'.*`decimal`"),
        ({"features": FEATURES + "3.0,1,1\n"}, "line 12: the id '3.0' is on line 5 too"),
        ({"features": FEATURES.replace("a,b", "a,a")}, "two columns named 'a'"),
        ({"features": FEATURES.replace("a,b", "a")}, "line 2: the row has 3 cells"),
        ({"features": "id,a\n"}, "has a header but no rows"),
        ({"features": (LABELS, {"columns": "label"})}, "would give the labels or the split away"),
        ({"features": npy(np.zeros((9, 2)))}, "line 10: there is no node '9'.*`first_id`"),
        ({"features": npy(np.full((10, 2), np.inf))}, r"element \[0, 0\] is inf"),
        ({"features": npy(np.array([{}] * 10))}, "not safe to load"),
        ({"features": '{"0": [1],\n"1": [2,]}'}, "line 2, column .*: this is not JSON"),
        ({"features": '{"0": [1], "0": [2, 3]}'}, "has the id '0' twice"),
        ({"features": '{"0": [0.5]}'}, "node '0': expected a list of feature numbers"),
        ({"features": json.dumps([[0, 1, 0, 0]] * 10)}, "seem to be values"),
        (
            {"labels": LABELS + "2,y\n"},
            "labels.csv, line 11: the id '2' has another label on line 4",
        ),
        ({"labels": "id,label\n"}, "has a header but no rows"),
        ({"labels": "a,b\n" + "0,1\n1,1\n" * 5}, "neither of the columns 'a', 'b' looks like ids"),
        (
            {"labels": LABELS + "Total,9\n", "features": None},
            "line 11: 'Total' is in no edge, so it seems to be a row of totals",
        ),
        ({"features": FEATURES + "10,1,16.09.2024\n"}, "line 12: .* a date; .*`features.dates`"),
        ({"edges": "1::2\n2::3\n"}, "one column, .* '2::3'; set `edges.delimiter`"),
        ({"edges": "0 1 2 3\n1 2\n2 0 5\n"}, "set `edges.adjacency` to true"),
        ({"edges": '"a,b\n1,2\n'}, "its quotes stay open"),
        ({"labels": LABELS + "12,y\n"}, "labels.csv, line 11: there is no node '12'"),
        (
            {"labels": LABELS + "09,y\n", "features": None},
            "line 11: no edge has '09', but one has '9'",
        ),
        ({"labels": "id,label\nu1,x\nu2,y\n", "features": None}, "nor any other id occurs in"),
        ({"labels": LABELS.replace("y", "x")}, "every label is 'x'"),
        ({"labels": "id,label\n1,\n"}, "has no labels"),
        ({"labels": "id,label\n1,x\n2,y\n"}, "split is empty, as only 2 nodes"),
        ({"labels": LABELS.replace("x", "EU").replace("y", "NA")}, "line 3: 'NA' may be a class"),
        ({"labels": FEATURES + " "}, "not clear which of 'id', 'a', 'b' holds the labels"),
        (
            {"labels": (FEATURES + " ", {"column": ["a", "b"]})},
            "line 2: column 'a' is '0.5'; .* 0, 1",
        ),
        (
            {"labels": (LABELS, {"positive": "z"})},
            "no label 'z' for `labels.positive`; choose from x, y",
        ),
        ({"labels": "label\nx\ny\n"}, "has no ids and 2 rows, but there are 10 nodes"),
        (
            {"labels": "x\ny\n" * 5, "features": FEATURES.replace("0,0.5,1\n", "") + "0,1,1\n"},
            "may follow the nodes' numbers or",
        ),
        (
            {"split": SPLIT + "0,test\n"},
            "split.csv, line 5: the id '0' is in test, and in train on line 2",
        ),
        (
            {"labels": "0\n" + "0\n1\n" * 5, "features": None},
            "line 1: .* header that pandas writes",
        ),
        ({"labels": (FEATURES + " ", {"column": "a"})}, "line 2: the label 0.5 is a measure"),
        ({"split": SPLIT + "9,test\n"}, "line 5: the id '9' is in test but has no label"),
        ({"split": SPLIT + "3,tset\n"}, "line 5: 'tset' is no split; use train"),
        ({"split": SPLIT.replace("train", "test")}, "split.csv: the train split is empty"),
    ],
)
def test_a_fault_is_told_and_leaves_nothing(tmp_path, monkeypatch, changes, says, block):
    monkeypatch.setattr("hubwarp.data.formats.tables.text.BLOCK_BYTES", block)
    with pytest.raises(HubwarpError, match=says):
        imported(tmp_path, {"edges": EDGES, "features": FEATURES, "labels": LABELS} | changes)
    assert all(path.suffix == ".csv" for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("tables", "says"),
    [
        (
            {"edges": MATRIX + f"{10**12} {10**12} 1\n1 2\n"},
            "line 2: .* the limit is 2,147,483,646",
        ),
        ({"edges": MATRIX + f"9 9 {10**12}\n1 2\n"}, "cut short"),
        ({"edges": EDGES, "features": f'{{"0": [{10**12}]}}'}, "the limit is 0 to 1,048,575"),
        ({"edges": EDGES, "features": MATRIX + f"10 {10**9} 1\n1 2\n"}, "the limit is 1,048,576"),
        ({"edges": f"0,{10**12}\n", "features": npy(np.ones((9, 1)))}, "no node '1000000000000'"),
        ({"edges": f"0,{10**12}\n", "labels": "x\ny\n" * 5}, "no node '1000000000000'"),
    ],
)
def test_a_huge_number_is_refused_without_a_huge_allocation(tmp_path, tables, says):
    tracemalloc.start()
    try:
        with pytest.raises(HubwarpError, match=says):
            imported(tmp_path, tables)
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()
