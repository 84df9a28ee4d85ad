"""This module knows which `model` keys apply to which models, since an experiment may mix them."""

from collections.abc import Iterable

from hubwarp.config.settings import ATTENTION, Settings
from hubwarp.errors import HubwarpError
from hubwarp.plugins import Plugin

_ONLY_FOR = {
    "aggr": ("sage",),
    **dict.fromkeys(("heads", "output_heads", "attention_dropout"), ATTENTION),
}
_BUILT_IN_ONLY = ("input_dropout", "norm", "residual", "activation", "encoder", "head", "jumping")


def check_used(keys: Iterable[str], models: set[str], where: str) -> None:
    for key in sorted(keys):
        if reason := _why_unused(key, models):
            raise HubwarpError(f"{where}.model.{key}: {reason}")


def without_unused(settings: Settings) -> Settings:
    """Returns the settings without the `model` keys that apply only to other models."""
    changed = settings.changed()
    name = settings.model.name
    given = settings.model.model_dump(mode="json", exclude_unset=True)
    used = {key: value for key, value in given.items() if not _why_unused(key, {name})}
    return Settings.parse(changed | {"model": used})


def _why_unused(key: str, models: set[str]) -> str | None:
    owners = _ONLY_FOR.get(key)
    if owners and models.isdisjoint(owners):
        return f"it is only for {', '.join(owners)}; set model.name too"
    if key in _BUILT_IN_ONLY and all(map(Plugin.named, models)):
        return "your own model is not given it; remove it, or pass it under model.options"
    if key in (*_BUILT_IN_ONLY, "dropout") and models == {"lightgcn"}:
        return "lightgcn has no such part; remove it"
    if key in _BUILT_IN_ONLY and models == {"two_tower"}:
        return "two_tower has no such part; remove it"
    if key == "options" and not any(map(Plugin.named, models)):
        return "only your own model has them"
    return None
