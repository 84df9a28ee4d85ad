"""These commands put a trained model to use."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from hubwarp.cli.arguments import Edges, Features, TargetFeatures, TrustCode, inline
from hubwarp.cli.flags import told_for_predict
from hubwarp.errors import HubwarpError

app = Typer()

RunDir = Annotated[Path, Argument(help="From the run_dir column of a summary.csv.")]


@app.command()
def predict(
    run_dir: RunDir,
    edges: Edges = None,
    features: Features = None,
    target_features: TargetFeatures = None,
    database: Annotated[
        Path | None, Option(help="For a model of a database: a new one's file or folder.")
    ] = None,
    dataset: Annotated[
        str | None, Option(help="A new graph as an entry of `datasets`, in inline YAML.")
    ] = None,
    attach: Annotated[
        bool, Option("--attach", help="The files add nodes or edges to the run's own graph.")
    ] = False,
    at: Annotated[
        str | None, Option(help="Predict as of this time; by default the end of the data.")
    ] = None,
    out: Annotated[Path, Option(help="The table to write.")] = Path("predictions.csv"),
    embeddings: Annotated[
        Path | None, Option(help="Also write the last hidden layer, to a .csv or .npy file.")
    ] = None,
    pairs: Annotated[
        Path | None, Option(help="A table of links to score, or of edges to label.")
    ] = None,
    top: Annotated[
        int | None, Option(min=1, help="For links: recommend so many targets to each source.")
    ] = None,
    store: Annotated[Path | None, Option(help="The run's store, if it has moved.")] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    trust_code: TrustCode = False,
) -> None:
    """Score the run's graph, or a new one with the same features: its nodes, or pairs of them."""
    from hubwarp.runtime.driver import start_context

    if device != "cpu" and not attach:
        start_context()
    from hubwarp.config.dataset import Dataset
    from hubwarp.config.sources import SyntheticSource
    from hubwarp.prediction.predict import predict
    from hubwarp.prediction.question import new_database, new_graph

    graphs_given = [each for each in (edges, database, dataset) if each]
    if len(graphs_given) > 1 or ((features or target_features) and not edges):
        raise HubwarpError(
            "give a new graph as --edges with any --features, as --database, or as --dataset"
        )
    source = new_graph(edges, features or (), target_features or ()) if edges else None
    if database:
        source = new_database(database)
    if dataset:
        described = Dataset.parse({"name": "new", "source": inline(dataset)}).source
        if isinstance(described, SyntheticSource):
            raise HubwarpError("a synthetic graph has features of its own; give a graph's files")
        source = described
    with told_for_predict() if edges else nullcontext():
        predict(
            run_dir,
            out,
            source=source,
            embeddings=embeddings,
            store_dir=store,
            device=device,
            pairs=pairs,
            top=top,
            attach=attach,
            at=at,
            trust_code=trust_code,
        )


@app.command()
def explain(
    run_dir: RunDir,
    node: Annotated[
        str | None, Option(help="The id of the node whose prediction to explain.")
    ] = None,
    pair: Annotated[
        tuple[str, str] | None,
        Option(metavar="SOURCE TARGET", help="In place of --node: a link's or an edge's ends."),
    ] = None,
    out: Annotated[
        Path, Option(help="The table to write. A picture of the same name goes beside it.")
    ] = Path("explanation.csv"),
    at: Annotated[
        str | None, Option(help="Explain as of this time; by default the end of the data.")
    ] = None,
    label: Annotated[
        str | None, Option(help="The class or the target to explain; by default the predicted one.")
    ] = None,
    store: Annotated[Path | None, Option(help="The run's store, if it has moved.")] = None,
    trust_code: TrustCode = False,
) -> None:
    """Say which columns and which neighbours or events moved one prediction."""
    from hubwarp.prediction.explain import explain

    ids = [each for each in (node, *(pair or ())) if each is not None]
    explain(run_dir, ids, out, at=at, label=label, store_dir=store, trust_code=trust_code)


@app.command()
def export(
    run_dir: RunDir,
    out: Annotated[Path, Option(help="The folder to write.")] = Path("exported"),
    onnx: Annotated[bool, Option(help="Write model.onnx beside torch's model.pt2.")] = True,
    trust_code: TrustCode = False,
) -> None:
    """Write a run's model in files that run without hubwarp, on a graph of any size."""
    from hubwarp.prediction.export import export

    export(run_dir, out, onnx=onnx, trust_code=trust_code)
