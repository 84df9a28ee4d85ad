"""`hubwarp predict` writes a trained model's answers to files."""

from collections.abc import Collection, Iterable
from contextlib import ExitStack
from pathlib import Path

from hubwarp.config.sources import FileSource
from hubwarp.data.formats.layout import source_files
from hubwarp.errors import HubwarpError
from hubwarp.files import check_output, put_in_place
from hubwarp.hashing import sha256
from hubwarp.ledger import PREDICTIONS
from hubwarp.prediction.finished_run import FinishedRun
from hubwarp.prediction.predictor import Predictor
from hubwarp.prediction.question import Question
from hubwarp.prediction.writing import write_embeddings, write_tables
from hubwarp.progress import log
from hubwarp.runtime.world import join
from hubwarp.scratch import scratch_in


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
    at: str | None = None,
    trust_code: bool = False,
) -> None:
    """Writes the answer to the `Question` that the keywords describe.

    For a model of links or edges, `out` is written only with `pairs` or `top`.
    """
    run = FinishedRun(run_dir, store_dir, trust_code=trust_code)
    settings = run.settings(ranks=1, hosts=1, device="cpu" if attach else device)
    question = Question(source, attach, pairs=pairs, top=top, embed=bool(embeddings), at=at)
    trained = run.trained_on()
    question.check(settings, trained)
    if source and trained.typed:
        from hubwarp.data.new_graph import database_like

        source = database_like(source, trained)
    inputs = [*run_dir.iterdir(), *(source_files(source).values() if source else ()), pairs]
    table = out if question.has_table(trained) else None
    check_outputs(table, embeddings, filter(None, inputs), trained.hashes.values())

    with ExitStack() as stack:
        # Each output is drafted on its own disk, where a later command finds a killed one's drafts.
        drafts = {
            path: stack.enter_context(scratch_in(path.parent)) / path.name
            for path in filter(None, [table, embeddings])
        }
        scratch = next(iter(drafts.values())).parent
        world = stack.enter_context(join(settings, distributed=False))
        answer = Predictor(run, settings).answer(question, world, scratch)
        sizes = {}
        if answer.tables:
            sizes[out] = f"{write_tables(drafts[out], answer.tables):,} rows"
        else:
            log.info("%s is not written, since that needs --pairs or --top", out)
        if embeddings and answer.names and answer.embeddings is not None:
            write_embeddings(drafts[embeddings], answer.names, answer.embeddings)
            sizes[embeddings] = f"{len(answer.embeddings):,} nodes"
        for path, size in sizes.items():
            put_in_place(drafts[path], path, PREDICTIONS)
            log.info("wrote %s: %s", path, size)


def check_outputs(
    out: Path | None, embeddings: Path | None, inputs: Iterable[Path], trained_on: Collection[str]
) -> None:
    """Refuses an output of the wrong kind, or one that would overwrite a file it must not.

    `trained_on` has the hashes of the files that the run's graph was imported from.
    """
    taken = {path.resolve() for path in inputs}
    outputs = [
        ("--out", out, [".csv", ".parquet"]),
        ("--embeddings", embeddings, [".csv", ".npy", ".parquet"]),
    ]
    for option, path, kinds in outputs:
        if path is None:
            continue
        if path.suffix not in kinds or path.is_dir():
            raise HubwarpError(f"{option} is {path}; name a {' or '.join(kinds)} file")
        if path.resolve() in taken or (path.is_file() and sha256(path) in trained_on):
            raise HubwarpError(f"{path} is an input, or already has a use; give another {option}")
        check_output(path, PREDICTIONS)
        taken.add(path.resolve())
