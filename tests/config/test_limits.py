import json
import subprocess
import sys

import pytest
import yaml

from hubwarp.cli.arguments import inline
from hubwarp.config.file import check_config_file
from hubwarp.config.limits import check_extent
from hubwarp.config.root import Config
from hubwarp.errors import HubwarpError
from hubwarp.planning.plan import Plan


def doubling(form):
    """Thirty levels of aliases, each of which names the last twice."""
    lines = [f"a{n}: &a{n} " + form.replace("*", f"*a{n - 1}") for n in range(1, 30)]
    return "\n".join(["a0: &a0 {x: 1}", *lines])


MOST_VALUES = f"a: &a [{'1,' * 999}]\nb: [{'*a,' * 98}]"
"""These aliases stand for 99,000 values, which would take seconds to parse if written out."""
TOO_MUCH = {
    "lists of aliases": (doubling("[*, *]"), "aliases written out"),
    "mappings of aliases": (doubling("{p: * , q: * }"), "aliases written out"),
    "merges": (doubling("{<<: [*, *]}"), "aliases written out"),
    "a long text, often": (f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 60}]", "aliases written out"),
    "a long list": (f"{MOST_VALUES}\nc: [{'1,' * 400_000}]", "line 3: .* 100,000 values"),
    "a long file": ("#" * 2**21, "over 1,048,576 characters"),
    "nested lists": (f"a: {'[' * 600}{']' * 600}", "deeper than 32"),
    "nested blocks": ("".join(f"{' ' * n}a:\n" for n in range(600)), "deeper than 32"),
    "nested JSON with tabs": ('{\t"a":' * 2000 + "1" + "}" * 2000, "deeper than 32"),
    "nested by aliases": (doubling("[[*]]"), "deeper than 32"),
    "an alias of itself": ("a: &a {b: [*a]}", r"\*a lies inside itself"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_a_config_past_a_limit_is_refused_in_one_line(tmp_path, case):
    text, message = TOO_MUCH[case]
    (path := tmp_path / "config.yaml").write_text(text)
    with pytest.raises(HubwarpError, match=message) as caught:
        check_config_file(path)
    assert "\n" not in str(caught.value)


def test_the_stage_commands_have_the_same_limits():
    with pytest.raises(HubwarpError, match="inside itself"):
        inline("{model: &a {options: *a}}")


def test_the_limits_are_exact():
    check_extent("[" * 32 + "1" + "]" * 32, "it")
    with pytest.raises(HubwarpError, match="deeper"):
        check_extent("[" * 33 + "]" * 33, "it")
    thousands = f"[&a [{'1, ' * 999}], {'*a, ' * 98}"
    check_extent(thousands + "1, " * 999 + "]", "it")
    with pytest.raises(HubwarpError, match="values"):
        check_extent(thousands + "1, " * 1000 + "]", "it")


def test_aliases_as_people_use_them_pass(tmp_path):
    text = "experiments:\n  a: &a {dataset: cora, model: &m {hidden: 8}}\n  b: {<<: *a, model: *m}"
    (path := tmp_path / "config.yaml").write_text(text)
    check_config_file(path)
    assert Config.parse(yaml.safe_load(text)).experiments["b"].model.hidden == 8


def test_long_options_are_refused():
    model = {"name": "net.py:Net", "options": {"table": list(range(9000))}}
    with pytest.raises(HubwarpError, match=r"model\.options: takes over 32,768 characters"):
        Config.parse({"experiments": {"a": {"dataset": "cora", "model": model}}})


KEYS = ["model.hidden", "model.heads", "train.warmup", "sampler.batch_size", "sampler.threads"]
MILLION = {"sweep": {key: list(range(1, 11)) for key in [*KEYS, "model.layers"]}}


@pytest.mark.parametrize(
    "config",
    [
        {"experiments": {"big": {"dataset": "cora", **MILLION}}},
        {"experiments": {"big": {"dataset": "actor", "folds": "all", "seeds": list(range(5001))}}},
        {"benchmarks": {"big": {"kind": "epoch", "datasets": ["cora"], "training": MILLION}}},
    ],
)
def test_too_many_runs_are_refused_before_they_are_unfolded(config):
    with pytest.raises(HubwarpError, match=r"\.big: brings the config to more than 50,000 runs"):
        Plan(config)


def test_ten_thousand_runs_are_planned():
    sweep = {key: list(range(1, 11)) for key in ("model.hidden", "train.epochs")}
    experiment = {"dataset": "cora", "sweep": sweep, "seeds": list(range(100))}
    assert len(Plan({"experiments": {"big": experiment}}).runs) == 10_000


def test_the_command_refuses_a_million_runs_in_one_line(tmp_path):
    config = {"experiments": {"big": {"dataset": "cora", **MILLION}}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    command = [sys.executable, "-m", "hubwarp", "run", "--configfile", "config.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert line.startswith("hubwarp: error: experiments.big: brings the config to more than")
