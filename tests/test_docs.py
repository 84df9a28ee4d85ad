import re
import runpy

import yaml

from hubwarp.studies.plan import Plan
from support import ROOT


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_python_example_runs():
    exec(first_block("docs/python.md", "python"), names := {})
    assert names["mean"].shape == (4, 16)


def test_the_config_example_is_valid():
    assert len(Plan(yaml.safe_load(first_block("config/README.md", "yaml"))).runs) == 12


def test_links_lead_to_files():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "config/README.md"):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_tables_of_keys_are_those_of_the_settings():
    filled = runpy.run_path(str(ROOT / "tools/key_tables.py"))["filled"]
    page = (ROOT / "config/README.md").read_text()
    assert "| `model.norm` | `none` | `none`, `layer`, `batch` | The norm" in page
    assert filled(re.sub(r"\| `model.norm`.*\n", "", page)) == page, "run `make schema`"
