"""Folders of Hive's partitions, as pyarrow writes them, of a synthetic graph."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pytest
import yaml

from hubwarp.config.sources import TablesSource
from hubwarp.data.formats.layout import source_files
from hubwarp.store.examples import NodeExamples
from support import import_source
from tables_support import imported, labels_by_id, like, starter_config

rng = np.random.default_rng(0)
NODES = pd.DataFrame(
    {
        "id": np.arange(90),
        "age": rng.choice([18.5, 31.25, 64.0], 90),
        "label": rng.choice(["yes", "no"], 90),
        "split": rng.permutation(np.resize(["train", "train", "valid", "test"], 90)),
        "country": rng.choice(["de", "côte d'ivoire", "a/b=c", "007", None], 90),
    }
)
EDGES = pd.DataFrame(rng.integers(90, size=(300, 2)), columns=["source", "target"])


def partitioned(folder, frame, keys, file_format="parquet"):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    pyarrow.dataset.write_dataset(
        table, folder, format=file_format, partitioning=keys, partitioning_flavor="hive"
    )
    return folder


def roles(path):
    return {
        "edges": EDGES,
        "features": (path, {"categorical": ["country"]}),
        "labels": path,
        "split": path,
    }


def assert_split_is_the_users(store):
    for name, rows in NODES.groupby("split"):
        assert store.ids[NodeExamples.of(store).nodes_in(name)].tolist() == rows["id"].tolist()


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
@pytest.mark.parametrize("keys", [["split", "country"], ["label"], ["age"]])
def test_a_partitioned_table_imports_as_the_whole_one_does(tmp_path, keys, file_format):
    NODES.to_parquet(tmp_path / "whole.parquet")
    whole = imported(tmp_path / "one", roles(tmp_path / "whole.parquet"))
    folder = partitioned(tmp_path / "nodes", NODES, keys, file_format)
    store = imported(tmp_path / "many", roles(folder))
    assert_split_is_the_users(store)
    assert labels_by_id(store) == dict(zip(NODES["id"], NODES["label"], strict=True))
    assert (
        store.meta.node_types[0].features.categories == whole.meta.node_types[0].features.categories
    )
    assert "007" in store.meta.node_types[0].features.categories["country"]
    assert np.array_equal(store.features, whole.features)


def test_init_keeps_the_split_and_the_feature(tmp_path):
    folder = partitioned(tmp_path / "nodes", NODES, ["country", "split"])
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    config = yaml.safe_load(starter_config(tmp_path / "edges.csv", folder, None))
    (source,) = config["datasets"].values()
    store = import_source(tmp_path, **source)
    assert_split_is_the_users(store)
    assert store.meta.node_types[0].features.columns == ["age", "country"]


def test_a_folder_above_the_whole_table_is_no_column(tmp_path):
    folder = partitioned(tmp_path / "year=2024/nodes", NODES, ["split", "country"])
    assert imported(tmp_path, roles(folder)).meta.node_types[0].features.columns == [
        "age",
        "country",
    ]


def test_a_column_that_the_files_hold_too_is_read_once(tmp_path):
    for name, rows in NODES.groupby("split"):
        (tmp_path / f"nodes/split={name}").mkdir(parents=True)
        rows.to_parquet(tmp_path / f"nodes/split={name}/part.parquet", index=False)
    assert_split_is_the_users(imported(tmp_path, roles(tmp_path / "nodes")))


def test_a_new_graph_of_one_partition_has_the_column_that_the_model_needs(tmp_path):
    trained = imported(tmp_path, roles(partitioned(tmp_path / "nodes", NODES, ["country"])))
    german = NODES.loc[NODES["country"] == "de", ["id", "age", "country"]]
    edges = pd.DataFrame({"source": german["id"].array[1:], "target": german["id"].array[:-1]})
    folder = partitioned(tmp_path / "german", german, ["country"])
    new = like(tmp_path / "again", trained, {"edges": edges, "features": folder})
    assert np.array_equal(new.features, trained.features[german["id"]])


def test_renaming_a_partition_makes_another_data_set(tmp_path):
    folder = partitioned(tmp_path / "nodes", NODES, ["split"])
    source = TablesSource.parse({"format": "tables", "edges": str(folder)})
    before = list(source_files(source))
    (folder / "split=valid").rename(folder / "split=validation")
    assert list(source_files(source)) != before
