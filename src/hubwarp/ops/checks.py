"""These checks must pass before a tensor reaches a kernel."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

from hubwarp.graph.graph import Graph

NO_JIT = "hubwarp's layers and ops do not support torch.jit; use torch.export or torch.onnx.export"


def check_matrix(x: Tensor, name: str = "x") -> None:
    if torch.jit.is_tracing():  # A trace would call the kernels again without these checks.
        raise NotImplementedError(NO_JIT)
    if not isinstance(x, Tensor) or x.layout != torch.strided:
        raise TypeError(f"{name} must be a dense torch.Tensor")
    if x.dtype not in (torch.float32, torch.bfloat16, torch.float16):
        raise TypeError(f"{name} must be float32, bfloat16 or float16, not {x.dtype}; use .float()")
    if x.dim() != 2:
        raise ValueError(f"{name} must have shape [nodes, width], not {list(x.shape)}")
    if x.device.type not in ("cpu", "cuda"):
        raise ValueError(f"hubwarp has kernels for the CPU and CUDA, not for {x.device.type}")


def check_fits(graph: Graph, x: Tensor, rows: int, name: str = "x") -> None:
    if x.shape[0] != rows:
        raise ValueError(f"{name} has {x.shape[0]} rows, but the graph needs {rows}")
    if x.device != graph.device:
        raise ValueError(f"{name} is on {x.device} and the graph on {graph.device}; move one")


def for_kernel(x: Tensor) -> Tensor:
    """Widens float16, autocast's default, since the kernels read float32 and bfloat16."""
    return x.float() if x.dtype == torch.float16 else x


def refuse_forward_mode(*inputs: Tensor | None) -> None:
    """Refuses forward-mode derivatives, whose tangents a kernel would silently drop."""
    for each in inputs:
        if each is not None and forward_ad.unpack_dual(each).tangent is not None:
            raise NotImplementedError("hubwarp's ops do not support forward-mode derivatives")


def refuse_second_order() -> None:
    """Refuses `create_graph`, the only case in which a backward pass has gradients enabled."""
    if torch.is_grad_enabled():
        raise NotImplementedError("hubwarp's ops do not support create_graph=True")
