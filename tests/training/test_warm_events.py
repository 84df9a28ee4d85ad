"""`train.init_from` on a synthetic log of events."""

import numpy as np
import pytest

import hubwarp
from event_runs import case, fitted, people, source_of
from hubwarp.errors import HubwarpError
from tables_support import written


def continued(earlier, kind, model, folder, log, tables=None, **keys):
    """Starts from an earlier run, at a rate too low to change it."""
    source = source_of(kind, log, folder, **keys) | written(folder, tables or {})
    train = f"init_from: '{earlier}', lr: 1.0e-12"
    train += ", metric: roc_auc" if kind == "links" else ""
    return hubwarp.load_run(fitted(folder, source, f"model: {{name: {model}}}, train: {{{train}}}"))


@pytest.mark.parametrize(
    ("kind", "model", "keys"),
    [("edges", "relational", {"directed": True}), ("links", "two_tower", {"bipartite": True})],
)
def test_weights_follow_their_features_and_nodes(tmp_path, kind, model, keys):
    earlier = case(kind, model, features=True, **keys)
    # A column of zeros adds nothing, but moves the others.
    wider = people().assign(a=0.0)[["id", "a", "age"]]
    wider = wider[wider["id"].isin(earlier.known[["payer", "payee"]].values.ravel())]
    run = continued(
        earlier.folder, kind, model, tmp_path, earlier.known, {"features": wider}, **keys
    )
    found, expected = (each.predict(pairs=earlier.known) for each in (run, earlier.run()))
    column = "score" if kind == "links" else "probability_1"
    assert np.allclose(found[column], expected[column], atol=1e-5)


def test_later_events_are_taken_and_other_columns_of_edges_are_refused(tmp_path):
    earlier = case("edges", "relational", "auto", directed=True)
    log = earlier.whole
    run = continued(earlier.folder, "edges", "relational", tmp_path, log, directed=True)
    for name, weight in earlier.run().model.state_dict().items():
        assert np.allclose(run.model.state_dict()[name].cpu(), weight, atol=1e-6)
    for folder, changed, keys, message in [
        ("a", log.replace({"channel": {"app": "web"}}), {}, "lack the category 'app' of the col"),
        ("b", log.replace({"stars": {1: 5}}), {}, "lack the label '1'"),
        ("c", log, {"directed": False}, "lack a direction"),
    ]:
        keys = {"directed": True} | keys
        with pytest.raises(HubwarpError, match=message):
            continued(earlier.folder, "edges", "relational", tmp_path / folder, changed, **keys)
