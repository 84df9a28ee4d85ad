"""The flat records of released stores, as the current layout reads them."""

import json

import pytest

from hubwarp.errors import HubwarpError
from hubwarp.store.identity import content_id
from hubwarp.store.record import STORE
from release.observe import RELEASES

STORES = [path for each in RELEASES for path in each.folder.glob("results/_stages/reorder/*/")]
each_store = pytest.mark.parametrize("folder", sorted(STORES), ids=lambda folder: folder.name)


@each_store
def test_nothing_of_a_record_is_lost_and_its_content_keeps_its_id(folder, tmp_path):
    flat = json.loads((folder / "meta.json").read_text())
    STORE.write(tmp_path, STORE.read(folder))
    meta = STORE.read(tmp_path)
    assert meta.examples.classes == flat["classes"]
    assert meta.examples.counts.train == (flat.get("links") or flat["counts"])["train"]
    assert sum(each.nodes for each in meta.node_types) == flat["nodes"]
    assert meta.weighted == flat["weighted"]
    last = meta.node_types[-1]
    if last.features:
        marks = len(meta.node_types) - 1 + (meta.reading.unknown_nodes == "add")
        assert last.first_column + last.features.width + marks == flat["width"]
    if flat["version"] == 3:  # Earlier ids are of another kind.
        assert content_id(folder, meta) == flat["id"]


@each_store
def test_a_record_with_a_key_gone_or_of_another_type_is_damaged(folder, tmp_path):
    flat = json.loads((folder / "meta.json").read_text())
    faulty = [flat | {key: 5} for key in ("sides", "reading", "links", "counts")]
    faulty += [{k: v for k, v in flat.items() if k != key} for key in ("width", "weighted")]
    for content in faulty:
        (tmp_path / "meta.json").write_text(json.dumps(content))
        with pytest.raises(HubwarpError, match="is damaged"):
            STORE.read(tmp_path)
