"""Writes the synthetic graphs under data/."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

TOWNS = np.array(["north", "south", "east"])
rng = np.random.default_rng(0)


def write(name, columns):
    pd.DataFrame(columns).to_csv(f"data/{name}.csv", index=False)


def write_pairs(name, pairs, **more):
    write(name, {"source": pairs[:, 0], "target": pairs[:, 1], **more})


def days(count):
    return np.datetime64("2024-01-01") + rng.integers(365, size=count)


def grouped_pairs(sources, targets, count):
    """Draws distinct pairs, most of which join two nodes whose numbers are equal modulo 3."""
    pairs = np.indices((sources, targets)).reshape(2, -1).T
    if sources == targets:
        pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    odds = np.where(pairs[:, 0] % 3 == pairs[:, 1] % 3, 10.0, 1.0)
    return rng.choice(pairs, count, replace=False, p=odds / odds.sum())


def people(ids):
    """A table with a column of each kind: numbers with gaps, a category, tags, dates, vectors."""
    count = len(ids)
    group = np.arange(count) % 3
    age = (30 + 6 * group + rng.normal(0, 8, count)).round()
    age[::7] = np.nan
    return {
        "id": ids,
        "age": age,
        "town": TOWNS[np.where(rng.random(count) < 0.5, group, rng.integers(3, size=count))],
        "likes": ["|".join(rng.choice(["art", "food", "golf"], 2, replace=False)) for _ in ids],
        "joined": days(count),
        "taste": [f"{a:.2f} {b:.2f}" for a, b in rng.normal(group[:, None], 1.5, (count, 2))],
    }


def write_people():
    ids = np.array(["007", "NA", "é, x", *(f"p{number}" for number in range(45))])
    group = np.arange(len(ids)) % 3
    write("people", people(ids))
    spend = (rng.gamma(2, 50, len(ids)) * (1 + group)).round(2)
    visits = rng.poisson(2 + 3 * group).astype(float)
    visits[::9] = np.nan
    kind = np.array(["gold", "plain", "trial"])[group]
    write("labels", {"id": ids, "kind": kind, "spend": spend, "visits": visits})

    pairs = grouped_pairs(len(ids), len(ids), 220)
    pairs = ids[rng.permuted(pairs, axis=1)]
    write_pairs("edges", pairs[:160], at=days(160))
    for number, name in enumerate(["valid", "test", "valid_negatives", "test_negatives"]):
        write_pairs(name, pairs[160 + 15 * number :][:15])
    write_pairs("pairs", pairs[150:170])

    new_ids = np.array([f"q{number}" for number in range(12)])
    write("new_people", people(new_ids))
    write_pairs("new_edges", new_ids[grouped_pairs(12, 12, 24)], at=days(24))
    write_pairs("joining_edges", np.stack([new_ids.repeat(2), rng.choice(ids, 24)], axis=1))


def write_orders():
    """User 7 and item 7 are two nodes."""
    users, items = np.arange(24), np.arange(45)
    pairs = grouped_pairs(len(users), len(items), 240)
    write("orders", {"user_id": pairs[:, 0], "item_id": pairs[:, 1], "at": days(len(pairs))})
    write("baskets", {"user_id": pairs[:20, 0], "item_id": pairs[20:40, 1]})
    write("users", {"user_id": users, "age": rng.normal(30 + 5 * (users % 3), 8).round()})
    write("churn", {"user_id": users, "churned": np.where(users % 3 == 0, "yes", "no")})
    genres = np.array(["comedy|drama", "drama", "horror|comedy"])[items % 3]
    write("items", {"item_id": items, "price": rng.gamma(2, 5, 45).round(2), "genres": genres})


def write_words():
    """A bag of 256 words, which import stores sparse, on a weighted graph."""
    nodes = np.arange(45)
    words = rng.integers(85, size=(len(nodes), 5)) * 3 + nodes[:, None] % 3
    places = (nodes.repeat(5), words.ravel())
    bags = scipy.sparse.csr_array((np.ones(words.size, np.float32), places), (len(nodes), 256))
    parts = {f"attr_{part}": getattr(bags, part) for part in ("data", "indices", "indptr", "shape")}
    edges = grouped_pairs(len(nodes), len(nodes), 90).astype(np.int32)
    weights = rng.uniform(0.1, 3, len(edges)).astype(np.float32)
    np.savez("data/words.npz", y=nodes % 3, edge_index=edges.T, edge_weight=weights, **parts)


Path("data").mkdir()
write_people()
write_orders()
write_words()
