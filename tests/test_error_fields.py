"""Errors carry fields, which front ends act on, and a user's text in them stays as it is."""

import pickle

import pytest

from hubwarp.cli.flags import told_for_init
from hubwarp.errors import HubwarpError, packed, under, unpacked, within
from hubwarp.prediction.frames import told_for_python

CAUSE = "column 'mine: a --top; `edges.source` `labels.missing`' is empty"


def test_load_run_respells_the_fix_and_not_the_cause():
    with pytest.raises(HubwarpError) as caught, told_for_python():
        raise HubwarpError(CAUSE, "give --top")
    assert str(caught.value) == f"{CAUSE}; give `top`"


def test_init_respells_the_fix_and_not_the_cause():
    with pytest.raises(HubwarpError) as caught, told_for_init({}), within("mine"):
        raise HubwarpError(CAUSE, "set `edges.source`")
    assert str(caught.value) == f"{CAUSE}; set --source"


@pytest.mark.parametrize("given", ["nodes", "nodes/*.csv", "nodes/part-1.csv"])
def test_init_names_the_key_of_the_table_that_a_file_is_part_of(tmp_path, given):
    files = {"edges.path": tmp_path / "node", "labels.path": tmp_path / given}
    with pytest.raises(HubwarpError, match=r"--set labels\.encoding=VALUE$"), told_for_init(files):
        raise HubwarpError(CAUSE, "correct `encoding`", file=tmp_path / "nodes/part-1.csv")


@pytest.mark.parametrize(("pack", "unpack"), [(packed, unpacked), (pickle.dumps, pickle.loads)])
def test_the_fields_reach_another_process(pack, unpack):
    with pytest.raises(HubwarpError) as caught, within("a.yaml"), under("experiments.e"):
        raise HubwarpError(CAUSE, "fill it in", where="model.name")
    copy = unpack(pack(caught.value))
    assert (copy.cause, copy.fix) == (CAUSE, "fill it in")
    assert str(copy) == f"a.yaml: experiments.e.model.name: {CAUSE}; fill it in"
