"""A store's id, what takes its place, and files that change while they are read."""

import json
import os
import shutil

import numpy as np
import pytest

from hubwarp import hashing
from hubwarp.data.formats.tables import reader
from hubwarp.errors import HubwarpError
from hubwarp.store.reorder import reorder
from hubwarp.store.store import GraphStore
from support import ROOT, import_source, random_arrays, save_npz, upgrade


def imported(folder, arrays):
    folder.mkdir(exist_ok=True)
    return import_source(folder, **save_npz(folder, arrays))


def test_the_id_follows_the_content_and_not_the_code_or_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(hashing, "PIECE_BYTES", 100)
    monkeypatch.setattr(hashing, "_READ_BYTES", 25)
    arrays = random_arrays()
    first = imported(tmp_path / "first", arrays)
    upgrade(monkeypatch, "import")
    shuffled = imported(tmp_path / "b", arrays | {"edge_index": arrays["edge_index"][:, ::-1]})
    assert shuffled.meta.hashes != first.meta.hashes
    assert shuffled.id == first.id

    last_value = arrays["x"].copy()
    last_value[-1, -1] += 1
    changes = [
        {"x": last_value},
        {"y": np.roll(arrays["y"], 1)},
        {"edge_index": arrays["edge_index"][:, 50:]},
        {"class_names": np.array(["a", "b", "c"])},
    ]
    others = {imported(tmp_path / str(n), arrays | each).id for n, each in enumerate(changes)}
    assert len(others - {first.id}) == len(changes)


def test_an_equal_store_is_mended_in_place_and_another_is_set_aside(tmp_path):
    first = imported(tmp_path, random_arrays())
    (narrow := first.folder / "features-fp16.npy").write_text("A run's.")
    os.truncate(first.folder / "labels.npy", 10)
    assert imported(tmp_path, random_arrays()).id == first.id
    assert narrow.exists() and not list(tmp_path.glob("*.replaced-*"))
    assert imported(tmp_path, random_arrays(seed=1)).id != first.id
    assert GraphStore(tmp_path / "imported.replaced-1").id == first.id


def test_a_store_of_the_release_keeps_its_id_while_its_content_is_the_same(tmp_path):
    stages = ROOT / "tests/release/b4c0496/results/_stages"
    (source,) = stages.glob("import/*")
    store = shutil.copytree(stages / "reorder" / source.name, tmp_path / "store")
    released = GraphStore(store).id
    for _ in range(2):
        reorder(source, store)
        assert GraphStore(store).id == released
    assert json.loads((store / "meta.json").read_text())["version"] > 2
    assert list(tmp_path.iterdir()) == [store]


@pytest.mark.parametrize("kept", [10, 0])  # With no edges, the reader itself fails.
def test_a_file_that_changes_during_its_import_fails_it_by_name(tmp_path, monkeypatch, kept):
    lines = [f"{n},{n + 1}\n" for n in range(50)]
    (edges := tmp_path / "edges.csv").write_text("".join(lines))
    read_tables, dates = reader.read, edges.stat()

    def exported_again(*arguments):
        edges.write_text("".join(lines[:kept]))
        try:
            return read_tables(*arguments)
        finally:
            edges.write_text("".join(lines))
            os.utime(edges, ns=(dates.st_atime_ns, dates.st_mtime_ns))

    monkeypatch.setattr(reader, "read", exported_again)
    with pytest.raises(HubwarpError, match=r"edges\.csv changed while it was being read"):
        import_source(tmp_path, format="tables", edges=str(edges))
    assert list(tmp_path.iterdir()) == [edges]
