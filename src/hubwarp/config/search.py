"""A random search draws some settings from a space, with a seed."""

import math
import random
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from hubwarp.config.section import Count, Section, Seed, flatten

_DIGITS = 3


class Range(Section):
    """Numbers between two bounds."""

    uniform: tuple[float, float] | None = None
    log: tuple[float, float] | None = None
    """Uniform in the logarithm, as suits a rate or a width."""

    @classmethod
    def suggest_key(cls, key: object) -> str:
        return "did you mean 'log'?" if "log" in str(key).lower() else super().suggest_key(key)

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        bounds = self.uniform or self.log
        if not bounds or (self.uniform and self.log):
            raise ValueError("give one of uniform and log, as in {log: [1e-4, 1e-2]}, or a list")
        if bounds[0] >= bounds[1] or (self.log and bounds[0] <= 0):
            raise ValueError(f"{list(bounds)} must rise, and for log begin above 0")
        return self

    def draw(self, share: float, *, whole: bool) -> float:
        """Returns the number at `share` of the way through the range. Both bounds can occur."""
        bounds = self.uniform or self.log or (0, 0)
        low, high = bounds
        if whole:
            high += 1
        value = low ** (1 - share) * high**share if self.log else low * (1 - share) + high * share
        if whole:
            return max(math.ceil(low), min(int(value), int(bounds[1])))
        return max(low, min(float(f"{value:.{_DIGITS}g}"), high))


_Choices = Annotated[
    Annotated[list[Any], Field(min_length=1), Tag("[list]")] | Annotated[Range, Tag("[range]")],
    Discriminator(lambda given: "[range]" if isinstance(given, Mapping | Range) else "[list]"),
]


class Search(Section):
    """Trials that are drawn from a space, and run as a sweep's combinations are."""

    trials: Count
    """The number of trials. Raising it adds trials, and leaves the earlier ones as they are."""
    space: dict[str, _Choices] = Field(min_length=1)
    """Dotted keys, each with a list of values, {uniform: [low, high]} or {log: [low, high]}."""
    seed: Seed = 0
    """The seed of the draws."""
    skip: list[Count] = Field(default=[])
    """The numbers of trials to leave out, such as one that diverges."""

    @field_validator("space", mode="before")
    @classmethod
    def _flatten_space(cls, space: Any) -> Any:
        """Turns nested keys into dotted keys, as in a sweep, but leaves a range whole."""
        return flatten(space, _is_section) if isinstance(space, Mapping) else space

    def draws(self, is_whole: Callable[[str], bool]) -> dict[int, dict[str, Any]]:
        """Returns each trial's values by its number from 1, without repeated or skipped trials."""
        distinct: dict[str, tuple[int, dict[str, Any]]] = {}
        for trial in range(1, self.trials + 1):
            values = {key: self._draw(trial, key, whole=is_whole(key)) for key in self.space}
            distinct.setdefault(repr(values), (trial, values))
        return {trial: values for trial, values in distinct.values() if trial not in self.skip}

    def _draw(self, trial: int, key: str, *, whole: bool) -> Any:
        """Draws one key's value for one trial, independently of the other keys.

        `Random.random` is the one draw that no Python release changes.
        """
        share = random.Random(f"{self.seed} {trial} {key}").random()
        choices = self.space[key]
        if isinstance(choices, Range):
            return choices.draw(share, whole=whole)
        return choices[int(share * len(choices))]


def _is_section(key: str, inside: Mapping[Any, Any]) -> bool:
    """Tells a section of a space from a range. An empty mapping is a range, and so is refused."""
    return bool(inside) and ("." not in key or key == "model.options")
