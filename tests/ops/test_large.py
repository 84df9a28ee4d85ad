import pytest
import torch

from hubwarp import Graph
from hubwarp.ops import aggregate
from hubwarp.ops.attention import attention


def attend(graph, x):
    scores = torch.zeros(len(x), 4, device="cuda")
    return attention(graph, x, scores, scores, slope=0.2, dropout=0.0, loops=False)


@pytest.mark.gpu
@pytest.mark.xdist_group("large")
@pytest.mark.parametrize("reduce", ["mean", "max", "attention"])
def test_more_than_two_to_the_31_feature_elements(reduce):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 60 * 2**30:
        pytest.skip("needs 60 GiB of free GPU memory")
    nodes, width = 2**23 + 4099, 256
    assert nodes * width > 2**31
    everyone = torch.arange(nodes, device="cuda")
    # Each node reads its mirror image alone, so all three reductions reverse the rows.
    graph = Graph.from_edge_index(torch.stack([everyone.flip(0), everyone]), nodes)
    x = torch.randn(nodes, width, device="cuda", requires_grad=True)
    out = attend(graph, x) if reduce == "attention" else aggregate(graph, x, reduce)
    (grad,) = torch.autograd.grad(out, x, x.detach())
    for rows in everyone.split(2**20):
        mirrored = x.detach()[nodes - 1 - rows]
        assert torch.equal(out.detach()[rows], mirrored)
        assert torch.equal(grad[rows], mirrored)
