"""This module puts the caller's settings into the experiment that `init` has written."""

from collections.abc import Mapping
from typing import Any

import yaml

from hubwarp.config.section import flatten, nest
from hubwarp.errors import HubwarpError
from hubwarp.fitting.keywords import SECTIONS

_HEADING = "\nexperiments:\n"


def with_overrides(config: str, given: Mapping[str, Any]) -> str:
    """Returns the config's text, with these keys in the experiment and in all of its portfolio.

    A given `sampler` replaces that of `init`. A given `model.name` replaces the portfolio, the
    model and the sampler, since their keys were chosen for other models.
    """
    if not given:
        return config
    datasets, _, experiments = config.rpartition(_HEADING)
    ((name, written),) = yaml.safe_load(experiments).items()
    entries = written.pop("portfolio", {})
    wanted = flatten({key: value for key, value in given.items() if key in SECTIONS})
    replaced = set(wanted)
    if "model.name" in wanted:
        replaced |= {"model", "sampler"}
        entries = {}
    if "sampler" in given:
        replaced.add("sampler")
    if isinstance(wanted.get("sampler.fanouts"), list):
        replaced.add("model.layers")

    def kept(keys: Mapping[str, Any]) -> dict[str, Any]:
        own = {
            key: value
            for key, value in flatten(keys).items()
            if replaced.isdisjoint({key, key.partition(".")[0]})
        }
        fanouts = own.get("sampler.fanouts")
        layers = wanted.get("model.layers")
        if isinstance(fanouts, list) and isinstance(layers, int):
            own["sampler.fanouts"] = (fanouts + fanouts[-1:] * layers)[:layers]
        return own

    experiment = nest(kept(written) | wanted)
    if entries:
        experiment["portfolio"] = {entry: kept(keys) for entry, keys in entries.items()}
    experiment |= {key: value for key, value in given.items() if key not in SECTIONS}
    try:
        text = yaml.safe_dump({"experiments": {name: experiment}}, sort_keys=False)
    except yaml.YAMLError as error:
        raise HubwarpError(
            f"a config cannot hold {error.args[-1]!r}; give numbers, text, lists and dicts"
        ) from None
    return f"{datasets}\n{text}"
