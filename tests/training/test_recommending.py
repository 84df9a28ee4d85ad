"""What a model of links recommends, and which column it takes for which side. All is synthetic."""

import numpy as np
import pandas as pd
import pytest

import hubwarp
from hubwarp.errors import HubwarpError
from hubwarp.prediction.predict import predict
from hubwarp.prediction.question import new_graph
from support import reordered_store, train
from tables_support import written


def orders(items_from=0):
    """The ids of 30 users and 50 items overlap, unless the items begin further on."""
    rng = np.random.default_rng(0)
    users, items = rng.integers(30, size=500), items_from + rng.integers(50, size=500)
    return pd.DataFrame({"user_id": users, "item_id": items}).drop_duplicates()


def trained_on(edges, make_job, folder, **source):
    store = reordered_store(folder, task="links", **written(folder, {"edges": edges}), **source)
    train(job := make_job("task: links, model: {name: gcn}, train: {epochs: 1}", store=store))
    return job.out


@pytest.mark.parametrize("kind", ["bipartite", "directed", "undirected"])
def test_all_but_the_known_links_of_every_split_are_recommended(make_job, tmp_path, kind):
    edges = orders()
    source = {"bipartite": kind == "bipartite", "directed": kind == "directed"}
    run_dir = trained_on(edges, make_job, tmp_path, **source)
    known = set(map(tuple, edges.to_numpy()))
    if kind == "undirected":
        known |= {pair[::-1] for pair in known}
    candidates = set(np.ndindex(30, 50))
    if kind != "bipartite":
        candidates = {pair for pair in np.ndindex(50, 50) if pair[0] != pair[1]}
    predict(run_dir, tmp_path / "top.csv", top=50)
    for top in (pd.read_csv(tmp_path / "top.csv"), hubwarp.load_run(run_dir).predict(top=50)):
        assert set(map(tuple, top[["source", "target"]].to_numpy())) == candidates - known


@pytest.mark.parametrize("items_from", [0, 1000])
def test_new_edges_never_have_their_sides_swapped(make_job, tmp_path, items_from):
    edges = orders(items_from)
    run_dir = trained_on(edges, make_job, tmp_path, bipartite=True)
    run, unclear = hubwarp.load_run(run_dir), "not clear which of .* holds the sources"
    renamed = edges.set_axis(["customer", "product"], axis=1)
    expected = run.predict(edges=edges, top=3)
    for clear in (renamed, edges[["item_id", "user_id"]]):
        pd.testing.assert_frame_equal(run.predict(edges=clear, top=3), expected)

    swapped = renamed[["product", "customer"]]
    with pytest.raises(HubwarpError, match=unclear):
        run.predict(edges=swapped, top=3)
    for header in (True, False):
        swapped.to_csv(path := tmp_path / "new.csv", index=False, header=header)
        with pytest.raises(HubwarpError, match=unclear):
            predict(run_dir, tmp_path / "top.csv", source=new_graph([path]), top=3)

    # Where ids overlap, the new customers are known as items, and more ids fit the wrong way.
    new = pd.DataFrame({"product": items_from + np.array([1, 2, 45]), "customer": [40, 41, 42]})
    with pytest.raises(HubwarpError, match=unclear):
        run.embeddings(edges=new, attach=True)
    named = new.set_axis(["item_id", "user_id"], axis=1)
    found = run.embeddings(edges=named, attach=True).index
    assert list(found) == [(40, "source"), (41, "source"), (42, "source")]
