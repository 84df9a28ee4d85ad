"""Runs every stage's command into a fault, in a fork for each moment at which it can strike.

    python faults.py kill|disk FOLDER

It prints, as JSON, how often each stage was struck. For `disk`, FOLDER is a small file system.
"""

import itertools
import json
import os
import re
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import hubwarp.prediction.evaluate
import hubwarp.reports.figures.stage
import hubwarp.reports.summarize
import hubwarp.training.train  # noqa: F401
from hubwarp import cli
from hubwarp.installed import installed_code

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


def call(record, kill_at=None):
    """The exit status and the standard error."""
    command = COMMANDS[record]
    out = [] if command[0] == "evaluate" else ["--out", record.partition("/")[0]]
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        os.dup2(writing, 2)
        moments = itertools.count()

        def strike(event, given):
            changes = event in CHANGES or (event == "open" and given[2] & (os.O_WRONLY | os.O_RDWR))
            if changes and next(moments) == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(strike)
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
    with os.fdopen(reading) as errors:
        said = errors.read()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), said


def contents():
    """Every file in use by name; with its bytes, unless it holds times or memory sizes."""
    files = (path for path in Path().rglob("*") if path.is_file() and ".replaced-" not in str(path))
    exact = (".npy", "model.pt", "predictions.csv")
    return {str(path): path.name.endswith(exact) and path.read_bytes() for path in files}


def restore(copy):
    for each in Path().iterdir():
        shutil.rmtree(each) if each.is_dir() else each.unlink()
    shutil.copytree(copy, ".", dirs_exist_ok=True)


def kill(record, moment):
    status, said = call(record, kill_at=moment)
    assert status in (0, -signal.SIGKILL), said
    return status != 0


def fill_disk(record, pages):
    with suppress(OSError), Path("filler").open("wb", buffering=0) as filler:
        while filler.write(bytes(2**16)):
            pass
    os.truncate("filler", Path("filler").stat().st_size - 4096 * pages)
    status, said = call(record)
    Path("filler").unlink()
    if status:
        assert re.match("hubwarp: error: .*the disk (or its quota is full|has .* free)", said), said
        assert "\n" not in said, said
        assert not Path(record).exists()
    return status != 0


def main(fault, folder, scratch):
    os.chdir(folder)
    installed_code()
    struck = {}
    for number, record in enumerate(COMMANDS):
        starts = [shutil.copytree(".", f"{scratch}/before-{number}")]
        assert call(record) == (0, "")
        expected, done = contents(), shutil.copytree(".", f"{scratch}/after-{number}")
        if fault == "kill" and number in (1, 2, 4):  # A stage may also be replacing its own result.
            starts.append(done)
        for start in starts:
            for moment in itertools.count():
                restore(start)
                if not {"kill": kill, "disk": fill_disk}[fault](record, moment):
                    break
                assert call(record) == (0, ""), (record, moment)
                assert contents() == expected, (record, moment, set(contents()) ^ set(expected))
        struck[COMMANDS[record][0]] = moment
    print(json.dumps(struck))


if __name__ == "__main__":
    main(*sys.argv[1:])
