"""`hubwarp export` writes a run's model to files that need only torch, or only an ONNX runtime."""

import io
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor, nn

from hubwarp.config.settings import Settings
from hubwarp.data.columns.described import Feature, edge_features_of, features_of
from hubwarp.errors import HubwarpError
from hubwarp.files import check_output
from hubwarp.folders import check_replaceable, new_folder
from hubwarp.ledger import STAGE
from hubwarp.models.model import Model
from hubwarp.prediction.finished_run import FinishedRun
from hubwarp.prediction.towers import TARGET_FILES, SourceTower
from hubwarp.progress import log
from hubwarp.store.record import StoreRecord
from hubwarp.tasks import TASKS
from hubwarp.tasks.task import Output
from hubwarp.versioned import Fields, Record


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
    most_links: int | None = None
    """Of two_tower: how many of a source's links `hubwarp predict` reads, or -1 for all."""
    link_features: list[Feature] = Field(default_factory=list)


EXPORT = Record("hubwarp-export", 3, "model.json", ExportRecord)
_ALWAYS_TAKEN = {"x", "edge_index", "pairs"}
_FREE_AXES = {"x": (0,), "edge_index": (1,), "edge_weight": (0,), "pairs": (1,), "degree": (0,)}
"""The axes of any length. Every other input has an axis of sources and one of their links."""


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
    """Writes the folder `out`, with `model.pt2`, `model.onnx` and `model.json`.

    two_tower's program computes the sources' vectors, and its `TARGET_FILES` hold the targets'.
    """
    if onnx and not find_spec("onnxscript"):
        raise HubwarpError("ONNX needs onnxscript; run `pip install onnxscript`, or add --no-onnx")
    check_replaceable(out, EXPORT)
    run = FinishedRun(run_dir, trust_code=trust_code)
    settings = run.portable_settings()
    meta = run.trained_on()
    output = TASKS[settings.task].output_for(settings, meta)
    has_towers = settings.model.name == "two_tower"
    files = [EXPORT.file_name, "model.pt2", *(TARGET_FILES if has_towers else ())]
    for name in [*files, "model.onnx"] if onnx else files:
        check_output(out / name, STAGE)
    module: _Whole | SourceTower
    if has_towers:
        module = SourceTower(run.model(settings, meta).eval(), run.store)
        inputs = module.example()
    else:
        _check_serves_whole_graphs(settings, meta)
        module = _Whole(run.model(settings, meta, output).eval(), output)
        inputs = _example(meta, weighted=meta.weighted and settings.model.reads_weights)
    output_name = "vectors" if has_towers else output.name
    with new_folder(out, EXPORT) as folder, warnings.catch_warnings(action="ignore"):
        program = _traced(module, inputs)
        # Only a trace shows which of the optional inputs a model ignores.
        ignored = {node.name for node in program.graph.nodes if not node.users} - _ALWAYS_TAKEN
        if ignored & inputs.keys():
            inputs = {name: each for name, each in inputs.items() if name not in ignored}
            program = _traced(module, inputs)
        # The archive goes through memory, since torch's own writer aborts on a full disk.
        archive = io.BytesIO()
        torch.export.save(program, archive)
        (folder / "model.pt2").write_bytes(archive.getbuffer())
        if onnx:
            _save_onnx(program, output_name, folder / "model.onnx")
        record = ExportRecord(
            task=settings.task,
            inputs=list(inputs),
            output=output_name,
            columns=meta.examples.classes,
            thresholds=run.record.results.thresholds,
            directed=meta.directed,
            repeats=meta.reading.repeats,
            normalize=meta.normalize,
            features=[] if has_towers else features_of(meta),
        )
        if isinstance(module, SourceTower):
            module.write_targets(folder)
            fanouts = settings.event_fanouts if meta.events else settings.evaluation_fanouts
            of_links = {
                "most_links": fanouts[0] if fanouts else -1,
                "link_features": edge_features_of(meta) if "link_features" in inputs else [],
            }
            record = record.model_copy(update=of_links)
        EXPORT.write(folder, record)
    log.info("wrote %s: it takes %s, and gives %s", out, ", ".join(inputs), output_name)


def _check_serves_whole_graphs(settings: Settings, meta: StoreRecord) -> None:
    if meta.events:
        raise HubwarpError(
            f"this {settings.model.name} was trained on events, and reads a sample of each "
            "example's own past, which an exported program cannot draw",
            "serve it with hubwarp.load_run, or for recommendations train two_tower, which exports",
        )
    if settings.model.embedding_width:
        raise HubwarpError(
            "the model has learnt an embedding for each node of its own graph, so it serves no "
            "other; write its outputs with `hubwarp predict --embeddings`"
        )


def _traced(
    module: _Whole | SourceTower, inputs: dict[str, Tensor]
) -> torch.export.ExportedProgram:
    """Exports the model for any number of nodes, edges and pairs, or of sources and links."""
    free = torch.export.Dim.DYNAMIC
    sizes = {name: dict.fromkeys(_FREE_AXES.get(name, (0, 1)), free) for name in inputs}
    try:
        with module.model.blamed(), torch.no_grad():
            program = torch.export.export(module, (), inputs, dynamic_shapes=sizes)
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
