"""This module writes `best.yaml`, a whole config for the setting with the best validation score."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from hubwarp.config.model_keys import without_unused
from hubwarp.config.settings import Settings
from hubwarp.files import write_text
from hubwarp.ledger import TABLE
from hubwarp.reports.columns import repeat_columns
from hubwarp.reports.means import Row, contests
from hubwarp.runs.records import RUN

_HEADING = "# The setting with the best validation score."
_FINISHED = " Its runs are finished already.\n"
_TRAINED_AGAIN = " It leaves out keys that only\n# its rivals use, so it is trained again.\n"
_LONGEST_NAME = 70


def write_best(summary: Sequence[Row], shared: Mapping[str, Any], out: Path) -> None:
    """Writes a config with the winning setting of each data set and metric.

    `shared` holds the config's other top-level keys.
    """
    winners = [ranked[0] for ranked in contests(summary)]
    experiments = {}
    heading = _HEADING + _FINISHED
    for number, runs in enumerate(winners, 1):
        first = runs[0]
        experiment: dict[str, Any] = {"dataset": first["dataset"]}
        for column in repeat_columns(first):
            experiment[f"{column}s"] = list(dict.fromkeys(int(run[column]) for run in runs))
        settings = Settings.from_dump(RUN.read(Path(first["run_dir"])).settings)
        name = f"{first['experiment'][:_LONGEST_NAME]}-best"
        if len(winners) > 1:
            name += f"-{number}"
        used = without_unused(settings).changed()
        experiments[name] = experiment | used
        # The decoder is spelt out, since its default depends on the graph.
        if settings.task == "links":
            experiments[name]["model"] = used.get("model", {}) | {"decoder": settings.model.decoder}
        if used != settings.changed():
            heading = _HEADING + _TRAINED_AGAIN
    text = yaml.safe_dump(
        {**shared, "experiments": experiments}, sort_keys=False, allow_unicode=True
    )
    # `hubwarp clean` spares the runs that a table or a config names.
    models = "".join(f"#   {json.dumps(run['run_dir'])}\n" for runs in winners for run in runs)
    text += f"# It was chosen by these runs:\n{models}"
    write_text(out, heading + text, TABLE)
