"""The layer of the model `relational` reads events: their features, ages, directions and number."""

import torch
from torch import Tensor, nn

from hubwarp.graph.block import Block, BlockEvents
from hubwarp.graph.graph import Graph
from hubwarp.nn.convolution import Convolution, Output, project
from hubwarp.ops.block_sum import block_sum
from hubwarp.ops.epilogue import Activated
from hubwarp.ops.scattered import Matrix, collected, first_rows
from hubwarp.store.record import EventsRecord

# Ages are measured against the training period, a quarter of it, a sixteenth and so on.
_AGE_SCALES = 10
# This keeps the logarithm of any count near the size of a standardized feature.
_COUNT_SCALE = 0.25


class EventInputs(nn.Module):
    """Turns each source's event into what a layer reads of it.

    The columns are the event's features, its relation, and where it has a time, its age and the
    number of later events. An age becomes `1 / (1 + age / scale)` at several scales, which stays
    between 0 and 1 however far the test lies from training, and is the same in any unit of time.
    """

    inverse_scales: Tensor

    def __init__(self, events: EventsRecord) -> None:
        super().__init__()
        scales = _AGE_SCALES if events.timed and events.span > 0 else 0
        self.register_buffer("inverse_scales", 4.0 ** torch.arange(scales) / (events.span or 1))
        self.width = events.width + 1 + (scales + 1 if scales else 0)

    def forward(self, events: BlockEvents) -> Tensor:
        columns = [events.features, events.relation[:, None]]
        if len(self.inverse_scales):
            columns.append((events.age[:, None] * self.inverse_scales).add_(1).reciprocal_())
            columns.append(_COUNT_SCALE * events.recency[:, None].log1p())
        return torch.cat(columns, dim=1)


class RelationalConv(Convolution):
    """A layer that averages a message from each drawn event, apart for each relation.

    A message is `relu(of_source(x_u) + of_event(event))`. The output is a linear map of the
    target's own row, and of each relation's mean message and the logarithm of its number of events.
    """

    def __init__(self, width_in: int, hidden: int, width_out: int, events: EventsRecord) -> None:
        super().__init__()
        self.inputs = EventInputs(events)
        self.of_source = nn.Linear(width_in, hidden)
        self.of_event = nn.Linear(self.inputs.width, hidden, bias=False)
        self.of_target = nn.Linear(width_in, width_out)
        self.of_relations = nn.Linear(events.directions * (hidden + 1), width_out, bias=False)

    @property
    def sums_first(self) -> bool:
        return False

    def convolve(self, x: Matrix, graph: Graph, key: Tensor | None = None) -> Output:
        assert isinstance(graph, Block)
        assert graph.events is not None
        x = collected(x)
        events = self.inputs(graph.events)
        if isinstance(x, Tensor):
            weights = [self.of_source.weight, self.of_event.weight]
            mapped = Output(torch.cat([x, events.to(x.dtype)], dim=1), weights)
        else:
            mapped = project(x, self.of_source.weight).plus(self.of_event(events))
        messages = Activated(
            mapped.multiplied().x,
            self.of_source.bias,
            live=graph.live_rows(events),
            activation="relu",
        )
        runs = graph.by_relation()
        means = block_sum(
            runs, messages, messages.given.x.dtype, target_scale=runs.inverse_degree()
        )
        counts = (_COUNT_SCALE * graph.events.run_degree.log1p()).to(means.dtype)
        by_target = torch.cat([means.unflatten(0, counts.shape).flatten(1), counts], dim=1)
        own = project(first_rows(x, graph.num_targets), self.of_target.weight).whole()
        return Output(by_target, [self.of_relations.weight], self.of_target.bias, added=own)
