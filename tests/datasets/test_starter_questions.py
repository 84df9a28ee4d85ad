"""`hubwarp init` shows how it has read the files, and asks where they leave the meaning open."""

import shlex
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from hubwarp.cli import app
from hubwarp.errors import HubwarpError
from hubwarp.init.questions import Question
from support import edge_pairs, import_source
from tables_support import labels_by_id

RNG = np.random.default_rng(0)
PAIRS = RNG.permutation([(user, item) for user in range(1, 21) for item in range(1, 46)])[:300]
PLAYS = pd.DataFrame(PAIRS, columns=["user_id", "item_id"])
NAMES = [f"n{n}" for n in range(30)]
RING = pd.DataFrame({"source": NAMES, "target": np.roll(NAMES, -1)})
SPEND = pd.DataFrame({"id": NAMES, "spend": np.arange(30) * 10.25 + 100})


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch, logged):
    monkeypatch.chdir(tmp_path)


def init(flags="", typed=None, **tables):
    """Returns the terminal's text with single spaces, the data set's keys, and their store."""
    arguments = shlex.split(flags)
    for role, table in tables.items():
        text = table if isinstance(table, str) else table.to_csv(index=False)
        Path(f"{role}.csv").write_text(text)
        arguments += [f"--{role}", f"{role}.csv"]
    Path("config.yaml").unlink(missing_ok=True)
    result = CliRunner().invoke(app, ["init", *arguments], typed, catch_exceptions=False)
    config = yaml.safe_load(Path("config.yaml").read_text())
    source = config["datasets"]["mine"]
    task = config["experiments"]["baseline"].get("task", "classification")
    shown = "\n".join(" ".join(line.split()) for line in result.stdout.splitlines())
    return shown, source, import_source(Path(), task, **source)


def answered(flags, **tables):
    """Returns the store that each of the question's answers gives, by the answer's flags."""
    with pytest.raises(Question) as caught:
        init(flags, **tables)
    assert not Path("config.yaml").exists()
    answers = [answer.flags for answer in caught.value.answers]
    assert all(each in str(caught.value) for each in answers)
    return {each: init(f"{flags} {each}", **tables)[2] for each in answers}


def links_in(store):
    counts = store.meta.examples.counts
    return counts.train + counts.valid + counts.test


def test_the_table_has_each_columns_role_some_edges_the_nodes_and_the_split():
    edges = RING.assign(weight=2.5, note="a")
    nodes = pd.DataFrame({"id": NAMES, "age": range(30), "label": ["x", "y", "y"] * 10}).assign(
        term=["36 months", "60 months"] * 15,
        mass=[f"{n % 12} kg" for n in range(30)],
        about=[f"Hello, I am {n}" for n in range(30)],
    )
    shown, _, _ = init("--directed", edges=edges, features=nodes)
    assert shown.splitlines()[:-2] == [
        "edges.csv",
        "source source",
        "target target",
        "weight weight",
        "note left out: it has no role, which --weight, --time or --edge-feature would give it",
        "features.csv",
        "id id",
        "age feature: numbers",
        "label label",
        "term feature: categories such as '36 months', '60 months'",
        "mass left out: amounts with units, such as '0 kg', which need the unit removed",
        "about left out: codes that hardly repeat",
        "edges n0 -> n1, weight 2.5",
        "n1 -> n2, weight 2.5",
        "n2 -> n3, weight 2.5",
        "30 in all, directed",
        "graph 30 nodes of one kind, with 3 features",
        "task classification of nodes: 'x', 'y'",
        "split at random: 18 train, 6 valid, 6 test",
    ]


def test_the_table_stays_short_and_sends_no_commands_to_the_terminal():
    wide = pd.DataFrame(RNG.random((30, 200)), NAMES).add_prefix("f").reset_index(names="id")
    shown, _, _ = init(edges=RING.assign(**{"\x1b[2J": 1}), features=wide)
    assert "f0, f1, f2 and 197 more feature: numbers" in shown
    assert "\\x1b[2J left out" in shown


@pytest.mark.parametrize("header", [False, ["u", "i"]])
def test_numbers_at_both_ends_may_be_one_kind_or_two(header):
    stores = answered("--task links", edges=PLAYS.to_csv(index=False, header=header))
    assert {flags: len(each.ids) for flags, each in stores.items()} == {
        "--bipartite": 20 + 45,
        "--no-bipartite": 45,
    }
    assert links_in(stores["--bipartite"]) == 300


def test_a_table_of_one_end_does_not_settle_the_kinds_but_answered_edges_do():
    bare = PLAYS.to_csv(index=False, header=False)
    with pytest.raises(Question, match="two kinds of node"):
        init(edges=bare, features=pd.DataFrame({"id": range(1, 46), "price": 1.5}))
    trust = nx.to_pandas_edgelist(nx.gnm_random_graph(60, 100, 0).to_directed())
    assert "of one kind" in init(edges=trust.to_csv(index=False, header=False))[0]


@pytest.mark.parametrize("cells", [(1, 0), ("True", "False"), ("Yes", "no")])
def test_a_column_may_say_that_a_row_is_no_link(cells):
    # The first rows all say yes, as they do where the negatives were appended.
    clicks = PLAYS.assign(clicked=np.repeat(cells, [190, 110]))
    stores = answered("--task links", edges=clicks)
    assert list(map(links_in, stores.values())) == [190, 110, 300]


def test_names_tell_the_source_or_else_it_is_asked():
    backwards = set(zip(RING["target"], RING["source"], strict=True))
    for names in (["DEST_PORT_NAME", "ORIGIN_PORT_NAME"], ["receiverId", "senderId"]):
        _, _, store = init("--directed", edges=RING.set_axis(names, axis=1))
        assert set(edge_pairs(store.csr, store.ids)) == backwards
    stores = answered("--directed", edges=RING.set_axis(["port a", "port b"], axis=1))
    store = stores["--source 'port b' --target 'port a'"]
    assert set(edge_pairs(store.csr, store.ids)) == backwards


def test_a_terminal_prompts_for_each_answer(monkeypatch):
    monkeypatch.setattr("hubwarp.cli.init.can_ask", lambda: True)
    clicks = PLAYS.assign(clicked=np.resize([1, 0, 0], 300)).to_csv(index=False, header=False)
    shown, source, store = init("--task links", "maybe\n1\n1\n", edges=clicks)
    assert shown.count("Which, from 1 to") == 3
    assert (source["edges"]["where"], source["bipartite"]) == ("[3] = 1", True)
    assert links_in(store) == 100


def test_rows_without_a_customer_are_left_out_and_counted():
    orders = pd.DataFrame(
        {"CustomerID": PAIRS[:, 0] + 1000.0, "StockCode": "P" + PLAYS["item_id"].astype(str)}
    )
    orders.loc[::5, "CustomerID"] = np.nan
    shown, source, store = init("--task links", edges=orders)
    assert "edges.csv, 240 of 300 rows, where [CustomerID] IS NOT NULL" in shown
    assert (links_in(store), source["bipartite"]) == (240, True)


@pytest.mark.parametrize("role", ["labels", "features"])
@pytest.mark.parametrize("prefix", ["n", ""])
def test_a_row_of_totals_is_no_labelled_node(role, prefix):
    edges, spend = (each.replace("^n", prefix, regex=True) for each in (RING, SPEND.assign(x=1.5)))
    table = spend.to_csv(index=False) + "Total,7458.75,45\n"
    store = init("--label-column spend", edges=edges, **{role: table})[2]
    assert store.meta.id == init("--label-column spend", edges=edges, **{role: spend})[2].meta.id


def test_a_row_of_totals_is_no_node_of_the_features():
    labels = SPEND.assign(spend=["a", "b"] * 15)
    table = SPEND.to_csv(index=False, header=["id", "x"])
    _, source, store = init(edges=RING, features=table + "Total,7458.75\n", labels=labels)
    assert source["features"]["where"] == "[id] <> 'Total'"
    assert store.meta.id == init(edges=RING, features=table, labels=labels)[2].meta.id


MOMENTS = pd.Series(pd.date_range("2024-01-20 13:05", periods=300, freq="25h"))


@pytest.mark.parametrize(
    "spelt",
    [
        "%d.%m.%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%y %H:%M",
        "%d-%b-%y %H:%M:%S",
        "%B %d, %Y %H:%M",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%Y-%m-%d %H:%M:%S UTC",
    ],
)
def test_dates_that_fit_one_format_give_the_times_of_iso_dates(spelt):
    times = [
        init("--task links", edges=PLAYS.assign(date=dates))[2].edge_arrays["times"].tolist()
        for dates in (MOMENTS.dt.strftime(spelt), MOMENTS)
    ]
    assert times[0] == times[1]


def test_dates_that_may_have_the_day_or_the_month_first_are_a_question():
    edges = RING.assign(at=[f"{n % 12 + 1}.02.2024" for n in range(30)])
    stores = answered("", edges=edges, labels=SPEND)
    latest = {flags: store.edge_arrays["times"].max() for flags, store in stores.items()}
    assert latest == {
        "--set edges.date_format=%d.%m.%Y": pd.Timestamp("2024-02-12").timestamp(),
        "--set edges.date_format=%m.%d.%Y": pd.Timestamp("2024-12-02").timestamp(),
    }


def test_a_late_day_settles_the_format_and_other_columns_keep_theirs(monkeypatch):
    monkeypatch.setattr("hubwarp.data.formats.tables.header._MOST_LINES", 25)
    nodes = pd.DataFrame({"id": NAMES, "born": ["01/02/1990"] * 29 + ["01/13/1990"]})
    nodes["joined"] = "2020-01-05"
    edges = RING.assign(time=range(30), due="13.01.2024")
    _, source, store = init("--time time --set normalize=none", edges=edges, features=nodes)
    assert source["features"]["date_format"] == "%m/%d/%Y"
    expected = [pd.Timestamp(day).timestamp() for day in ("1990-01-02", "2020-01-05")]
    assert store.features[0].tolist() == np.float32(expected).tolist()
    assert store.edge_arrays["times"].max() == 29


def test_spare_columns_beside_the_labels_are_passed_over_or_asked_about():
    labels = pd.DataFrame({"id": NAMES, "kind": ["a", "b"] * 15, "Remarks": ["checked", ""] * 15})
    assert init(edges=RING, labels=labels)[1]["labels"]["column"] == "kind"
    stores = answered("", edges=RING, labels=labels.assign(Remarks=["new", "old", "old"] * 10))
    assert {flags: store.meta.examples.classes for flags, store in stores.items()} == {
        "--label-column kind": ["a", "b"],
        "--label-column Remarks": ["new", "old"],
    }


def test_the_index_that_pandas_writes_to_sql_is_no_feature():
    shown, source, _ = init(edges=RING, features=SPEND.reset_index())
    assert source["features"]["columns"] == ["spend"]
    assert "index left out: an index" in shown


@pytest.mark.parametrize("name", ["id", "who"])
@pytest.mark.parametrize("cell", ["#DIV/0!", "(100.0)"])
def test_a_faulty_first_label_is_named_and_is_no_header(name, cell):
    labels = SPEND.to_csv(index=False, header=[name, "spend"]).replace("100.0", cell)
    with pytest.raises(HubwarpError, match=r"line 2: column 'spend' is .*, which is not a number"):
        init(edges=RING, labels=labels)


def test_labels_with_a_long_tail_get_the_logarithm():
    assert "transform" not in init(edges=RING, labels=SPEND)[1]["labels"]
    visits = SPEND.assign(spend=np.geomspace(16, 849_131, 30).round())
    assert init(edges=RING, labels=visits)[2].meta.examples.measures.transform == "log"


def test_labels_with_only_a_header():
    with pytest.raises(HubwarpError, match=r"labels\.csv has a header but no rows"):
        init(edges=RING, labels="id,label\n")


@pytest.mark.parametrize("name", ["tags:token_seq", "tags"])
def test_recboles_files_have_tags_and_times(name):
    plays = PLAYS.add_suffix(":token").assign(**{"timestamp:float": range(300)})
    tags = [
        " ".join(RNG.choice(["folk", "punk", "jazz", "opera", "soul"], 2, False)) for _ in range(45)
    ]
    bands = pd.DataFrame({"item_id:token": range(1, 46), name: tags})
    _, source, store = init("--task links", edges=plays, features=bands)
    assert source["edges"]["time"] == "timestamp:float"
    assert store.meta.node_types[1].features.categories == {name: sorted({*" ".join(tags).split()})}


def test_a_flag_may_be_repeated_for_a_table_in_parts():
    RING[:10].to_csv("a.csv", index=False)
    RING[10:].to_csv("b.csv", index=False)
    assert init("--edges a.csv --edges b.csv")[2].meta.edges == 60


def test_the_advice_for_double_colons_and_adjacency_lists_works():
    rated = PLAYS.assign(stars=3).to_csv(index=False, header=False).replace(",", "::")
    lists = "".join(
        f"{user} {' '.join(map(str, items))}\n"
        for user, items in PLAYS.groupby("user_id")["item_id"]
    )
    for text, key, value in ((rated, "edges.delimiter", "::"), (lists, "edges.adjacency", "true")):
        with pytest.raises(HubwarpError, match=f"set `{key}`"):
            init("--task links", edges=text)
        store = init(f"--task links --bipartite --set {key}={value}", edges=text)[2]
        assert (len(store.ids), links_in(store)) == (20 + 45, 300)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_a_graphs_file_alone_gives_the_features_the_labels_and_the_direction(kind):
    graph = kind(RING.to_numpy().tolist())
    for number, name in enumerate(NAMES):
        graph.nodes[name].update(age=number, club="ab"[number % 3 == 0], label=f"Person {number}")
    nx.write_gexf(graph, "club.gexf")
    _, source, store = init("--edges club.gexf --label-column club")
    assert (source["directed"], source["features"]["columns"]) == (graph.is_directed(), ["age"])
    assert labels_by_id(store) == dict(graph.nodes(data="club"))
    assert links_in(init("--edges club.gexf --task links")[2]) == 30
