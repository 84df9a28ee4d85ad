"""`hubwarp export` writes a run's model to files that need only torch, or only an ONNX runtime."""

import io
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from hubwarp.data.columns.described import Feature, features_of
from hubwarp.errors import HubwarpError
from hubwarp.files import Fields, Record, check_output, check_replaceable, new_folder
from hubwarp.ledger import STAGE
from hubwarp.models.model import Model
from hubwarp.prediction.finished_run import FinishedRun
from hubwarp.progress import log
from hubwarp.store.record import StoreRecord
from hubwarp.tasks import TASKS
from hubwarp.tasks.task import Output


class ExportRecord(Fields):
    """A `model.json` says how to prepare an exported model's inputs, and what its output means."""

    task: str
    inputs: list[str]
    output: str
    columns: list[str]
    """The output's columns are these classes, labels or targets."""
    thresholds: list[float] | None
    """The run predicts a rare label when its log odds exceed the threshold."""
    directed: bool
    repeats: str | None
    """This says how the weights of a repeated edge were merged."""
    normalize: str
    features: list[Feature]


EXPORT = Record("hubwarp-export", 3, "model.json", ExportRecord)


class _Whole(nn.Module):
    """Runs a model on a whole graph, and gives the task's predictions."""

    def __init__(self, model: Model, output: Output) -> None:
        super().__init__()
        self.model = model
        self._predict = output.predict

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        pairs: Tensor | None = None,
    ) -> Tensor:
        outputs = self.model(x, edge_index, edge_weight=edge_weight)
        return self._predict(outputs) if pairs is None else self._predict(outputs, pairs)


def export(run_dir: Path, out: Path, *, onnx: bool = True, trust_code: bool = False) -> None:
    """Writes the folder `out`, with `model.pt2`, `model.onnx` and `model.json`."""
    if onnx and not find_spec("onnxscript"):
        raise HubwarpError("ONNX needs onnxscript; run `pip install onnxscript`, or add --no-onnx")
    check_replaceable(out, EXPORT)
    for name in (EXPORT.file_name, "model.pt2", *(["model.onnx"] if onnx else [])):
        check_output(out / name, STAGE)
    run = FinishedRun(run_dir, trust_code=trust_code)
    settings = run.portable_settings()
    meta = run.trained_on()
    if settings.model.embedding_width:
        raise HubwarpError(
            "the model has learnt an embedding for each node of its own graph, so it serves no "
            "other; write its outputs with `hubwarp predict --embeddings`"
        )
    inputs = _example(meta, weighted=meta.weighted and settings.model.reads_weights)
    output = TASKS[settings.task].output_for(settings, meta)
    whole = _Whole(run.model(settings, meta, output).eval(), output)
    with new_folder(out, EXPORT) as folder, warnings.catch_warnings(action="ignore"):
        program = _traced(whole, inputs)
        if any(node.name == "edge_weight" and not node.users for node in program.graph.nodes):
            # Only a trace shows that a user's model ignores the edge weights.
            del inputs["edge_weight"]
            program = _traced(whole, inputs)
        # The archive goes through memory, since torch's own writer aborts on a full disk.
        archive = io.BytesIO()
        torch.export.save(program, archive)
        (folder / "model.pt2").write_bytes(archive.getbuffer())
        if onnx:
            _save_onnx(program, output.name, folder / "model.onnx")
        record = ExportRecord(
            task=settings.task,
            inputs=list(inputs),
            output=output.name,
            columns=meta.examples.classes,
            thresholds=run.record.results.thresholds,
            directed=meta.directed,
            repeats=meta.reading.repeats,
            normalize=meta.normalize,
            features=features_of(meta),
        )
        EXPORT.write(folder, record)
    log.info("wrote %s: it takes %s, and gives %s", out, ", ".join(inputs), output.name)


def _traced(whole: _Whole, inputs: dict[str, Tensor]) -> torch.export.ExportedProgram:
    """Exports the model for any number of nodes, edges and pairs."""
    free = torch.export.Dim.DYNAMIC
    sizes = {name: {1: free} if name in ("edge_index", "pairs") else {0: free} for name in inputs}
    try:
        with whole.model.blamed(), torch.no_grad():
            program = torch.export.export(whole, (), inputs, dynamic_shapes=sizes)
    except HubwarpError as error:
        cause = error.cause.splitlines()[0].rstrip(".")
        raise HubwarpError(
            f"under torch.export, {cause}; write x.shape[0] for len(x), use dense torch ops and "
            "branch on no tensor's values, and train again; or serve it with hubwarp.load_run"
        ) from None
    for node in program.graph.nodes:  # Stack traces would reveal the paths of this installation.
        node.meta.pop("stack_trace", None)
    return program


def _save_onnx(program: torch.export.ExportedProgram, output: str, path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        converted = torch.onnx.export(program, output_names=[output], verbose=False)
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise HubwarpError(
            f"torch cannot turn the model into ONNX ({str(cause).splitlines()[0]}); add --no-onnx"
        ) from None
    assert converted is not None
    converted.save(path)


def _example(meta: StoreRecord, *, weighted: bool) -> dict[str, Tensor]:
    """Returns small example inputs for tracing, by their names."""
    ring = torch.arange(7) % 5
    inputs = {"x": torch.ones(5, meta.width), "edge_index": torch.stack([ring, (ring + 1) % 5])}
    if weighted:
        inputs["edge_weight"] = torch.ones(7)
    if meta.examples.are_pairs:
        inputs["pairs"] = inputs["edge_index"][:, :3].clone()
    return inputs
