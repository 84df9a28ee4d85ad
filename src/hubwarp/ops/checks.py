"""What must hold before a tensor reaches a kernel."""

import torch
from torch import Tensor

from hubwarp.graph.graph import Graph


def check_features(graph: Graph, x: Tensor, rows: int, name: str = "x") -> None:
    if not isinstance(graph, Graph):
        raise TypeError("graph must be a hubwarp.Graph; use Graph.from_edge_index")
    if not isinstance(x, Tensor) or x.layout != torch.strided:
        raise TypeError(f"{name} must be a dense torch.Tensor")
    if x.dtype not in (torch.float32, torch.bfloat16, torch.float16):
        raise TypeError(f"{name} must be float32, bfloat16 or float16, not {x.dtype}; use .float()")
    if x.dim() != 2 or x.shape[0] != rows:
        raise ValueError(f"{name} must have shape [{rows}, width], not {list(x.shape)}")
    if x.device != graph.device:
        raise ValueError(f"{name} is on {x.device} and the graph on {graph.device}; move one")
    if x.device.type not in ("cpu", "cuda"):
        raise ValueError(f"hubwarp has kernels for the CPU and CUDA, not for {x.device.type}")


def for_kernel(x: Tensor) -> Tensor:
    """The kernels read float32 and bfloat16; float16, autocast's default, is widened."""
    return x.float() if x.dtype == torch.float16 else x
