"""`Network` is the built-in model for every kind of convolution."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from hubwarp.config.settings import ModelSettings, Settings
from hubwarp.errors import HubwarpError
from hubwarp.graph.block import Block
from hubwarp.graph.graph import Graph
from hubwarp.models.model import Model, Needs
from hubwarp.models.relational import RelationalConv, TreeTypes
from hubwarp.nn import BatchNorm, GATConv, GATv2Conv, GCNConv, SAGEConv, TransformerConv
from hubwarp.nn.attention import Attention
from hubwarp.nn.convolution import Convolution, Output, project, projected
from hubwarp.nn.gin import NormedGINConv
from hubwarp.ops.epilogue import Activated, epilogue
from hubwarp.ops.scattered import Matrix, as_dense, collected, first_rows
from hubwarp.ops.sparse_rows import SparseRows
from hubwarp.store.record import EventsRecord

_NORMS = {"layer": nn.LayerNorm, "batch": BatchNorm}
ATTENTION_LAYERS: dict[str, type[GATConv | GATv2Conv | TransformerConv]] = {
    "gat": GATConv,
    "gatv2": GATv2Conv,
    "transformer": TransformerConv,
}


class Network(Model):
    """A stack of convolutions, with an optional encoder before it and head after it.

    A hidden layer is `dropout(activation(norm(conv(x) + residual(x) + counts)))`. Without a head,
    the last layer is `conv(x)` plus a linear residual and the counts, and gives the outputs.
    """

    def __init__(
        self,
        settings: Settings,
        features: int,
        outputs: int,
        events: EventsRecord | None = None,
        types: TreeTypes | None = None,
    ) -> None:
        super().__init__(settings)
        model = settings.model
        layers = len(settings.fanouts)
        width = settings.model.width
        self._settings = model
        self._hidden_layers = layers if model.has_head else layers - 1
        self.widths = [features, *[width] * (layers - 1), width if model.has_head else outputs]
        first = (width if model.encoder else features) + model.embedding
        shapes = list(pairwise([first, *self.widths[1:]]))

        # Each type has features of its own, so one map of the first layer's input serves all types.
        convs = [
            _convolution(
                model, *shape, events, types if index else None, hidden=index < self._hidden_layers
            )
            for index, shape in enumerate(shapes)
        ]
        self.convs = nn.ModuleList(convs)
        self.residuals = nn.ModuleList(nn.Linear(*s) for s in shapes if model.residual == "linear")
        self.norms = nn.ModuleList(
            _NORMS[model.norm](width) for _ in range(self._hidden_layers) if model.norm != "none"
        )
        self.encoder = nn.Linear(features, width) if model.encoder else None
        joined = width * (layers if model.jumping == "cat" else 1)
        self.output = nn.Linear(joined, outputs) if model.has_head else None

        self.jumps = model.jumping != "none"
        if model.name == "mlp":
            transposed_hops = 0
        elif convs[0].sums_first and not (model.encoder or model.embedding):
            transposed_hops = layers - 1  # No gradient crosses the first block.
        else:
            transposed_hops = layers
        takes_maximum = (model.name, model.aggr) == ("sage", "max")
        self.needs = Needs(
            transposed_hops,
            # A layer has a key for its attention and one for its output. A last key drops features.
            keys=2 * layers + (1 if model.input_dropout else 0),
            in_weight=model.name == "gcn",
            dense_features=(model.embedding > 0 or takes_maximum) and not model.encoder,
            edge_rows=False,
        )

    @property
    def working_widths(self) -> list[int]:
        return [
            conv.working_width if isinstance(conv, Attention) else width
            for conv, width in zip(self.convs, self.widths[1:], strict=True)
        ]

    def encode(self, rows: Matrix, keys: Tensor | None = None) -> Matrix:
        with self.autocast(rows):
            if keys is not None and self.training and self._settings.input_dropout:
                rows = _dropped(rows, self._settings.input_dropout, keys[-1:])
            return rows if self.encoder is None else projected(self.encoder, rows)

    def layer(self, index: int, x: Matrix, block: Block, keys: Tensor | None = None) -> Matrix:
        settings = self._settings
        hidden = index < self._hidden_layers
        conv_key, dropout_key = (None, None) if keys is None else keys[2 * index :][:2].split(1)
        with self.autocast(x):
            output = self._with_residual(index, x, block, conv_key)
            if hidden and settings.norm == "batch" and output.bias is not None:
                # The bias's gradient is only rounding error, of which Adam would make full steps.
                output = output._replace(bias=output.bias.detach())
            output = output.multiplied()
        output = output._replace(x=self.with_counts(index, output.x, block))
        if not hidden:
            return output.whole()
        return Activated(
            output.x,
            output.bias,
            norm=self.norms[index] if self.norms else None,  # type: ignore[arg-type]
            live=block.live_rows(output.x),
            activation=settings.activation,
            dropout=settings.dropout if self.training and keys is not None else 0,
            key=dropout_key,
        )

    def _with_residual(self, index: int, x: Matrix, block: Block, key: Tensor | None) -> Output:
        conv = self.convs[index]
        assert isinstance(conv, Convolution)
        residual = self.residuals[index] if self.residuals else None
        assert isinstance(residual, nn.Linear | None)
        presummed = index == 0 and self._settings.preaggregate
        width = self.widths[0] if presummed else x.shape[1]
        keeps_width = index < self._hidden_layers and width == self.widths[index + 1]
        adds_own = self._settings.residual == "identity" and keeps_width
        if presummed:
            rows = collected(x)
            output = conv.of_sums(rows, residual)
            if adds_own:
                return output.with_added(as_dense(rows)[:, width:][:, :width])
            return output
        if residual is not None:
            return conv.with_residual(x, block, residual, key)
        if adds_own:
            own = as_dense(first_rows(x, block.num_targets))
            return conv.convolve(x, block, key).with_added(own)
        return conv.convolve(x, block, key)

    def head(self, outputs: Sequence[Tensor]) -> Tensor:
        if self.output is None:
            return super().head(outputs)
        with self.autocast(outputs[-1]):
            return self.output(self.embed(outputs)).float()

    def embed(self, outputs: Sequence[Tensor]) -> Tensor:
        if self._settings.jumping == "cat":
            return torch.cat(list(outputs), dim=1)
        if self._settings.jumping == "sum":
            return sum(outputs[1:], outputs[0])
        return super().embed(outputs) if self.output is None else outputs[-1]


class _Dense(Convolution):
    """A layer of `mlp`, which reads no neighbour."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin = nn.Linear(in_channels, out_channels)

    def convolve(self, x: Matrix, graph: Graph, key: Tensor | None = None) -> Output:
        own = first_rows(collected(x), graph.num_targets)
        return project(own, self.lin.weight, bias=self.lin.bias)


def _dropped(rows: Matrix, dropout: float, key: Tensor) -> Matrix:
    # Only the entries are dropped, since dropping a zero changes nothing.
    if isinstance(rows, SparseRows):
        return rows._replace(values=epilogue(rows.values[:, None], dropout=dropout, key=key)[:, 0])
    return epilogue(as_dense(rows), dropout=dropout, key=key)


def _convolution(
    model: ModelSettings,
    width_in: int,
    width_out: int,
    events: EventsRecord | None,
    types: TreeTypes | None,
    *,
    hidden: bool,
) -> Convolution:
    match model.name:
        case "gcn":
            return GCNConv(width_in, width_out)
        case "sage":
            return SAGEConv(width_in, width_out, model.aggr)
        case "gin":
            return NormedGINConv(width_in, model.hidden, width_out)
        case "relational":
            assert events is not None
            return RelationalConv(width_in, model.hidden, width_out, events, types)
        case name if layer := ATTENTION_LAYERS.get(name):
            heads, each = (model.heads, model.hidden) if hidden else (model.output_heads, width_out)
            if layer.widest_head and each > layer.widest_head:
                raise HubwarpError(
                    f"{name}'s last layer gives at most {layer.widest_head:,} outputs, and "
                    f"{each:,} are needed; set `model.head: true`"
                )
            return layer(width_in, each, heads, concat=hidden, dropout=model.attention_dropout)
        case _:
            return _Dense(width_in, width_out)
