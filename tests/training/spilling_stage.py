"""A stage for tests: each rank saves the logits that all find together, in several ways."""

from unittest import mock

import torch

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.inference import host_matrices as tables
from hubwarp.inference.chunked import ChunkedInference
from hubwarp.inference.inference import Readout
from hubwarp.models.network import Network
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore


def run_rank(job, world):
    store, found = GraphStore(job.store), []
    torch.manual_seed(0)
    model = Network(job.settings, 16, 4).to(world.device)
    features = FeatureStore(HostFeatures(store.features, world.device))
    job.out.mkdir(exist_ok=True)
    valid = NodeExamples.of(store).nodes_in("valid")
    ways = [
        (valid, 2**30, 2**30),
        (valid, 2**14, 2**30),
        (valid, 2**14, 99),
        (valid[:1], 2**30, 99),
    ]
    tables.free_ram = lambda: 0
    for nodes, chunk_bytes, tables._SPILL_BYTES in ways:
        scorer = ChunkedInference(store.csr, Readout(model), nodes, world, chunk_bytes)
        scorer.rehearse(features, job.out)
        with mock.patch.object(model, "layer", wraps=model.layer) as layer:
            logits = torch.tensor(scorer.run(features, job.out).outputs)
        found.append((logits, sum(call.args[2].num_targets for call in layer.call_args_list)))
    torch.save(found, job.out / f"{world.rank}.pt")
