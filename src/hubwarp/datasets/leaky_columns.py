"""What import does about columns that give the labels away."""

from collections.abc import Collection, Sequence

from hubwarp.config.sources import TablesSource
from hubwarp.config.tables import FEATURE_KINDS
from hubwarp.datasets.raw import FeatureSet
from hubwarp.datasets.tables.names import key
from hubwarp.errors import HubwarpError
from hubwarp.progress import log

_NAMES_SHOWN = 40


class LabelLeak(HubwarpError):
    """Columns of a table give the labels away, so the import must start again without them."""

    def __init__(self, features: FeatureSet, names: Sequence[str]) -> None:
        super().__init__(f"{_quoted(names)} would give the label away")
        self.key = features.key
        self.names = names
        self._features = features

    def leaves(self, columns: Sequence[str | int]) -> list[str | int]:
        """Returns those of a config's columns, by name or by number, that do not leak."""
        features = self._features
        names = list(features.columns or ())
        by_number = dict(zip((at + 1 for at in features.reading.places), names, strict=True))

        def name_of(column: str | int) -> str | None:
            if str(column) in names:
                return str(column)
            alike = [name for name in names if key(name) == key(str(column))]
            if alike or isinstance(column, str):
                return next(iter(alike), None)
            return by_number.get(column)

        return [column for column in columns if name_of(column) not in self.names]

    def removed_from(self, source: TablesSource) -> TablesSource:
        """Returns the source with a list of the table's other columns."""
        spec = getattr(source, self.key)
        columns = self.leaves(self._features.columns or ())
        if not columns:
            raise HubwarpError(
                f"{self.key}: {self}, and the table has no other feature; remove `{self.key}`, or "
                f"list the column in `{self.key}.columns` if it is known before the label is"
            )
        # Without its ids named, a column that is left out could be taken for them.
        ids = self._features.reading.id
        changes = {kind: self.leaves(getattr(spec, kind)) for kind in FEATURE_KINDS}
        changes |= {"columns": columns}
        spec = spec.model_copy(update={**changes, "id": False if ids is None else ids})
        return source.model_copy(update={self.key: spec})


def handle_leaks(features: FeatureSet, names: Sequence[str], chosen: Collection[str]) -> None:
    """Raises `LabelLeak`, or only warns where the columns cannot or must not be left out.

    `chosen` has the keys of the tables whose columns the user has listed.
    """
    if not names:
        return
    if features.columns is not None and features.key not in chosen:
        raise LabelLeak(features, names)
    fix = "remove it from the file"
    if features.columns is not None:
        fix = f"take it out of `{features.key}.columns`"
    log.warning(
        "%s: %s gives the label away, so the scores will flatter; unless it is known before the "
        "label is, %s",
        *(features.key, _quoted(names), fix),
    )


def _quoted(names: Sequence[str]) -> str:
    shown = ", ".join(map(repr, names[:_NAMES_SHOWN]))
    more = len(names) - _NAMES_SHOWN
    if len(names) == 1:
        return f"column {shown}"
    return f"each of the columns {shown}" + (f" and {more:,} more" if more > 0 else "")
