import pytest
import torch
import torch_geometric.nn

from hubwarp.nn import BatchNorm
from support import relative_error


@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": None, "eps": 0.1}, {"affine": False}, {"track_running_stats": False}],
)
def test_it_follows_pygs_in_training_and_evaluation(device, options):
    theirs, ours = (
        each(6, **options).to(device) for each in (torch_geometric.nn.BatchNorm, BatchNorm)
    )
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours.load_state_dict(theirs.state_dict())
    for training in (True, True, True, False):
        x = (3 * torch.randn(50, 12, device=device) + 1)[:, ::2].requires_grad_()
        outs, grad = [each.train(training)(x) for each in (ours, theirs)], torch.randn_like(x)
        assert relative_error(*outs) < 1e-5
        assert relative_error(*(torch.autograd.grad(out, x, grad)[0] for out in outs)) < 1e-5
    theirs.module.load_state_dict(ours.state_dict())


def test_what_a_kernel_could_not_read_is_refused():
    with pytest.raises(ValueError, match="5 columns, but the norm has 6"):
        BatchNorm(6)(torch.ones(3, 5))
    with pytest.raises(ValueError, match="must be in float32"):
        BatchNorm(6).bfloat16()(torch.ones(3, 6))
    with pytest.raises(ValueError, match="must have shape"):
        BatchNorm(6)(torch.ones(3, 6, 2))
