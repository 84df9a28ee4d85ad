import os
import subprocess
import sys

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.nn import SAGEConv


@pytest.mark.slow
@pytest.mark.parametrize("loader", ["BlockLoader", "NeighborLoader"])
def test_two_ranks_under_lightning_learn_as_pyg_does_on_the_whole_graph(loader, tmp_path):
    pytest.importorskip("pytorch_lightning")
    from loading import under_lightning as script

    subprocess.run(
        [sys.executable, script.__file__, loader],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"},
        check=True,
        timeout=300,
    )
    ranks = [torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2)]
    steps = torch.cat([torch.stack(rank["seen"]) for rank in ranks], dim=1)
    first, second = steps.view(script.EPOCHS, -1).tolist()
    assert first != second and sorted(first) == sorted(second) == list(range(script.NODES))

    data, conv = script.ring(), SAGEConv(5, 2)
    conv.load_state_dict(ranks[0]["first"])
    optimizer = torch.optim.SGD(conv.parameters(), script.RATE)
    for targets in steps:
        optimizer.zero_grad()
        cross_entropy(conv(data.x, data.edge_index)[targets], data.y[targets]).backward()
        optimizer.step()
    for rank in ranks:
        torch.testing.assert_close(dict(rank["last"]), dict(conv.state_dict()))
