"""Runs every stage's command into a fault, at each moment at which the fault can strike.

    python faults.py kill|disk FOLDER SCRATCH

It prints, as JSON, how often each stage was struck. For `disk`, FOLDER is a small file system.

A stopped process leaves the same files as a killed one. So for `kill`, one command is stopped
before each change to a file, and is then run again on each different state of the files.
"""

import gc
import itertools
import json
import os
import re
import shutil
import signal
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from typer.main import get_command

from hubwarp import cli
from hubwarp.config.section import Section
from hubwarp.installed import installed_code
from hubwarp.runtime.warm.start import IMPORTED_BY_AUTOGRAD
from hubwarp.versioned import Fields

SETTINGS = "{sampler: {fanouts: [3]}, train: {epochs: 3, device: cpu, storage: fp16}}"
ROW = "{experiment: e, variant: v, dataset: d, seed: 0, run_dir: run}"
# Each stage's command, and the file that marks it as finished.
COMMANDS = {
    "imported/meta.json": [
        "import",
        "{name: a, source: {format: synthetic, nodes: 300, features: 8}}",
    ],
    "store/meta.json": ["reorder", "imported"],
    "parts/meta.json": ["partition", "store", "--parts=1", "--hops=1"],
    "probe/probe.json": ["probe", "store", "parts", "--settings", SETTINGS],
    "run/run.json": ["train", "store", "parts", "--probe=probe", "--settings", SETTINGS],
    "run/scores.json": ["evaluate", "store", "run"],
    "e/scores.tex": ["summarize", ROW],
}
CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir")
STAGES = (
    *("data.stage", "store.reorder", "partition.stage", "planning.jobs", "training.probe"),
    *("training.train", "prediction.evaluate", "reports.summarize"),
)


def warm_up():
    """Does once what each of some hundred forks would do before its command begins."""
    for module in (IMPORTED_BY_AUTOGRAD, *(f"hubwarp.{stage}" for stage in STAGES)):
        import_module(module)
    models = [Section, Fields]
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()
    cli.app = get_command(cli.app)
    installed_code()
    gc.freeze()


def stop_before_a_change(event, given):
    if event in CHANGES or (event == "open" and given[2] & (os.O_WRONLY | os.O_RDWR)):
        os.kill(os.getpid(), signal.SIGSTOP)


def call(record, before_each_change=None):
    """Runs a command in a fork, and returns the exit status and the standard error."""
    command = COMMANDS[record]
    out = [] if command[0] == "evaluate" else ["--out", record.partition("/")[0]]
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        os.dup2(writing, 2)
        if before_each_change:
            sys.addaudithook(stop_before_a_change)
        sys.argv = ["hubwarp", "--log", "log", *command, *out]
        try:
            cli.main()
        except SystemExit as end:
            print(end.code or "", end="", file=sys.stderr, flush=True)
            os._exit(1 if end.code else 0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(2)
    os.close(writing)
    while os.WIFSTOPPED(status := os.waitpid(pid, os.WUNTRACED)[1]):
        before_each_change()
        os.kill(pid, signal.SIGCONT)
    with os.fdopen(reading) as errors:
        return os.waitstatus_to_exitcode(status), errors.read()


def contents():
    """Every file in use by name; with its bytes, unless it holds times or memory sizes."""
    files = (path for path in Path().rglob("*") if path.is_file() and ".replaced-" not in str(path))
    exact = (".npy", "model.pt", "predictions.csv")
    return {str(path): path.name.endswith(exact) and path.read_bytes() for path in files}


def restore(copy):
    for each in Path().iterdir():
        shutil.rmtree(each) if each.is_dir() else each.unlink()
    shutil.copytree(copy, ".", dirs_exist_ok=True)


def kills(record, start, scratch):
    """Yields with the folder in each different state that a kill of the command can leave."""
    copies = {}

    def copy_if_new():
        paths = Path().rglob("*")
        state = frozenset((path, path.is_file() and path.read_bytes()) for path in paths)
        if state not in copies:
            copies[state] = shutil.copytree(".", tempfile.mkdtemp(dir=scratch), dirs_exist_ok=True)

    restore(start)
    assert call(record, copy_if_new) == (0, "")
    for copy in copies.values():
        restore(copy)
        yield


def full_disks(record, start, _):
    """Yields after each failure of the command, which has a page more on the disk each time."""
    for pages in itertools.count():
        restore(start)
        with suppress(OSError), Path("filler").open("wb", buffering=0) as filler:
            while filler.write(bytes(2**16)):
                pass
        os.truncate("filler", Path("filler").stat().st_size - 4096 * pages)
        status, said = call(record)
        Path("filler").unlink()
        if status == 0:
            return
        assert re.match("hubwarp: error: .*the disk (or its quota is full|has .* free)", said), said
        assert "\n" not in said, said
        assert not Path(record).exists()
        yield


def main(fault, folder, scratch):
    os.chdir(folder)
    warm_up()
    strikes = {"kill": kills, "disk": full_disks}[fault]
    struck = Counter()
    for number, (record, (stage, *_)) in enumerate(COMMANDS.items()):
        starts = [shutil.copytree(".", f"{scratch}/before-{number}")]
        assert call(record) == (0, "")
        expected = contents()
        done = shutil.copytree(".", f"{scratch}/after-{number}")
        if fault == "kill" and stage in ("reorder", "partition", "train"):
            starts.append(done)  # The stage is then replacing its own result.
        for start in starts:
            for _ in strikes(record, start, scratch):
                struck[stage] += 1
                assert call(record) == (0, ""), struck
                assert contents() == expected, (struck, set(contents()) ^ set(expected))
        restore(done)
    print(json.dumps(struck))


if __name__ == "__main__":
    main(*sys.argv[1:])
