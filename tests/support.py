"""Graphs and comparisons that several test files use."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import scipy.sparse
import torch

from hubwarp import result_versions
from hubwarp.config.dataset import Dataset
from hubwarp.data.stage import import_dataset
from hubwarp.graph.csr import Csr
from hubwarp.loading.batches import RankBatches
from hubwarp.ops.head_attention import Terms, head_attention
from hubwarp.result_versions import RESULT_VERSIONS
from hubwarp.runs.records import RUN
from hubwarp.runtime.launch import launch
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import CpuSampler
from hubwarp.store.reorder import reorder
from hubwarp.store.store import GraphStore
from hubwarp.tasks import new_task

ROOT = Path(__file__).resolve().parents[1]
SHAPES = ("directed", "no edges", "isolated", "loops", "repeats", "two hubs")


def import_source(folder, task="classification", **source):
    dataset = Dataset.parse({"name": "sample", "source": source}).for_task(task)
    import_dataset(dataset, folder / "imported")
    return GraphStore(folder / "imported")


def reordered_store(folder, **source):
    import_source(folder, **source)
    reorder(folder / "imported", folder / "store")
    return folder / "store"


def synthetic_store(folder, **source):
    return reordered_store(folder, format="synthetic", **source)


def upgrade(monkeypatch, stage):
    """Acts as a later hubwarp, in which that stage gives other results."""
    monkeypatch.setitem(RESULT_VERSIONS, stage, RESULT_VERSIONS[stage] + 1)
    monkeypatch.setattr(result_versions, "installed_code", lambda: "upgraded")


def train(job):
    """The results and the epochs."""
    launch("hubwarp.training.train", job)
    epochs = pd.read_csv(job.out / "epochs.csv")
    return RUN.read(job.out).results, epochs


@contextmanager
def start_training(job, *options, log="log"):
    """The train command, running. Its errors come through a pipe."""
    command = [sys.executable, "-m", "hubwarp", "--log", job.out.with_name(log), "train", job.store]
    command += [job.partition, "--out", job.out, "--settings", json.dumps(job.settings.changed())]
    # A shell's background job ignores Ctrl-C, and so would its children.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*command, *options], stderr=subprocess.PIPE, text=True, preexec_fn=heed
    ) as run:
        try:
            yield run
        finally:
            run.kill()


def wait_for_epochs(job, count, run):
    table = job.out / "epochs.csv"
    while not table.exists() or table.read_text().count("\n") <= count:
        assert run.poll() is None, run.stderr.read()
        time.sleep(0.01)


def assert_ended(processes):
    assert all(each.status() == "zombie" for each in psutil.wait_procs(processes, timeout=2)[1])


def random_arrays(nodes=60, edges=300, width=5, classes=3, seed=0):
    """The arrays of an npz data set."""
    rng = np.random.default_rng(seed)
    return {
        "x": rng.standard_normal((nodes, width)).astype(np.float32),
        "y": np.arange(nodes) % classes,
        "edge_index": rng.integers(nodes, size=(2, edges)),
    }


def save_npz(folder, arrays):
    np.savez(folder / "graph.npz", **arrays)
    return {"format": "npz", "path": str(folder / "graph.npz")}


def edge_pairs(csr, ids=None):
    """The (source, target) of every edge, in the stored order."""
    ends = np.stack([csr.indices, np.repeat(np.arange(csr.num_nodes), csr.in_degree())], axis=1)
    return [tuple(pair) for pair in (ends if ids is None else ids[ends]).tolist()]


def random_csr(nodes, edges, seed=0):
    """Directed and skewed, with isolated nodes."""
    rng = np.random.default_rng(seed)
    sources, targets = (rng.random((2, edges)) ** 2 * (nodes - 3)).astype(int)
    matrix = scipy.sparse.coo_array((np.ones(edges), (targets, sources)), (nodes, nodes)).tocsr()
    return Csr(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32))


def sample(csr, targets, fanouts, counters=(), device="cpu"):
    """The input nodes and the blocks."""
    draw = CpuSampler(csr, csr, threads=1).draw(np.asarray(targets), fanouts, counters)
    return draw.nodes, blocks_of(draw, torch.device(device))


def hub_csr(nodes=900, weighted=False):
    """Skewed, with isolated nodes. Node 1 reads nearly all, and nearly all read node 0."""
    rng, most = np.random.default_rng(0), np.arange(2, nodes - 3)
    ends = (rng.random((2, 6 * nodes)) ** 2 * (nodes - 3)).astype(int)
    ends = np.hstack([ends[:, ends[0] != ends[1]], [most, 1 + 0 * most], [0 * most, most]])
    matrix = scipy.sparse.coo_array((rng.random(ends.shape[1]), ends[::-1]), (nodes, nodes)).tocsr()
    weights = matrix.data.astype(np.float32) if weighted else None
    return Csr(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), weights)


def awkward_edges(shape, device="cpu"):
    """An edge_index of a shape in SHAPES, or with a "giant hub", and its number of nodes."""
    nodes = {"two hubs": 700, "giant hub": 100_001}.get(shape, 53)
    edges = torch.randint(nodes, (2, 260))
    everyone = torch.arange(nodes)
    if shape == "no edges":
        edges = edges[:, :0]
    elif shape == "isolated":
        edges = edges[:, :40] // 3
    elif shape == "loops":
        edges = torch.cat([edges[:, edges[0] != edges[1]], everyone[::2].expand(2, -1)], dim=1)
    elif shape == "repeats":
        edges = edges[:, edges[0] != edges[1]][:, torch.randint(80, (300,))]
    elif shape.endswith(("hub", "hubs")):  # One node reads all, and another is read by all.
        into = torch.stack([everyone, torch.full_like(everyone, 17)])
        out_of = torch.stack([torch.full_like(everyone, nodes - 2), everyone])
        edges = torch.cat([edges[:, edges[0] != edges[1]], into, out_of], dim=1)
    return edges[:, torch.randperm(edges.shape[1])].to(device), nodes


def relative_error(value, reference):
    """NaN if `value` holds any, which then fails every comparison."""
    assert value.shape == reference.shape
    difference = (value.detach().double() - reference.detach().double()).norm()
    return (difference / reference.detach().double().norm().clamp(min=1e-30)).item()


def head_terms(score, heads, width, sources, targets):
    """Random inputs of `head_attention`, with scores of about 1."""
    columns = heads * width
    return Terms(
        score,
        heads,
        value=torch.randn(sources, width if score == "gat" else columns),
        query=torch.randn(targets, heads if score == "gat" else columns),
        key=torch.randn(sources, columns) if score == "dot" else None,
        vector=None if score == "dot" else torch.randn(1, columns) / width**0.5,
        slope=0.2,
    )


def attended_by_head(graph, terms, *, dropout):
    """The output on the graph's device, and the gradients of half its square."""
    moved = {
        name: each.detach().to(graph.device).requires_grad_((terms.score, name) != ("gat", "value"))
        for name, each in terms._asdict().items()
        if torch.is_tensor(each)
    }
    seed = torch.tensor([7], device=graph.device)
    out = head_attention(graph, terms._replace(**moved), dropout=dropout, loops=True, seed=seed)
    leaves = [each for each in moved.values() if each.requires_grad]
    return [out, *torch.autograd.grad(out, leaves, out.detach())]


def batches_of(job, world, store):
    examples = new_task(job.settings, store, world.device).training_examples()
    return RankBatches(job, world, store, examples)
