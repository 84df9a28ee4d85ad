"""The scoreboard says truly which events the test read."""

import pandas as pd
import pytest

from event_tables import event_store, event_table
from hubwarp.reports import scoreboard

NODES = pd.DataFrame({"id": range(20), "label": [0, 1] * 10, "joined": range(20)})
LINKS = {"task": "links", "bipartite": False}


@pytest.mark.parametrize(
    ("source", "history", "told"),
    [
        (LINKS, "rolling", "up to its own time"),
        (LINKS, "frozen", "no event after the test's first time"),
        (LINKS | {"split": {"per": "source"}}, "frozen", "except for the test's own events"),
        (
            {"tables": {"labels": NODES}, "split": {"by": "time", "column": "joined"}},
            "rolling",
            "up to the test's end",
        ),
    ],
)
def test_the_line_follows_the_store(tmp_path, source, history, told):
    store = event_store(tmp_path, event_table(), **source)
    assert told in scoreboard.history_line(history, store.meta)
