import numpy as np
import pytest
from scipy.io import mmwrite
from scipy.sparse import coo_array

from hubwarp.config.dataset import Dataset
from hubwarp.data.new_graph import import_like
from hubwarp.errors import HubwarpError
from hubwarp.store.examples import NodeExamples
from hubwarp.store.record import StoreRecord
from hubwarp.store.store import GraphStore
from support import edge_pairs, import_source, random_arrays, save_npz
from tables_support import frames, imported, written

OLD, NEW = frames(), frames([f"n{n}" for n in range(20)], seed=1)
OLD_FEATURES = OLD.features.assign(city=["Oslo", "Bern"] * 15)
NEW_FEATURES = NEW.features.assign(city=["Oslo", "Rome"] * 10)
LATER_KEYS = {"multilabel", "labelled", "class_counts", "positive", "degree", "structural"}
LATER_KEYS |= {"columns", "categories", "unseen", "reading", "fold"}


def like(folder, meta, source):
    import_like(Dataset.parse({"name": "new", "source": source}).source, meta, folder / "like")
    return GraphStore(folder / "like")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    tables = OLD._replace(features=(OLD_FEATURES, {"categorical": "city"}))
    return imported(tmp_path_factory.mktemp("old"), tables, normalize="standard", directed=True)


def test_a_new_graph_is_treated_as_the_trained_one_was(tmp_path, trained):
    shuffled = NEW_FEATURES.assign(extra="x").iloc[:, ::-1].rename(columns={"mass": "Mass"})
    store = like(
        tmp_path, trained.meta, written(tmp_path, {"edges": NEW.edges, "features": shuffled})
    )
    fitted = OLD.features.set_index("id").loc[
        trained.ids[NodeExamples.of(trained).nodes_in("train")]
    ]
    new = NEW_FEATURES.set_index("id").loc[store.ids]
    scaled = (new[list(fitted)] - fitted.mean()) / fitted.std(ddof=0)
    assert np.allclose(store.features, scaled.assign(a=0, b=1 * (new["city"] == "Oslo")), atol=1e-5)
    assert set(edge_pairs(store.csr, store.ids)) == {
        (u, v) for u, v in NEW.edges.to_numpy() if u != v
    }
    assert (store.meta.examples.classes, store.meta.node_types[0].features.unseen) == (
        trained.meta.examples.classes,
        {"city": 10},
    )
    assert (set(NodeExamples.of(store).labels), set(NodeExamples.of(store).split)) == ({-1}, {0})


@pytest.mark.parametrize("header", [True, False])
def test_the_trained_graph_gets_its_own_features_again(tmp_path, trained, header):
    features = OLD_FEATURES.to_csv(index=False, header=header)
    store = like(tmp_path, trained.meta, written(tmp_path, OLD._replace(features=features)))
    assert np.array_equal(store.features, trained.features)


@pytest.mark.parametrize(
    ("features", "says"),
    [
        (NEW_FEATURES.drop(columns="mass"), "no column 'mass', which the model was trained on"),
        (NEW.features.to_csv(index=False, header=False), "3 columns of features, but .* on 4"),
        (None, "trained on features, and none are given"),
    ],
    ids=["column", "width", "none"],
)
def test_other_features_are_refused(tmp_path, trained, features, says):
    with pytest.raises(HubwarpError, match=says):
        like(tmp_path, trained.meta, written(tmp_path, {"edges": NEW.edges, "features": features}))


def test_a_record_of_the_first_version_serves_for_arrays_without_labels(tmp_path):
    old = import_source(
        tmp_path, **save_npz(tmp_path, arrays := random_arrays()), normalize="standard"
    )
    meta = StoreRecord.model_validate(old.meta.model_dump(exclude=LATER_KEYS))
    x, fitted = random_arrays(seed=1)["x"], arrays["x"][NodeExamples.of(old).nodes_in("train")]
    new = {"x": x, "edge_index": arrays["edge_index"]}
    store = like(tmp_path, meta, save_npz(tmp_path, new))
    assert np.allclose(store.features, (x - fitted.mean(axis=0)) / fitted.std(axis=0), atol=1e-5)
    with pytest.raises(HubwarpError, match=r"4 columns of numbers, but .* trained on 5"):
        like(tmp_path, meta, save_npz(tmp_path, new | {"x": x[:, :4]}))


def test_json_lists_get_the_trained_width(tmp_path):
    lists = "[[0], [8], [1, 2], [], [3], [4]]"
    meta = imported(tmp_path, {"edges": "0,1", "features": lists}).meta
    store = like(tmp_path, meta, written(tmp_path, {"edges": "0,1", "features": "[[2], []]"}))
    assert np.array_equal(store.features, [np.eye(9)[2], np.zeros(9)])
    with pytest.raises(HubwarpError, match="trained on 0 to 8"):
        like(tmp_path, meta, written(tmp_path, {"edges": "0,1", "features": "[[9], []]"}))


def test_structural_features_weights_and_tasks_carry_over(tmp_path):
    edges = OLD.edges.assign(paid=2.0).set_axis(["payer", "payee", "paid"], axis=1)
    labels = OLD.labels.assign(a=[0, 1] * 12, b=[0, 1, 1] * 8)
    tables = {"edges": (edges, {"weight": "paid"}), "labels": (labels, {"column": ["a", "b"]})}
    old = imported(tmp_path, tables, normalize="standard", directed=True)
    store = like(tmp_path, old.meta, written(tmp_path, {"edges": edges.iloc[:, ::-1]}))
    assert np.array_equal(store.features, old.features)
    assert (
        set(store.csr.weights),
        store.meta.examples.multilabel,
        NodeExamples.of(store).labels.shape,
    ) == ({2}, True, (30, 2))
    given = written(tmp_path, {"edges": edges, "features": OLD_FEATURES})
    assert np.array_equal(like(tmp_path, old.meta, given).features, old.features)
    with pytest.raises(HubwarpError, match="trained on weighted edges"):
        like(tmp_path, old.meta, written(tmp_path, {"edges": OLD.edges}))


def test_columns_without_names_are_those_of_training(tmp_path):
    edges = OLD.edges[["target", "source"]].assign(weight=2).to_csv(index=False, header=False)
    table = OLD.features.assign(spare=7)[["age", "id", "spare", "height", "mass"]]
    features = table.to_csv(index=False, header=False)
    ends, columns = {"source": 2, "target": 1, "weight": 3}, {"id": 2, "columns": [4, 5, 1]}
    old = imported(
        tmp_path, {"edges": (edges, ends), "features": (features, columns)}, directed=True
    )
    narrow = table[["id", "age", "height", "mass"]].to_csv(index=False, header=False)
    for given in (features, narrow):
        store = like(tmp_path, old.meta, written(tmp_path, {"edges": edges, "features": given}))
        assert np.array_equal(
            store.features, OLD.features.set_index("id").loc[store.ids].astype("f")
        )
        assert set(edge_pairs(store.csr, store.ids)) == {
            (u, v) for u, v in OLD.edges.to_numpy() if u != v
        }
        assert set(store.csr.weights) == {2}


def test_rows_without_ids_are_numbered_as_in_training(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(8.0)[:, None])
    tables = {"edges": "1,2\n2,3\n", "features": tmp_path / "x.npy"}
    store = like(tmp_path, imported(tmp_path, tables, first_id=1).meta, written(tmp_path, tables))
    assert store.ids.tolist() == list(range(1, 9))


def test_sparse_features_get_the_marks_of_gaps_that_training_had(tmp_path):
    x = np.arange(60.0).reshape(30, 2)
    np.save(tmp_path / "x.npy", np.where(x == 8, np.nan, x))
    mmwrite(tmp_path / "x.mtx", coo_array(x))
    edges, labels = frames(range(30))[::2]
    features = (tmp_path / "x.npy", {"missing": "mean"})
    old = imported(tmp_path, {"edges": edges, "features": features, "labels": labels})
    source = written(tmp_path, {"edges": edges, "features": tmp_path / "x.mtx"})
    assert np.array_equal(like(tmp_path, old.meta, source).features, np.c_[x, np.zeros(30)])
