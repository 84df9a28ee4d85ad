import pandas as pd

from hubwarp.reports.comparison import Scoring
from hubwarp.reports.means import as_latex, as_markdown, means_of, read_rows
from hubwarp.reports.scoreboard import scoreboard
from hubwarp.spreadsheet import write_table


def test_seeds_are_averaged_and_names_stay_text(tmp_path):
    runs = {"variant": ["=a|b_ 5% $x$", "=a|b_ 5% $x$", "[c]"], "dataset": "g", "seed": [0, 1, 0]}
    runs |= {"metric": "macro_f1", "valid_score": 0.5, "test_score": [0.6, 0.8, 0.1]}
    runs |= {"cache_hit_rate": 1, "epoch_seconds": 2, "synthetic": True, "device": "CPU"}
    write_table(pd.DataFrame(runs), tmp_path / "summary.csv")
    lines = means_of(read_rows(tmp_path / "summary.csv"))
    assert [line[4] for line in lines] == ["test", "0.700 ± 0.141", "0.100"]
    assert (
        as_markdown(lines)
        .splitlines()[2]
        .startswith(r"| g (synthetic) | =a\|b\_ 5% \$x\$ | macro_f1 |")
    )
    latex = as_latex(lines).splitlines()
    assert latex[0] == r"\begin{tabular}{lllllllll}"
    assert latex[4].startswith(
        r"g (synthetic) & =a\textbar{}b\_ 5\% \$x\$ & macro\_f1 & 0.500 $\pm$"
    )
    assert " & {[}c{]} & " in latex[5]


def test_folds_are_averaged_with_the_seeds_and_counted(tmp_path, monkeypatch):
    monkeypatch.setattr("hubwarp.reports.scoreboard.scoring_of", lambda _: Scoring("s", "", ""))
    runs = {"dataset": ["g"] * 6 + ["h"] * 2, "seed": [0, 1] * 4, "fold": [0, 0, 1, 1, 2, 2, 0, 0]}
    runs |= {"metric": "accuracy", "valid_score": 0.5, "run_dir": list("abcdefgh")}
    runs |= {"test_score": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.9, 0.9]}
    runs |= {"cache_hit_rate": 1, "epoch_seconds": 2, "synthetic": False, "device": "CPU"}
    write_table(pd.DataFrame(runs), tmp_path / "summary.csv")
    assert [
        [line[0], line[3], *line[6:]] for line in means_of(read_rows(tmp_path / "summary.csv"))
    ] == [
        ["dataset", "test", "folds", "seeds", "device"],
        ["g", "0.350 ± 0.187", "3", "2", "CPU"],
        ["h", "0.900 ± 0.000", "1", "2", "CPU"],
    ]
    heading, first = (line.split() for line in scoreboard([tmp_path]).splitlines()[2:4])
    assert heading == ["experiment", "valid", "test", "runs", "s/epoch"]
    assert " ".join(first[1:]) == "0.500 ± 0.000 0.350 ± 0.187 6 2.000"
