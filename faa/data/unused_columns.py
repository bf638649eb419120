"""Columns that faa doesn't read, though they may be the label or a group."""

import shlex
from collections.abc import Mapping, Sequence

from faa.data.findings import Findings, listed
from faa.data.headings import HEADINGS, is_group_heading, plain
from faa.data.settings import Role
from faa.data.table_files import Table
from faa.data.vocabulary import words_of


def check_unused(
    table: Table,
    places: list[int],
    labels: list[str],
    groups: list[str] | None,
    label_heading: str | None,
    named: Mapping[Role, str],
    findings: Findings,
) -> None:
    """`groups` and `label_heading` are None where the user has settled them. `named` is what they gave as --columns."""
    for place in places:
        heading = table.headings[place]
        cells = table.column(place)
        if _decides(cells, labels) and _decides(labels, cells):  # the labels again, by other names
            continue
        if label_heading and plain(heading) in HEADINGS["label"] and any(cells):
            findings.doubt(
                "classes",
                f"{table.origin} has both {label_heading} and {heading}, and either could be the label. "
                f"Pass {_flag(named, 'label', label_heading)} or {_flag(named, 'label', heading)}.",
            )
        if groups and _names_groups(heading, cells) and not _decides(cells, [g or row for row, g in enumerate(groups)]):
            findings.doubt(
                "groups",
                f"In {table.origin}, images share a {heading}, and a split that parts those flatters the score. "
                f"Pass {_flag(named, 'group', heading)} to keep them together, or {_flag(named, 'group', '')} if "
                "they are unrelated.",
            )
    if places:
        findings.note(f"Unused columns: {listed((table.headings[place] for place in places), 12)}.")


def _flag(named: Mapping[Role, str], role: Role, heading: str) -> str:
    entries = ",".join(f"{role}={heading}" for role, heading in {**named, role: heading}.items())
    return f"--columns {shlex.quote(entries)}"


def _decides(cells: Sequence[str], others: Sequence[object]) -> bool:
    """Whether rows that share a filled cell always share the other value too."""
    pairs = {(cell, other) for cell, other in zip(cells, others, strict=True) if cell}
    return len(pairs) == len({cell for cell, _ in pairs})


def _names_groups(heading: str, cells: list[str]) -> bool:
    words = words_of(heading)
    is_id = len(words) > 1 and words[-1] in ("id", "uid") and plain(heading) not in HEADINGS["label"]
    return (is_id or is_group_heading(heading)) and len(set(cells) - {""}) > 1
