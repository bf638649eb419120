"""Ambiguities in a table: in an unused column, or in a label."""

import re
from collections.abc import Sequence
from dataclasses import replace

from faa.data.findings import Findings, listed
from faa.data.readers.columns import TRUTH, Columns
from faa.data.readers.headings import HEADINGS, is_group_heading, plain
from faa.data.readers.records import Record
from faa.data.readers.words import NO_LABEL, split_mentioned, words_of

_SPLIT_HEADINGS = ("set", "subset", "partition", "phase", "usage")


def with_likely_split(columns: Columns, findings: Findings) -> Columns:
    """Stop at a column that looks like a split but isn't called `split`. If that is tolerated, use it."""
    table = columns.table
    layout = columns.layout
    if columns.split is not None or "split" in layout.headings:
        return columns
    for index in _unused(columns):
        heading = table.headings[index]
        if _names_splits(heading, set(table.column(index))):
            findings.ambiguous(
                "splits",
                f"In {table.origin}, the column {heading} may say which images are held out. If so, pass "
                f"{layout.flag_with('columns', {'split': heading})}. "
                f"If not, pass {layout.flag_with('columns', {'split': ''})}.",
            )
            return replace(columns, split=index)
    return columns


def _names_splits(heading: str, values: set[str]) -> bool:
    if split_mentioned(heading) and words_of(heading)[0] == "is":
        return {TRUTH.get(value.lower()) for value in values} == {True, False}
    if len(values) > 10:
        return False
    splits = set(map(split_mentioned, values))
    has_another = len(splits - {None}) > 1 or (len(values) > 1 and plain(heading) in _SPLIT_HEADINGS)
    return "train" in splits and has_another


def _unused(columns: Columns) -> list[int]:
    used = {columns.path, columns.split, columns.group, *columns.labels}
    return [index for index, heading in enumerate(columns.table.headings) if heading and index not in used]


def check_columns(columns: Columns, records: Sequence[Record], findings: Findings) -> None:
    """Stop at an unused column that may be the label or a group. `records` are those of all rows."""
    table = columns.table
    layout = columns.layout
    labels = [record.label for record in records]
    groups = [record.group or row for row, record in enumerate(records)]
    label_is_open = len(columns.labels) == 1 and "label" not in layout.headings
    groups_are_open = "group" not in layout.headings and not layout.group_by
    for index in _unused(columns):
        heading = table.headings[index]
        cells = table.column(index)
        if _decides(cells, labels) and _decides(labels, cells):  # the labels again, by other names
            continue
        if label_is_open and plain(heading) in HEADINGS["label"] and any(cells):
            rivals = (table.headings[columns.labels[0]], heading)
            flags = (layout.flag_with("columns", {"label": rival}) for rival in rivals)
            findings.ambiguous(
                "classes",
                f"{table.origin} has both {' and '.join(rivals)}, and either could be the label. "
                f"Pass {' or '.join(flags)}.",
            )
        if groups_are_open and _names_groups(heading, cells) and not _decides(cells, groups):
            findings.ambiguous(
                "groups",
                f"In {table.origin}, images share a {heading}, and a split that parts those flatters the score. Pass "
                f"{layout.flag_with('columns', {'group': heading})} to keep them together, or "
                f"{layout.flag_with('columns', {'group': ''})} if they are unrelated.",
            )
    first = next(iter(table.rows.values()))
    unused = [(table.headings[index], first[index]) for index in _unused(columns)]
    if names := [f"number {heading} ({cell!r})" if heading.isdecimal() else heading for heading, cell in unused]:
        findings.note(f"Unused columns: {listed(names, 12)}.")
    _check_labels(columns, set(labels), findings)


def _decides(cells: Sequence[str], others: Sequence[object]) -> bool:
    """Whether rows that share a filled cell always share the other value too."""
    pairs = {(cell, other) for cell, other in zip(cells, others, strict=True) if cell}
    return len(pairs) == len({cell for cell, _ in pairs})


def _names_groups(heading: str, cells: list[str]) -> bool:
    words = words_of(heading)
    is_id = len(words) > 1 and words[-1] in ("id", "uid") and plain(heading) not in HEADINGS["label"]
    return (is_id or is_group_heading(heading)) and len(set(cells) - {""}) > 1


def _check_labels(columns: Columns, labels: set[str], findings: Findings) -> None:
    """Stop at a cell that stands for no label or lists several, since either would become a class."""
    layout = columns.layout
    unsettled = sorted(labels - layout.new_labels.keys())
    if missing := [label for label in unsettled if label in ("nan", "#N/A") or plain(label) in NO_LABEL]:
        findings.ambiguous(
            "classes",
            f"In {columns.table.origin}, the label {missing[0]!r} seems to mark images that have none. To leave them "
            f"out, pass {layout.flag_with('relabel', {missing[0]: ''})}. "
            f"If it is a class, pass {layout.flag_with('relabel', {missing[0]: missing[0]})}.",
        )
    lists = [label for label in unsettled if _is_a_list(label, labels)]
    if not lists or len(columns.labels) != 1:
        return
    found = f"In {columns.table.origin}, {lists[0]!r} looks like a list of labels, and faa learns one for each image."
    if "label" in layout.headings:
        findings.note(f"{found} Each such cell is a class of its own.")
    else:
        flag = layout.flag_with("columns", {"label": columns.table.headings[columns.labels[0]]})
        findings.ambiguous("classes", f"{found} Keep one. If each such cell is a class of its own, pass {flag}.")


def _is_a_list(label: str, labels: set[str]) -> bool:
    words = re.findall(r"[^\s,;|\[\]'\"]+", label)
    parts = [part.strip() for part in re.split(r"[;|]", label)]
    return (len(parts) > 1 and not labels.isdisjoint(parts)) or (len(words) > 1 and labels.issuperset(words))
