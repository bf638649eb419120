"""What a reader is given, and what it gives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from faa.data.findings import Findings
from faa.data.images import Split
from faa.data.settings import LayoutSettings


class Request(NamedTuple):
    layout: LayoutSettings
    findings: Findings
    known: Sequence[str] = ()  # the classes of the model that the images are for, if it exists already


class Record(NamedTuple):
    name: str  # a file's path from the data set's folder, or an item's index
    label: str
    split: Split = "train"
    group: str = ""
    image: Any = None  # of an item, as its owner holds it


class Records(Protocol):
    """Records that can be iterated more than once, such as a list."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Record]: ...


@dataclass(frozen=True)
class Listing:
    records: Records
    location: Path | None = None  # the folder or the table, if the images are files
    sample: Sequence[Any] = ()  # else a few of them, which set the default size
    class_names: Mapping[int, str] = field(default_factory=dict)  # for labels that are indices
    published: bool = False  # figures on its test split are compared with others', so it is used as it is

    @property
    def folder(self) -> Path:
        assert self.location
        return self.location if self.location.is_dir() else self.location.parent
