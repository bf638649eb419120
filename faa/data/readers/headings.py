"""The usual headings of a table's columns."""

import re
from collections.abc import Sequence

from faa.data.settings import LayoutSettings, Role

# Letter case and punctuation aside. Where a table has several for one role, the earliest here counts.
HEADINGS: dict[Role, Sequence[str]] = {
    "path": (
        *("path", "filepath", "imagepath", "file", "filename", "image", "imgpath", "imagefile", "imagename", "img"),
        *("fname", "filenames", "pixelvalues", "imageid", "imgid", "imageindex", "idcode", "name", "id"),
    ),
    "label": (
        *("label", "class", "category", "target", "labels"),
        *("classname", "classid", "labelname", "labelid", "diagnosis", "dx"),
    ),
    "split": ["split"],
    "group": ["group"],
}
_GROUPS = re.compile(
    r"pid|(patient|subject|participant|person|user|animal|case|study|lesion|video|clip|sequence|series|session|visit|"
    r"slide|specimen|tile|wafer|lot|scene|group)(id|uid|no|nr|num|number|name|code)?"
)


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def column_of(role: Role, headings: Sequence[str], layout: LayoutSettings) -> int | None:
    """The column that the user named for `role`, else the first with a usual heading that has no other role."""
    named = layout.headings
    lowered = [heading.lower() for heading in headings]
    if role in named:
        wanted = named[role]
        return headings.index(wanted) if wanted and wanted in headings else _index(lowered, wanted.lower())
    taken = {heading.lower() for heading in named.values()}
    usual = ["" if heading in taken else plain(heading) for heading in lowered]
    return next((usual.index(name) for name in HEADINGS[role] if name in usual), None)


def _index(headings: list[str], wanted: str) -> int | None:
    return headings.index(wanted) if wanted and wanted in headings else None


def is_group_heading(heading: str) -> bool:
    return bool(_GROUPS.fullmatch(plain(heading)))
