"""How hubwarp tells its files from a user's."""

import shutil
from pathlib import Path

import pytest

from hubwarp.errors import HubwarpError
from hubwarp.files import new_file
from hubwarp.folders import new_folder
from hubwarp.ledger import FIGURE, TABLE
from hubwarp.planning.folder import keep_edited
from hubwarp.prediction.export import EXPORT


def write(path, text, writer=TABLE):
    with new_file(path, writer) as draft:
        draft.write_text(text)


def test_a_copied_folder_is_known_and_a_line_cut_short_spoils_nothing(tmp_path):
    write(tmp_path / "first/a.csv", "one")
    folder = shutil.copytree(tmp_path / "first", tmp_path / "second", copy_function=shutil.copy)
    with (folder / ".hubwarp").open("a") as ledger:
        ledger.write('\n{"name": "a.c')
    for text in ("two", "three"):
        write(folder / "a.csv", text)
    assert (folder / "a.csv").read_text() == "three"


def test_nothing_is_written_through_a_link(tmp_path):
    (mine := tmp_path / "mine").write_text("A user's.")
    (folder := tmp_path / "theirs").mkdir()
    for name in ("a.csv", ".b.csv.partial"):
        (folder / name).symlink_to(mine)
    with pytest.raises(HubwarpError, match="did not write"):
        write(folder / "a.csv", "new")
    write(folder / "b.csv", "new")
    (folder / ".hubwarp").unlink()
    (folder / ".hubwarp").symlink_to(mine)
    with pytest.raises(OSError, match="symbolic links"):
        write(folder / "c.csv", "new")
    assert mine.read_text() == "A user's."


def test_a_releases_folder_is_replaced_but_for_the_users_files(tmp_path):
    for name in ("model.json", "model.pt2", "model.onnx", "serve.py"):
        (tmp_path / name).write_text("old")
    (tmp_path / ".hubwarp").write_text("hubwarp-export")
    with new_folder(tmp_path, EXPORT) as draft:
        for name in ("model.json", "model.pt2"):
            (draft / name).write_text("new")
    found = {path.name: path.read_text() for path in tmp_path.glob("[!.]*")}
    assert found == {"model.json": "new", "model.pt2": "new", "serve.py": "old"}


def test_a_releases_figures_are_drawn_again_only_among_a_workflows_results(tmp_path):
    (tmp_path / "results/_stages").mkdir(parents=True)
    (figures := tmp_path / "results/e/figures").mkdir(parents=True)
    ours = [figures / "learning_curves.png", figures / "by_seed.pdf"]
    users = [figures / "mine.png", tmp_path / "learning_curves.png"]
    for path in (*ours, *users):
        path.write_text("old")
    for path in ours:
        write(path, "new", FIGURE)
    (later := figures / "by_hand.png").write_text("old")
    for path in (*users, later):
        with pytest.raises(HubwarpError, match="did not write"):
            write(path, "new", FIGURE)


def test_edited_outputs_are_renamed_before_snakemake_deletes_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, writer in {"best.yaml": TABLE, "summary.csv": TABLE, "curves.png": FIGURE}.items():
        write(Path(name), "hubwarp's", writer)
    Path("best.yaml").write_text("Edited.")
    keep_edited(map(Path, ["best.yaml", "summary.csv", "curves.png", "absent.csv"]))
    assert {path.name: path.read_text() for path in Path().glob("*.kept-*")} == {
        "best.yaml.kept-1": "Edited."
    }
