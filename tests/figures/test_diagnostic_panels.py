import pandas as pd
from matplotlib.figure import Figure

from hubwarp.reports.figures.diagnostics import _confusion


def test_the_confusion_matrix_tells_long_names_apart_and_shows_a_class_that_is_only_predicted():
    ai, db = "Computer Science: AI", "Computer Science: DB"
    rows = {"label": [ai, ai, db], "prediction": [ai, "old", "old"], "count": [5, 28, 32]}
    _confusion(axes := Figure().subplots(), pd.DataFrame(rows))
    names = [label.get_text() for label in axes.get_xticklabels()]
    assert names == ["Computer…ence: AI", "Computer…ence: DB", "old"]
    assert [text.get_text() for text in axes.texts] == ["5", "0", "28", "0", "0", "32"]
