"""This script is DGL's or PyG's side of a benchmark on the CPU, in that library's own environment.

    python -I outside_script.py PEER FOLDER

It imports nothing of hubwarp, and must run on Python 3.10. FOLDER holds its arrays as .npy files.
Each line of its input is a method's name and keywords in JSON, and gets a line with the result.
"""

import json
import os
import sys
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout

_Batch = tuple[Tensor, Tensor, list[Any]]
"""The input features, the targets' labels, and each layer's edges in the peer's own form."""


class _Peer:
    """The calls that the benchmarks make, on the graph in the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def version(self) -> str:
        raise NotImplementedError

    def open_graph(self, nodes: int) -> None:
        raise NotImplementedError

    def open_features(self, backward: bool) -> None:
        self._x = self._array("x").requires_grad_(backward)
        self._grad = self._array("grad") if backward else None

    def aggregate(self, save: bool) -> None:
        """Takes the mean over each node's in-edges, and its gradient if one was asked for."""
        results = [self._mean(self._x)]
        if self._grad is not None:
            results += torch.autograd.grad(results[0], self._x, self._grad)
        if save:
            np.save(self._folder / "results.npy", torch.stack(results).detach().numpy())

    def open_training(
        self,
        widths: list[int],
        fanouts: list[int],
        batch_size: int,
        rate: float,
        adam: dict[str, float],
    ) -> None:
        """Makes a loader, and a GraphSAGE with this `rate` of dropout."""
        torch.manual_seed(0)
        self._x, self._y = self._array("x"), self._array("y")
        self._open_loader(self._array("train"), fanouts, batch_size)
        self._convs = torch.nn.ModuleList(self._new_layer(*pair) for pair in pairwise(widths))
        self._rate = rate
        self._optimizer = torch.optim.Adam(
            self._convs.parameters(), adam["lr"], weight_decay=adam["weight_decay"]
        )

    def run_epoch(self) -> float:
        losses = []
        for x, labels, blocks in self._batches():
            for index, (conv, block) in enumerate(zip(self._convs, blocks, strict=True)):
                x = self._convolve(conv, dropout(x.relu(), self._rate) if index else x, block)
            loss = cross_entropy(x, labels)
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
            losses.append(loss.item())
        return float(np.mean(losses))

    def _array(self, name: str) -> Tensor:
        return torch.from_numpy(np.load(self._folder / f"{name}.npy"))

    def _mean(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _open_loader(self, train: Tensor, fanouts: list[int], batch_size: int) -> None:
        raise NotImplementedError

    def _batches(self) -> Iterator[_Batch]:
        raise NotImplementedError

    def _new_layer(self, width_in: int, width_out: int) -> Any:
        raise NotImplementedError

    def _convolve(self, conv: Any, x: Tensor, block: Any) -> Tensor:
        raise NotImplementedError


class _Dgl(_Peer):
    """DGL's own sampler, blocks and layers."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        os.environ["DGLBACKEND"] = "pytorch"  # Otherwise DGL writes a file of settings.
        import dgl

        self._dgl = dgl

    def version(self) -> str:
        return f"DGL {self._dgl.__version__}"

    def open_graph(self, nodes: int) -> None:
        self._graph = self._dgl.graph(tuple(self._array("edge_index")), num_nodes=nodes)
        self._graph.create_formats_()

    def _mean(self, x: Tensor) -> Tensor:
        return self._dgl.ops.copy_u_mean(self._graph, x)

    def _open_loader(self, train: Tensor, fanouts: list[int], batch_size: int) -> None:
        loading = self._dgl.dataloading
        sampler = loading.NeighborSampler(fanouts[::-1])
        self._loader = loading.DataLoader(
            self._graph, train, sampler, batch_size=batch_size, shuffle=True
        )

    def _batches(self) -> Iterator[_Batch]:
        for inputs, targets, blocks in self._loader:
            yield self._x.index_select(0, inputs), self._y[targets], blocks

    def _new_layer(self, width_in: int, width_out: int) -> Any:
        return self._dgl.nn.SAGEConv(width_in, width_out, "mean")

    def _convolve(self, conv: Any, x: Tensor, block: Any) -> Tensor:
        return conv(block, x)


class _Pyg(_Peer):
    """PyG's own `NeighborLoader` on pyg-lib, and layers that compute only the rows needed."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        import pyg_lib
        import torch_geometric

        self._pyg = torch_geometric
        self._library = pyg_lib

    def version(self) -> str:
        return f"PyG {self._pyg.__version__}, pyg-lib {self._library.__version__}"

    def open_graph(self, nodes: int) -> None:
        self._edge_index = self._array("edge_index")
        self._conv = self._pyg.nn.SimpleConv("mean")

    def _mean(self, x: Tensor) -> Tensor:
        return self._conv(x, self._edge_index)

    def _open_loader(self, train: Tensor, fanouts: list[int], batch_size: int) -> None:
        data = self._pyg.data.Data(x=self._x, y=self._y, edge_index=self._edge_index)
        self._loader = self._pyg.loader.NeighborLoader(
            data, fanouts, train, batch_size=batch_size, shuffle=True
        )

    def _batches(self) -> Iterator[_Batch]:
        for batch in self._loader:
            nodes, edges = accumulate(batch.num_sampled_nodes), accumulate(batch.num_sampled_edges)
            hops = zip(nodes, edges, strict=False)  # The last hop's nodes are no layer's targets.
            blocks = [(targets, batch.edge_index[:, :end]) for targets, end in hops]
            yield batch.x, batch.y[: batch.batch_size], blocks[::-1]

    def _new_layer(self, width_in: int, width_out: int) -> Any:
        return self._pyg.nn.SAGEConv(width_in, width_out)

    def _convolve(self, conv: Any, x: Tensor, block: Any) -> Tensor:
        targets, edge_index = block
        return conv((x, x[:targets]), edge_index)


def _main(name: str, folder: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints is no answer.
    peer = {"dgl": _Dgl, "pyg": _Pyg}[name](Path(folder))
    print(json.dumps(f"{peer.version()}, torch {torch.__version__}"), file=answers, flush=True)
    for line in sys.stdin:
        method, keywords = json.loads(line)
        print(json.dumps(getattr(peer, method)(**keywords)), file=answers, flush=True)


if __name__ == "__main__":
    _main(*sys.argv[1:])
