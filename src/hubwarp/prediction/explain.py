"""`hubwarp explain` writes the reasons for one prediction, as a table and a picture."""

from collections.abc import Sequence
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.files import check_output, put_in_place
from hubwarp.ledger import FIGURE, PREDICTIONS
from hubwarp.prediction.explanation import Explanation
from hubwarp.prediction.finished_run import FinishedRun
from hubwarp.prediction.predict import check_outputs
from hubwarp.prediction.predictor import Predictor
from hubwarp.prediction.writing import write_tables
from hubwarp.progress import log
from hubwarp.scratch import scratch_in

_PICTURES = (".png", ".pdf")


def explain(
    run_dir: Path,
    ids: Sequence[str],
    out: Path,
    *,
    at: str | None = None,
    label: str | None = None,
    store_dir: Path | None = None,
    trust_code: bool = False,
) -> None:
    """Explains the node or the pair with these ids.

    The table is written to `out`, and the picture beside it under the same name.
    """
    run = FinishedRun(run_dir, store_dir, trust_code=trust_code)
    check_outputs(out, None, run_dir.iterdir(), run.trained_on().hashes.values())
    for suffix in _PICTURES:
        check_output(out.with_suffix(suffix), FIGURE)
    predictor = Predictor(run, run.settings(ranks=1, hosts=1, device="cpu"))
    with scratch_in(out.parent) as scratch:
        explanation = predictor.explain(ids, at, label, scratch)
        rows = write_tables(scratch / out.name, iter([explanation.table]))
        put_in_place(scratch / out.name, out, PREDICTIONS)
    log.info("wrote %s: %s rows", out, f"{rows:,}")
    draw(explanation, out.with_suffix(".png"))


def draw(explanation: Explanation, path: Path) -> None:
    """Draws the picture, as both a PNG and a PDF file."""
    from hubwarp.reports.figures.explanation import draw_explanation

    if path.suffix not in _PICTURES:
        raise HubwarpError(f"the figure is {path}; name a .png or .pdf file")
    table = explanation.table.to_pandas()
    draw_explanation(path.with_suffix(""), table, explanation.subject, explanation.unit)
