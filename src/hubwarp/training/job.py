"""What a probe or a training run is told, and the records that these stages write."""

from pathlib import Path

from hubwarp.config.section import Section, Seed
from hubwarp.config.settings import Settings
from hubwarp.files import Record

PROBE = Record("hubwarp-probe", 1, "probe.json")
RUN = Record("hubwarp-run", 1, "run.json")
SCORES = Record("hubwarp-scores", 1, "scores.json")


class Job(Section):
    store: Path
    partition: Path
    out: Path
    settings: Settings
    seed: Seed = 0
    probe: Path | None = None


def parts_needed(settings: Settings) -> int:
    """With a global shuffle any rank may train any vertex, so all share one part."""
    return settings.train.ranks if settings.sampler.shuffle == "local" else 1


def finished_runs(runs_dir: Path) -> list[Path]:
    """The folders that hold a trained and evaluated run."""
    folders = sorted(path.parent for path in runs_dir.glob(f"*/{SCORES.file_name}"))
    return [folder for folder in folders if (folder / RUN.file_name).exists()]
