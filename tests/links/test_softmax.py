"""The softmax over shared negatives, against torch's cross entropy over all candidates."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from hubwarp.config.settings import Settings
from hubwarp.store.store import GraphStore
from hubwarp.tasks import new_task

LINKS = 50


def losses(store, negatives, step, vectors, device="cpu"):
    """The task's summed loss, and each link's among all nodes."""
    given = {"sampler": {"shared_negatives": negatives}, "train": {"loss": "softmax"}}
    task = new_task(Settings.parse({"task": "links", **given}), store, torch.device("cpu"))
    targets, fields, hidden, _ = task.training_examples().batch(np.arange(LINKS), 64, (step,))
    assert len(set(targets)) == len(targets) <= len(hidden.in_weight)
    sources, wanted = torch.from_numpy(targets[fields["ends"][:, :LINKS]]).long()
    fields = {name: torch.from_numpy(each).to(device) for name, each in fields.items()}
    exact = cross_entropy(vectors[sources].double() @ vectors.T.double(), wanted, reduction="none")
    return task, vectors[targets].to(device), fields, exact


def test_with_all_candidates_it_is_the_cross_entropy(links_dir, device):
    store = GraphStore(links_dir)
    vectors = torch.randn(store.meta.nodes, 8, requires_grad=True)
    task, outputs, fields, exact = losses(store, 2048, 0, vectors, device)
    found = task.loss(outputs, fields).cpu()
    assert found.item() == pytest.approx(exact.sum().item(), rel=1e-5)
    gradients = [torch.autograd.grad(each, vectors)[0] for each in (found, exact.sum())]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_with_some_its_sum_over_the_candidates_is_unbiased(links_dir):
    store = GraphStore(links_dir)
    # Popular nodes score higher, so drawing them more often without a correction would show.
    vectors = torch.from_numpy(np.log1p(store.csr.in_degree())).float()[:, None] / 2
    ratios = []
    for step in range(60):
        task, outputs, fields, exact = losses(store, 20, step, vectors)
        fields["live"][1:] = 0
        ratios.append((task.loss(outputs, fields).exp() / exact[0].exp()).item())
    assert np.std(ratios) > 0.01
    assert np.mean(ratios) == pytest.approx(1, abs=3 * np.std(ratios) / len(ratios) ** 0.5)
