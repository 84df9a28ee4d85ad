"""Times, values and splits are read as people write them, or refused with a cause and a fix."""

import numpy as np
import pandas as pd
import pytest
import yaml

from event_tables import by_time, entries, event_store, event_table, examples, label_table
from hubwarp.config.tables import PairFile
from hubwarp.data.events.new import read_new_edges
from hubwarp.data.pairs import PairTable
from hubwarp.data.times import parse_time, shown_time, time_column
from hubwarp.errors import HubwarpError
from hubwarp.store.events import EventExamples
from tables_support import like

EDGES = event_table()
LABELS = label_table()
ONE_EACH = pd.DataFrame({"id": range(20), "label": ["no", "yes"] * 10})
DATES = pd.Timestamp("2024-01-01") + pd.to_timedelta(EDGES["day"], "D")
DATED = EDGES.assign(day=DATES)
VALUES = {
    "features": {"columns": "amount", "categorical": "channel"},
    "label": {"expression": "stars < 0"},
}


def timed(labels):
    return {"labels": (labels, {"time": "asked"})}


def with_cell(table, column, value):
    return table.assign(**{column: table[column].astype(object).mask(table.index == 5, value)})


def new_edges(path, table, meta, **options):
    table.to_csv(path, index=False, **options)
    pairs = PairTable([path], PairFile(path=str(path)), meta.reading)
    return read_new_edges(pairs.table, len(table), meta)


@pytest.mark.parametrize(
    "split",
    [
        "{valid: 2024-03-01, test: 2024-03-21 00:00:00}",
        "{valid: '2024-03-01', test: 2024-03-21T02:00+02:00}",
    ],
)
def test_a_split_begins_at_dates_as_yaml_gives_them(tmp_path, split):
    store = event_store(tmp_path, DATED, {"label": "stars"}, split=yaml.safe_load(split))
    days = by_time(EDGES)["day"]
    expected = np.select([days < 60, days < 80], ["train", "valid"], "test")
    assert examples(store)["split"].tolist() == expected.tolist()
    events = store.meta.events
    assert (events.dates, events.last, events.span) == (True, DATES.max().timestamp(), 59 * 86_400)


@pytest.mark.parametrize(
    ("edges", "keys", "more", "message"),
    [
        (
            with_cell(DATED, "day", "soon"),
            VALUES,
            {},
            "line 7: column 'day' is 'soon', which is no date",
        ),
        (
            with_cell(DATED, "day", None),
            VALUES,
            {},
            "line 7: column 'day' is empty; give the row its time",
        ),
        (
            EDGES,
            {},
            {"tables": timed(with_cell(LABELS, "asked", None))},
            "line 7: column 'asked' is empty",
        ),
        (
            DATED,
            {},
            {"tables": timed(LABELS)},
            "'asked' holds numbers, but the edges' times are dates",
        ),
        (
            EDGES,
            {},
            {"tables": timed(LABELS.assign(asked=LABELS["asked"] * 1000))},
            "after the last event at 99.*`labels.time` in the unit",
        ),
        (
            EDGES,
            {},
            {"tables": timed(ONE_EACH.assign(asked=50_000)), "split": {"by": "random"}},
            "begin at 50000, after the last event",
        ),
        (
            EDGES,
            {},
            {
                "tables": {"labels": ONE_EACH.assign(asked=ONE_EACH["id"] + 100)},
                "split": {"by": "time", "column": "asked"},
            },
            "`split.column` in the unit",
        ),
        (
            EDGES,
            {},
            {"tables": timed(LABELS), "split": {"by": "time", "column": "joined"}},
            "split.column: is not needed",
        ),
        (EDGES, {"time": None}, {"tables": timed(LABELS)}, "labels.time: needs the edges' times"),
        (
            EDGES,
            {},
            {"tables": timed(with_cell(LABELS, "asked", -1))},
            "at -1 is older than the first event, at 0",
        ),
        (
            EDGES,
            {},
            {
                "tables": timed(
                    pd.concat([LABELS[:1].assign(label="no"), LABELS.assign(label="yes")])
                )
            },
            "has another label on line 2",
        ),
        (
            EDGES,
            VALUES,
            {"tables": {"labels": LABELS}},
            "edges.label: labels the edges, and `labels` the nodes",
        ),
        (EDGES, VALUES, {"task": "links"}, "`edges.label`, which is not for links"),
        (
            EDGES,
            VALUES,
            {"split": {"by": "time", "valid": 60, "test": 200}},
            "test split has no examples .* from 0 to 99",
        ),
        (EDGES, VALUES, {"split": {"by": "time", "valid": 60, "test": 50}}, "not after validation"),
        (EDGES, VALUES, {"split": {"valid": "2024-01-01"}}, "at which `test` begins too"),
        (
            EDGES,
            VALUES,
            {"split": {"valid": "2024-01-01", "test": "2025-01-01"}},
            "a number, which is 1735689600",
        ),
        (
            DATED,
            VALUES,
            {"split": {"by": "time", "valid": 2023, "test": 2024}},
            "number 2024, but the data's times are dates",
        ),
        (
            DATED,
            VALUES,
            {"split": {"valid": "2024-02-30", "test": "2024-03-09"}},
            "'2024-02-30', which is no time",
        ),
        (
            EDGES.assign(day=1),
            VALUES,
            {},
            "valid split has no examples.* of one time stay together",
        ),
        (EDGES.assign(day=1), VALUES, {"split": {"by": "random"}}, "do without `edges.time`"),
        (
            EDGES.assign(day=EDGES.index % 3),
            {},
            {"task": "links"},
            "all training examples are at 0",
        ),
        (
            EDGES.assign(source=EDGES.index + 50),
            VALUES,
            {"split": {"per": "source"}},
            "no source has enough",
        ),
        (with_cell(EDGES, "amount", None), VALUES, {}, "line 7: .* `edges.features.missing`"),
        (with_cell(EDGES, "stars", "two"), VALUES, {}, "line 7: column 'stars' is 'two'"),
        (DATED.assign(day=DATES.dt.strftime("%d.%m.%Y")), VALUES, {}, "no date .* `date_format`"),
        (
            DATED,
            VALUES,
            {"split": {"valid": "1/3/2024", "test": "1/4/2024"}},
            "no time; write a date",
        ),
        (EDGES, {"label": "stras"}, {}, "no column 'stras' .did you mean 'stars'"),
        (
            EDGES,
            {"label": {"column": "stars", "positive": 1}},
            {},
            "5 classes.* remove `edges.label.positive`",
        ),
        (EDGES, {"label": {"expression": "stras < 0"}}, {}, "no such column: stras"),
        (EDGES, {"label": {"expression": "3 < 0"}}, {}, "reads no column"),
        (EDGES, {"label": {"expression": "stars > avg(stars)"}}, {}, "misuse of aggregate"),
        (EDGES, {"label": {"expression": "stars > (select 1 from edges)"}}, {}, "not authorized"),
        (
            EDGES,
            {"label": {"expression": "stars) as text); drop table edges; --"}},
            {},
            "one statement",
        ),
        (EDGES, {"label": {"expression": "load_extension(channel)"}}, {}, "not authorized"),
        (
            EDGES,
            {},
            {
                "tables": {
                    "labels": pd.DataFrame({"id": range(20), "y": [0, 1] * 10, "t": range(-20, 0)})
                },
                "split": {"by": "time", "column": "t"},
            },
            "training would read no edge",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, edges, keys, more, message):
    with pytest.raises(HubwarpError, match=message):
        event_store(tmp_path, edges, keys, **more)


def test_labels_may_all_be_asked_soon_after_the_last_event(tmp_path):
    tables = timed(ONE_EACH.assign(asked=100))
    store = event_store(tmp_path, EDGES, tables=tables, split={"by": "random"})
    assert set(examples(store)["day"]) == {100}


def test_semicolons_parquet_and_no_header_give_the_clean_files_store(tmp_path):
    clean = event_store(
        tmp_path / "clean", DATED, VALUES | {"label": {"expression": "amount < 19.5"}}
    )
    DATED.to_parquet(tmp_path / "e.parquet")
    german = DATED.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    by_number = {"time": 3, "features": {"columns": 4, "categorical": 5}, "header": False}
    for name, (table, keys, column) in {
        "parquet": (tmp_path / "e.parquet", {}, "amount"),
        "german": (german, {"date_format": "%d.%m.%Y"}, "Amount"),
        "bare": (DATED.to_csv(index=False, header=False), by_number, '"4"'),
    }.items():
        keys = VALUES | keys | {"label": {"expression": f"{column} < 19.5"}}
        store = event_store(tmp_path / name, table, keys)
        for path in clean.folder.glob("*.npy"):
            assert path.read_bytes() == (store.folder / path.name).read_bytes(), (name, path.name)


def test_a_new_graph_and_new_edges_are_encoded_as_in_training(tmp_path, caplog):
    edges = with_cell(DATED, "stars", None).assign(weight=DATED["amount"] - 20, note="x")
    edges.loc[5, "day"] = DATES.min()
    store = event_store(tmp_path, edges, VALUES, directed=True)
    meta = store.meta
    later = by_time(edges)[200:]
    new = like(tmp_path, store, {"edges": later[later.columns[::-1]]})
    expected = entries(store).query("relations == 0").sort_values(["times", "row"], kind="stable")
    expected = np.stack(
        expected["edge_features"][expected["times"] > later["day"].min().timestamp()]
    )
    found = entries(new).query("relations == 0").sort_values(["times", "row"], kind="stable")
    assert np.array_equal(np.stack(found["edge_features"])[-len(expected) :], expected)
    assert new.meta.events.span == meta.events.span and len(EventExamples.of(new).times) == 0

    whole = new_edges(tmp_path / "p.csv", later, meta)
    assert np.array_equal(whole.times, EventExamples.of(store).times[200:])
    assert np.array_equal(whole.own, EventExamples.of(store).features[200:])
    order = np.lexsort((later["target"], whole.times))
    assert np.array_equal(whole.features[order], np.stack(found["edge_features"]))

    coming = later.drop(columns=["stars", "weight"])
    bare = new_edges(tmp_path / "p.csv", coming.drop(columns="day"), meta)
    assert bare.times is None and np.array_equal(bare.own, whole.own)
    # The columns are the stars and their mark, the weight, two classes and the label's mark.
    assert (bare.features[:, 4:] == [0, 1, 0, 0, 0, 1]).all()
    unlabelled = like(tmp_path, store, {"edges": coming})
    assert (unlabelled.edge_arrays["edge_features"][:, 4:] == [0, 1, 0, 0, 0, 1]).all()
    assert "reads the labels of earlier edges, and these edges have none" in caplog.text
    with pytest.raises(HubwarpError, match="no column 'channel', which the model was trained on"):
        new_edges(tmp_path / "p.csv", later.drop(columns="channel"), meta)
    with pytest.raises(HubwarpError, match="are numbers, but the model was trained on dates"):
        like(tmp_path, store, {"edges": EDGES})


@pytest.mark.parametrize(
    ("text", "dates", "time"),
    [
        ("1969-12-31", True, -86_400),
        ("2024-01-01 10:30:00", True, 1_704_105_000),
        ("2024-01-01 10:30:00.250000", True, 1_704_105_000.25),
        ("17", False, 17),
        ("-0.5", False, -0.5),
    ],
)
def test_a_time_is_written_as_it_is_read(text, dates, time):
    assert parse_time(text, dates, "--at") == time
    assert shown_time(time, dates) == text == str(time_column(np.array([time], float), dates)[0])


@pytest.mark.parametrize("text", ["now", "nan", "", "01/02/2024"])
def test_a_time_that_is_unclear_is_refused(text):
    with pytest.raises(HubwarpError, match=r"--at is .*, which is no time"):
        parse_time(text, True, "--at")
