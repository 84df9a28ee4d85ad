"""`hubwarp predict`: a trained model's answers, as files."""

import tempfile
from pathlib import Path

from hubwarp.config.sources import FileSource
from hubwarp.datasets.layout import source_files
from hubwarp.evaluation.outputs import check_outputs
from hubwarp.evaluation.predictions import write_embeddings, write_tables
from hubwarp.evaluation.predictor import Predictor, Question
from hubwarp.evaluation.run import FinishedRun
from hubwarp.progress import log
from hubwarp.runtime.world import join


def predict(
    run_dir: Path,
    out: Path,
    *,
    source: FileSource | None = None,
    embeddings: Path | None = None,
    store_dir: Path | None = None,
    device: str = "auto",
    pairs: Path | None = None,
    top: int | None = None,
    attach: bool = False,
) -> None:
    """The keywords are those of a `Question`. Links get an `out` only for `pairs` or `top`."""
    run = FinishedRun(run_dir, store_dir)
    settings = run.settings(ranks=1, hosts=1, device="cpu" if attach else device)
    question = Question(source, attach, pairs=pairs, top=top, embed=bool(embeddings))
    (predictor := Predictor(run, settings)).check(question)
    inputs = [*run_dir.iterdir(), *(source_files(source).values() if source else ()), pairs]
    table = out if settings.task != "links" or pairs or top else None
    check_outputs(table, embeddings, filter(None, inputs), run.trained_on().hashes.values())

    (beside := (table or embeddings or out).parent).mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=beside, prefix=".hubwarp-") as scratch,
        join(settings, distributed=False) as world,
    ):
        answer = predictor.answer(question, world, Path(scratch))
        if answer.tables:
            log.info("wrote %s: %s rows", out, f"{write_tables(out, answer.tables):,}")
        else:
            log.info("%s is not written, since that needs --pairs or --top", out)
        if embeddings and answer.embeddings is not None:
            write_embeddings(embeddings, answer.ids, answer.embeddings, answer.sides)
            log.info("wrote %s: %s nodes", embeddings, f"{len(answer.ids):,}")
