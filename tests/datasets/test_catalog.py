import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from torch_geometric.io import read_planetoid_data

from hubwarp.data.catalog import catalog
from hubwarp.data.formats.layout import PLANETOID_PARTS
from hubwarp.data.splits.folds import count_folds
from hubwarp.data.stage import import_dataset
from hubwarp.errors import HubwarpError
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore
from support import edge_pairs, import_source


def from_mirror(name, folder):
    import_dataset(catalog.describe(name, Path(os.environ["HUBWARP_MIRROR"], name)), folder / name)
    return GraphStore(folder / name)


@pytest.mark.mirror
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed"])
def test_planetoid_graphs_equal_pygs(tmp_path, name):
    store = from_mirror(name, tmp_path)
    data = read_planetoid_data(str(Path(os.environ["HUBWARP_MIRROR"], name)), name)
    assert set(edge_pairs(store.csr)) == set(map(tuple, data.edge_index.T.tolist()))
    assert np.allclose(store.features, data.x / data.x.sum(dim=1, keepdim=True).clamp(min=1e-9))
    labelled = NodeExamples.of(store).labels >= 0
    assert np.array_equal(NodeExamples.of(store).labels[labelled], data.y[labelled])
    assert np.count_nonzero(~labelled) == (15 if name == "citeseer" else 0)
    for split, mask in (
        ("train", data.train_mask),
        ("valid", data.val_mask),
        ("test", data.test_mask),
    ):
        assert np.array_equal(NodeExamples.of(store).nodes_in(split), np.flatnonzero(mask))


@pytest.mark.mirror
@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("facebook", (22_470, 170_823, 4714, 4, "accuracy")),
        ("tolokers", (11_758, 519_000, 10, 2, "roc_auc")),
        ("minesweeper", (10_000, 39_402, 7, 2, "roc_auc")),
        ("chameleon-filtered", (890, 8854, 2325, 5, "accuracy")),
        ("actor", (7600, 26_659, 932, 5, "accuracy")),
    ],
)
def test_the_others_have_their_published_sizes(tmp_path, name, published):
    meta = from_mirror(name, tmp_path).meta
    found = (
        meta.nodes,
        meta.edges // 2,
        meta.width,
        len(meta.examples.classes),
        meta.examples.metric,
    )
    assert found == published
    assert meta.synthetic == (name == "minesweeper")
    shutil.rmtree(tmp_path / name)


@pytest.mark.mirror
@pytest.mark.parametrize(
    "name",
    [name for name in catalog.names() if catalog.describe(name, Path()).source.format == "npz"],
)
def test_the_stated_number_of_folds_is_the_files(name):
    path = Path(catalog.describe(name, Path(os.environ["HUBWARP_MIRROR"], name)).source.path)
    with np.load(path) as arrays:
        held = len(arrays["train_masks"]) if "train_masks" in arrays else 1
    assert catalog.fold_count(name) == count_folds(path) == held


def test_a_changed_download_is_refused(tmp_path):
    (tmp_path / "tolokers.npz").write_bytes(b"edited")
    with pytest.raises(HubwarpError, match="does not have the expected SHA-256"):
        import_dataset(catalog.describe("tolokers", tmp_path), tmp_path / "out")


def test_a_planetoid_pickle_cannot_call_anything_else(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for part in PLANETOID_PARTS:
        (tmp_path / f"ind.x.{part}").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(HubwarpError, match=r"ind\.x\.graph is not a Planetoid file .*mkdir"):
        import_source(tmp_path, format="planetoid", path=str(tmp_path))
    assert not (tmp_path / "made").exists()
