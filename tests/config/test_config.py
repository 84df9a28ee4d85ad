import json
import re

import pytest
import yaml

from hubwarp._native import convolve
from hubwarp.config.benchmark import Benchmark
from hubwarp.config.database import DatabaseLabels, DatabaseTable
from hubwarp.config.dataset import Dataset
from hubwarp.config.experiment import Experiment, Figure
from hubwarp.config.root import Config, schema
from hubwarp.config.search import Search
from hubwarp.config.settings import Settings
from hubwarp.config.sizes import cache_rows, parse_bytes
from hubwarp.config.sources import NpzSource, SyntheticSource, TablesSource
from hubwarp.config.splits import TableSplit
from hubwarp.config.tables import EdgeFile, FeatureFile, LabelFile, LinkFiles
from hubwarp.errors import HubwarpError
from hubwarp.planning.plan import Plan
from support import ROOT


def refusal(text):
    with pytest.raises(HubwarpError) as caught:
        Plan(yaml.safe_load(text))
    return str(caught.value)


@pytest.mark.parametrize(
    ("settings", "key", "says"),
    [
        ("trian: {}", "trian", "did you mean 'train'?"),
        ("train: {epoch: 3}", "train.epoch", "did you mean 'epochs'?"),
        ("epochs: 3", "epochs", "did you mean 'train.epochs'?"),
        ("model: {name: GCN}", "model.name", "did you mean 'gcn'?"),
        ("model: gcn", "model", "expected keys with values"),
        ("train: {epochs: many}", "train.epochs", "valid integer, got 'many'"),
        ("train: {epochs: true}", "train.epochs", "expected a number"),
        ("train: {epochs: 2.5}", "train.epochs", "got 2.5"),
        ("train: {lr: .nan}", "train.lr", "finite"),
        ("train: {ranks: 0}", "train.ranks", "greater than or equal to 1"),
        ("train: {hosts: 2}", "train.hosts", "2 hosts cannot share 1 ranks"),
        ("train: {memory_limit: 8}", "train.memory_limit", "such as 512MiB"),
        ("cache: {size: 0.2}", "cache.size", "from 0% to 100%"),
        ("cache: {size: 120%}", "cache.size", "from 0% to 100%"),
        ("seeds: 10", "seeds", "square brackets"),
        ("sampler: {fanouts: [5, 0]}", "sampler.fanouts", "-1 for all"),
        ("sampler: {fanouts: []}", "sampler.fanouts", "at least 1 item"),
        ("sampler: {batch_size: 8, global_batch_size: 8}", "sampler.global_batch_size", "remove"),
        ("sampler: {workers: 2, device: cuda}", "sampler.workers", "sample on the CPU"),
        ("sampler: {workers: 9999}", "sampler.workers", "less than or equal to 256"),
        ("sampler: {device: cuda}, train: {device: cpu}", "sampler.device", "use auto"),
        ("train: {storage: f16}", "train.storage", "did you mean"),
        ("model.hidden: 64", "model.hidden", "nested, as in model: {hidden: ...}"),
        ("model: {heads: 8}", "model.heads", "only for gat, gatv2, transformer"),
        ("model: {name: gatv2, hidden: 1025}", "model.hidden", "at most 1,024 wide"),
        (
            "task: links, model: {name: transformer, hidden: 257}",
            "model.hidden",
            "model.head: true",
        ),
        ("sweep: {model: [a]}", "sweep.model", "such as 'model.name'"),
        ("sweep: {train.lr: [1e-2, 0.01]}", "sweep", "one value twice"),
        ("sweep: {model: {hidden: [8]}, model.hidden: [9]}", "sweep", "sets model.hidden twice"),
        ("variants: {on: {}}", "variants", "put it in quotes"),
        ("seeds: [1, 1]", "seeds", "twice"),
        ("fold: 1", "fold", "did you mean 'folds'?"),
        ("folds: 10", "folds", "10 could be a number of folds or one fold; write all"),
        ("folds: 0-9", "folds", "write all, or a list"),
        ("folds: true", "folds", "write all, or a list"),
        ("folds: []", "folds", "at least 1 item"),
        ("folds: [0, -1]", "folds.1", "greater than or equal to 0"),
        ("folds: [0, '0']", "folds", "twice"),
        ("folds: [0, 1]", "folds", "no fold 1, since cora has one split"),
        ("sweep: {folds: [0, 1]}", "sweep.folds", "own folds"),
        ("variants: {a: {fold: 1}}", "variants.a.fold", "own folds"),
        ("sweep: {cache.sise: [1%]}", "sweep.cache.sise", "did you mean 'cache.size'?"),
        ("sweep: {cache.size: 1%}", "sweep.cache.size", "square brackets"),
        ("sweep: {cache.size: []}", "sweep.cache.size", "is empty"),
        ("sweep: {seed: [1]}", "sweep.seed", "own seeds"),
        ("sweep: {train.lr: [0.1, -1]}", "train.lr", "swept train.lr = -1"),
        ("variants: {a: {model.hiden: 3}}", "variants.a.model.hiden", "'model.hidden'"),
        (
            "variants: {a: {train.lr: 1}}, sweep: {train.lr: [2]}",
            "variants.a.train.lr",
            "swept too",
        ),
        (
            "sampler: {global_batch_size: 2}, sweep: {train.ranks: [1, 4]}",
            "sampler.global_batch_size",
            "among 4 ranks",
        ),
    ],
)
def test_a_fault_in_an_experiment_is_one_line_with_its_key(settings, key, says):
    message = refusal(f"experiments: {{e: {{dataset: cora, {settings}}}}}")
    assert message.startswith(f"experiments.e.{key}: ")
    assert says in message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("{}", "experiments: is required"),
        ("experiment: {}", "experiment: unknown key; did you mean 'experiments'?"),
        ("experiments: {e: {}}", "experiments.e.dataset: is required"),
        ("experiments: {e: {dataset: Cora}}", "did you mean 'cora'?"),
        ("experiments: {figures: {dataset: cora}}", "experiments.figures: results/figures has"),
        ("experiments: {../e: {dataset: cora}}", "experiments.../e: a name becomes a file name"),
        ("benchmarks: {b: {kind: attention, datasets: [cora], widths: [6]}}", "b.heads: 4 must"),
    ],
)
def test_other_faults(text, says):
    assert says in refusal(text)


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("{path: a}", "datasets.d.format: is required"),
        ("{format: nzp}", "datasets.d.format: 'nzp' is not valid; did you mean 'npz'?"),
        ("{format: npz}", "datasets.d.path: is required"),
        ("{format: npz, path: absent.npz}", "datasets.d.path: absent.npz does not exist"),
        ("{format: npz, path: ~nobodyx/a}", "datasets.d.path: ~nobodyx/a does not exist"),
        ("{format: tables}", "datasets.d.edges: is required"),
        ("{format: tables, edges: absent.csv}", "datasets.d.edges: absent.csv does not exist"),
        ("{format: tables, edges: no*ne}", "datasets.d.edges: no file is at"),
        ("{format: tables, edges: {path: e, wieght: w}}", "edges.wieght: unknown key; did you"),
        ("{format: tables, edges: {path: e, source: 0}}", "edges.source: columns are numbered"),
        ("{format: tables, edges: {path: e, encoding: zip}}", "edges.encoding: 'zip' is not known"),
        ("{format: tables, edges: e, labels: {path: l, column: no}}", "expected a column's name"),
        ("{format: tables, edges: e, split: {path: s, train: 0.5}}", "split.train: is for drawing"),
        ("{format: tables, edges: e, split: {column: s}}", "split.path: is required with"),
        ("{format: synthetic, node: 5}", "datasets.d.node: unknown key; did you mean 'nodes'?"),
        ("{format: synthetic, preset: arxiv}", "datasets.d.preset: 'arxiv' is not valid; did"),
        ("{format: synthetic, communities: 2}", "datasets.d.communities: must lie between"),
        ("{format: synthetic, split: {train: 0.9}}", "datasets.d.split: the shares"),
    ],
)
def test_a_fault_in_a_data_set(source, says):
    assert says in refusal(f"{{datasets: {{d: {source}}}, experiments: {{e: {{dataset: d}}}}}}")


def test_a_figure_must_name_experiments_and_columns_that_exist():
    start = "{experiments: {base: {dataset: cora, sweep: {cache.size: [1%]}}}, figures: {f: "
    assert "did you mean 'base'?" in refusal(start + "{experiments: [bse], x: seed, y: seed}}}")
    assert "is not numbers" in refusal(start + "{experiments: [base], x: seed, y: metric}}}")
    message = refusal(start + "{experiments: [base], x: cache.size, y: hit_rate}}}")
    assert re.match(r"figures\.f\.y: .* did you mean 'cache_hit_rate'\?", message)


def test_cuda_is_refused_by_a_build_without_it(monkeypatch):
    monkeypatch.setattr(convolve, "with_cuda", False)
    message = refusal("experiments: {e: {dataset: cora, train: {device: cuda}}}")
    assert message.startswith("experiments.e.train.device: cuda needs a build with CUDA")


def test_variants_and_sweeps_unfold_over_the_experiments_own_settings():
    experiment = Experiment.parse(
        yaml.safe_load("""
        dataset: cora
        model: {hidden: 7}
        train: {weight_decay: 1e-3}
        cache:
        sweep: {cache.size: [10%, 0], train: {ranks: [1, 2]}}
        variants: {base: {}, wide: {model: {hidden: 64}}}""")
    )
    points = [
        (p.variant, p.settings.model.hidden, *p.swept.values(), p.settings.train.weight_decay)
        for p in experiment.points("e")
    ]
    assert points == [
        (variant, hidden, size, ranks, 0.001)
        for variant, hidden in (("base", 7), ("wide", 64))
        for size in ("10%", "0%")
        for ranks in (1, 2)
    ]


def test_sizes():
    assert [parse_bytes(text) for text in ("1.5 GiB", "2MB", "3kib")] == [3 << 29, 2 * 10**6, 3072]
    rows = [cache_rows(size, 1000, 400) for size in ("auto", "12.5%", "4kB", "1GiB", "0%")]
    assert rows == [None, 125, 10, 1000, 0]


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ("kind: cache, training: {sweep: {cache.size: [5%]}}", "cache.size: set the .* sizes"),
        ("kind: cache, training: {cache: {policy: vip}}", "cache.policy: has no effect"),
        ("kind: cache, sizes: [auto]", "sizes: a replay has no probe"),
        ("kind: epoch, training: {variants: {a: {train.epochs: 3}}}", "epochs: set the .* repeats"),
        ("kind: epoch, training: {train: {patience: 3}}", "patience: has no effect"),
        ("kind: epoch, training: {sweep: {train.ranks: [1, 2]}}", "train: .* one rank"),
        ("kind: epoch, training: {sampler: {fanouts: [-1]}}", "fanouts: .* no -1"),
        ("kind: convergence, training: {folds: all}", "folds: a benchmark takes one split"),
        ("kind: epoch, widths: [8]", "widths: only a benchmark of kind aggregation"),
    ],
)
def test_a_benchmark_refuses_what_it_would_ignore(given, says):
    message = refusal(f"benchmarks: {{b: {{datasets: [cora], {given}}}}}")
    assert re.match(rf"benchmarks\.b\.\S*{says}", message)


def test_a_figure_of_a_phase_needs_a_run_that_times_it():
    text = "{experiments: {e: {dataset: cora, sweep: {train.time_phases: %s}}}, "
    text += "figures: {f: {experiments: [e], x: seed, y: loading_seconds}}}"
    assert "set its train.time_phases" in refusal(text % "[false]")
    assert Plan(yaml.safe_load(text % "[false, true]")).runs


def test_the_defaults_are_the_published_ones():
    """Folder names leave defaults out, so changing one would pass old results off as new."""
    assert Settings().model_dump() == yaml.safe_load("""
        model: {name: gcn, hidden: 16, dropout: 0.5, aggr: mean, heads: 4, output_heads: 1,
                attention_dropout: 0.0, options: {}, layers: null, input_dropout: 0.0, norm: none,
                residual: none, activation: relu, encoder: false, head: false, jumping: none,
                preaggregate: false, embedding: 0, decoder: dot, counts: null}
        sampler: {fanouts: [10, 10], batch_size: 1024, global_batch_size: null, shuffle: local,
                  device: auto, workers: 0, threads: null, steps: null, negatives: 1,
                  hide_links: true, strategy: auto, shared_negatives: 2048}
        partition: {method: auto}
        cache: {policy: degree, size: auto, shared: false}
        kernel: {assignment: auto}
        train: {epochs: 200, lr: 0.01, weight_decay: 0.0005, eval_every: 1, patience: null,
                metric: auto, class_weight: none, ranks: 1, hosts: 1, device: auto,
                precision: tf32, memory_limit: null, storage: fp32, capture: true,
                time_phases: false, optimizer: adam, schedule: constant, warmup: 0, clip: null,
                label_smoothing: 0.0, checkpoint_seconds: 10.0, init_from: null, loss: auto,
                embedding_penalty: 0.0001, tensorboard: false, refit: false}
        task: classification
        evaluate: {fanouts: null, nodes: all, negatives: null, parquet: false, history: rolling}""")


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda p: p.name)
def test_the_shipped_configs_are_valid(path, monkeypatch):
    monkeypatch.setattr(convolve, "with_cuda", True)
    assert Plan(yaml.safe_load(path.read_text())).graphs


def test_the_schema_is_current():
    stored = (ROOT / "workflow/schemas/config.schema.json").read_text()
    assert json.loads(stored) == json.loads(schema()), "run `make schema`"


def test_every_key_is_documented():
    pages = ("config/README.md", "docs/data.md", "docs/tasks.md")
    manual = "".join((ROOT / page).read_text() for page in pages)
    sections = (Config, Experiment, Figure, Benchmark, NpzSource, SyntheticSource)
    sections += (LinkFiles, Search, TablesSource, EdgeFile, FeatureFile, LabelFile, TableSplit)
    sections += (DatabaseTable, DatabaseLabels)
    keys = [key.removeprefix("training.") for each in sections for key in each.dotted_keys()]
    keys = [key.removeprefix("edges.") for key in keys]
    assert [key for key in keys if f"`{key}`" not in manual] == []


def test_a_presets_overrides_reach_the_job_even_if_they_are_the_defaults():
    source = {"format": "synthetic", "preset": "arxiv-shaped", "nodes": 10_000.0, "classes": 8}
    plan = Plan({"datasets": {"d": source}, "experiments": {"e": {"dataset": "d"}}})
    (job,) = plan.graphs.values()
    told = Dataset.parse(json.loads(job.dataset)).source
    assert (told.nodes, told.classes, told.features, told.edges) == (10_000, 8, 128, 68_868)
