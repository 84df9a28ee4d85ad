"""This module chooses the kind of each column of a database, or says why it is of no use."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from hubwarp.config.database import DatabaseTable
from hubwarp.data.formats.database.joined import JoinedTables
from hubwarp.data.formats.database.sample import Sample, first_reads
from hubwarp.data.formats.tables import names
from hubwarp.data.formats.tables.header import is_number
from hubwarp.data.formats.tables.numbers import Cells, Numbers, are_gaps, seconds
from hubwarp.data.formats.tables.table import RowBatch
from hubwarp.errors import HubwarpError
from hubwarp.init.columns import USABLE, content_of
from hubwarp.init.database.table_draft import TableDraft

_DURATIONS = "durations or times of day, written as text"
_BY_FORM = {
    "web addresses": re.compile(r"(https?|ftp)://\S+|www\.\S+"),
    "e-mail addresses": re.compile(r"[^\s@]+@[^\s@]+\.\w+"),
    _DURATIONS: re.compile(r"[+-]?\d+(:\d\d)+(\.\d+)?Z?"),
}
_BINARY = re.compile(r"\\x[89a-f][0-9a-f]|[\0-\x08]")
"""The readers spell bytes that are no text in this way."""
_CODE_NAME = re.compile("(number|no|code|key|ref)$")
_NO_QUANTITY = re.compile("phone|fax$|zip(code)?$|post(al)?code")
_NEARLY_UNIQUE = 0.9
_MOST_GRADES = 64
_MOST_CODES = 256
_LEAST_TIMES = 10
_SUDDEN = 10
_IN_STEP = 0.99


def choose_features(table: TableDraft, withheld: Collection[int]) -> None:
    """Sets the table's `features`. The `withheld` columns hold labels or the split."""
    spec = DatabaseTable.parse(table.keys | {"references": table.references}, table.key)
    listed = table.table.plain_columns(spec, table.key)
    of_a_kind = table.table.columns_of_a_kind(spec, table.key)
    roles = (table.id_at, *table.reference_columns(), *table.time_columns, *withheld)
    for at in table.table.others(*roles, *table.left_out, *listed, *of_a_kind):
        content = "not listed" if spec.columns is not None else _content(table, at)
        if content in USABLE:
            table.features[at] = content
        else:
            table.leave_out(at, content)
    _check_all_cells(table)
    for at in listed:
        content = content_of(table.sampled, at)
        table.features[at] = content if content in USABLE else "numbers"
    table.features |= of_a_kind


def add_codes(table: TableDraft, tables: Mapping[str, TableDraft], entity: str | None) -> None:
    """Makes a category of each reference to a short list of codes, which then costs no hop."""
    if not table.features or "columns" in table.given:
        return
    for at, name in zip(table.reference_columns(), table.references.values(), strict=True):
        target = tables[name]
        is_a_list = len(target.table.others()) <= 2 and not (
            target.references or target.time_columns
        )
        if is_a_list and target.rows <= _MOST_CODES and name != entity:
            table.features[at] = "categorical"


def leave_out_drift(tables: Mapping[str, TableDraft], database: JoinedTables) -> None:
    """Leaves out the numbers in which later rows are unlike any that training reads."""
    first_read = first_reads(database, None)
    for name, table in tables.items():
        if "columns" in table.given or not database.feature_columns(name):
            continue
        sample = Sample(database, name, first_read)
        if len(np.unique(sample.first_read)) < _LEAST_TIMES:
            continue
        order = np.argsort(sample.first_read, kind="stable")
        early, late = order[: len(order) // 2], order[-len(order) // 4 :]
        for at in [at for at, kind in table.features.items() if kind in ("numbers", "dates")]:
            is_filled = ~are_gaps(sample.cells[at])
            values = sample.numbers.get(at)
            if is_filled[late].sum() > _LEAST_TIMES + _SUDDEN * is_filled[early].sum():
                table.leave_out(at, "only the later rows have it")
            elif name in database.row_times and values is not None:
                with np.errstate(all="ignore"):
                    correlation = np.corrcoef(values, sample.first_read)[0, 1]
                if abs(correlation) > _IN_STEP:
                    table.leave_out(at, "it only repeats the row's time")


def _content(table: TableDraft, at: int) -> str:
    name = table.table.names[at]
    cells = table.filled(at).to_pylist()
    if not cells:
        return "empty, or nearly so"
    if 2 * sum(bool(_BINARY.search(cell)) for cell in cells) > len(cells):
        return "binary data"
    if names.ends_in_id(name):
        return "ids of no table that is known"
    for what, form in _BY_FORM.items():
        if 2 * sum(bool(form.fullmatch(cell)) for cell in cells) > len(cells):
            return what
    content = content_of(table.sampled, at)
    distinct = len(set(cells))
    are_unique = distinct > max(_MOST_GRADES, _NEARLY_UNIQUE * len(cells))
    if content == "numbers":
        is_code = are_unique and _CODE_NAME.search(names.key(name))
        if is_code or _NO_QUANTITY.search(names.key(name)):
            return "numbers that are codes"
        # Short durations may be plain seconds, as +5.478 is beside 1:34:50.616.
        if sum(bool(_BY_FORM[_DURATIONS].fullmatch(cell)) for cell in cells) > 0.01 * len(cells):
            return _DURATIONS
        # Words that recur among a few numbers are meant, as R for retired is among places.
        words = sum(cell.isalpha() and not is_number(cell) for cell in cells)
        if words > 0.01 * len(cells) and distinct <= _MOST_GRADES:
            return "categorical"
    elif content == "text" and 2 * sum(map(_is_one_word, cells)) > len(cells):
        return "single words that hardly repeat"
    return content


def _is_one_word(cell: str) -> bool:
    return cell.isascii() and " " not in cell  # Some scripts put no spaces between words.


def _check_all_cells(table: TableDraft) -> None:
    """Leaves out the columns of numbers and of dates in which a cell is something else."""
    whole = table.table
    columns = [at for at, kind in table.features.items() if kind in ("numbers", "dates")]
    parsers = {at: Numbers(whole, [at], table.key, gaps=True) for at in columns}
    for first, batch in whole.batches(columns) if columns else ():
        for at, cells in zip(columns, batch, strict=True):
            try:
                if table.features.get(at) == "numbers":
                    parsers[at].of(RowBatch(first, [cells]))
                elif at in table.features:
                    seconds(Cells(whole, at, first, cells, table.key))
            except HubwarpError as fault:
                table.leave_out(at, fault.cause.removeprefix(f"{whole.path}, "))
