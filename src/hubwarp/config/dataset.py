"""A `Dataset` joins a source to a task, which together decide how import stores and splits it."""

from typing import Literal, Self

from pydantic import Field

from hubwarp.config.section import Count, Section, Share
from hubwarp.config.sources import DatabaseSource, Source, SyntheticSource, TablesSource
from hubwarp.config.splits import PresetSplit, TableSplit
from hubwarp.config.tasks import TaskName
from hubwarp.errors import HubwarpError

_LINK_SHARES = {"train": 0.85, "valid": 0.05, "test": 0.1}


class Dataset(Section):
    """Everything that the import stage is told about a data set."""

    name: str
    source: Source
    hashes: dict[str, str] = Field(default={})
    """The SHA-256 that files must have, by name."""
    task: TaskName = "classification"
    """Whether the labels are read as classes or as numbers, or links are held out."""
    held_out: tuple[Share, Share] | None = None
    """The shares of the links that validate and test. By default they follow from the split."""
    held_out_by: Literal["time", "random"] | None = None
    """How examples that have times are held out, where the split has no `by`."""
    as_events: bool = False
    """Whether to store the edges as events even if the source does not call for it."""
    refit: bool = False
    """Whether nothing is held out, so that every labelled example or link trains."""
    metric: str | None = None
    """The metric that is customary for the data set."""
    ogb_name: str | None = None
    """The name under which ogb's Evaluator scores the data set."""
    classes: Count | None = None
    """How many classes there are, where the files may not show them all."""
    synthetic: bool = False
    """Whether the data set's makers generated it, although it comes as files."""
    named_as: str | None = None
    """A format that stands for the whole source in the names of folders, so that they last."""

    def for_task(self, task: str, *, as_events: bool = False) -> Self:
        """Returns a copy for a task, which spells out how examples are held out and stored.

        A dump would otherwise lose a given 60/20/20 or seed 0, since they equal the defaults.
        `as_events` is for a model that reads nothing else.
        """
        copy = self.model_copy(update={"task": task, "as_events": as_events})
        settled = {
            "held_out": self.link_shares() if task == "links" else None,
            "held_out_by": copy.default_order(),
            "as_events": copy.has_events,
        }
        return copy.model_copy(update=settled)

    @property
    def has_events(self) -> bool:
        """Whether the store is a graph of events, in which each example reads only its past."""
        source = self.source
        if isinstance(source, SyntheticSource):
            return self.as_events or source.timed
        if isinstance(source, DatabaseSource):
            return self.as_events or self.has_timed_examples or (self.by_time and source.timed)
        if self.as_events or not isinstance(source, TablesSource):
            return self.as_events
        edges = source.edges
        if edges.features or edges.outcomes or edges.label:
            return True
        if self.task == "links":
            repeats = source.split is not None and source.split.repeats
            return bool(edges.time and (repeats or (self.by_time and not source.links)))
        return bool(edges.time and (self.by_time or self.has_timed_examples))

    @property
    def has_event_times(self) -> bool:
        source = self.source
        if isinstance(source, TablesSource):
            return bool(source.edges.time)
        return isinstance(source, DatabaseSource | SyntheticSource) and source.timed

    @property
    def has_timed_examples(self) -> bool:
        """Whether each link, labelled edge or label of a node has a time of its own."""
        source = self.source
        if isinstance(source, DatabaseSource):
            return bool(source.labels and (source.labels.time or source.labels.forecast))
        if not isinstance(source, TablesSource):
            return isinstance(source, SyntheticSource) and source.timed
        if self.task == "links" or source.edges.label:
            return bool(source.edges.time)
        return bool(source.labels and source.labels.time)

    @property
    def by_time(self) -> bool:
        """Whether the latest examples are held out, rather than a random draw of them."""
        return (getattr(self.source.split, "by", None) or self.default_order()) == "time"

    def default_order(self) -> str | None:
        """Returns how examples with times are held out, unless the split says so or is given."""
        source = self.source
        if not self.has_timed_examples:
            return None
        if not isinstance(source, TablesSource | DatabaseSource):
            return "time"
        split = source.split or TableSplit()
        if self.task == "links" and isinstance(source, TablesSource):
            is_given = bool(source.links and source.links.valid and source.links.test)
        else:
            is_given = split.names_a_table
        if split.by or is_given:
            return None
        return self.held_out_by or ("random" if "seed" in split.model_fields_set else "time")

    def link_shares(self) -> tuple[float, float]:
        """Returns the shares of the links that are held out for validation and for the test."""
        split = self.source.split
        given = {}
        if split is not None and not isinstance(split, PresetSplit):
            given = split.model_dump(include=split.model_fields_set & _LINK_SHARES.keys())
        shares = _LINK_SHARES | given
        rest = 1 - sum(given.values())
        if self.held_out or "train" not in given:
            return self.held_out or (shares["valid"], shares["test"])
        left = {name: share for name, share in _LINK_SHARES.items() if name not in given}
        if not left and rest > 1e-6:
            raise HubwarpError(
                f"datasets.{self.name}.split: the shares {given} leave some links out; make them "
                "add up to 1"
            )
        shares |= {name: rest * share / sum(left.values()) for name, share in left.items()}
        return shares["valid"], shares["test"]
