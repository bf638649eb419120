"""Data from Python: a torch or Hugging Face Dataset, a list of pairs, or arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset

from faa.data.images import Split
from faa.data.labels import class_name
from faa.data.readers.column_checks import check_columns, with_likely_split
from faa.data.readers.columns import Columns
from faa.data.readers.items import Item, are_equal, group_text, label_text, read_item
from faa.data.readers.records import Listing, Record, Request
from faa.data.readers.table_file import Table
from faa.errors import InputError

_SAMPLE = 64


@dataclass(frozen=True)
class Pairs:
    """Images and labels, each in a sequence of its own."""

    images: Sequence[Any]
    labels: Sequence[Any]
    classes: Sequence[str] = ()
    groups: Sequence[Any] | None = None

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> tuple[Any, Any]:
        return self.images[row], self.labels[row]


@dataclass(frozen=True)
class _Records:
    """Reads one item at a time, since all images may not fit in memory at their own size."""

    items: Sequence[Any]
    columns: Columns  # of a sample. An item's fields are read as a table's row is
    split: Split
    groups: list[str] | None
    request: Request

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Record]:
        table = replace(self.columns.table, rows={})
        records = []
        for row in range(len(self.items)):
            item = read_item(self.items, row, self.request.layout)
            table.rows[row] = _cells(item, row, table.headings, self.split)
            records.append(self.columns.record(row, table.rows[row], self.split))
            yield records[-1]._replace(image=item.image, group=self.groups[row] if self.groups else records[-1].group)
        check_columns(replace(self.columns, table=table), records, self.request.findings)


def read_dataset(dataset: Any, split: Split, groups: Any, request: Request) -> Listing:
    layout = request.layout
    if layout.only or layout.group_by or layout.label_from:
        raise InputError(
            "only=, label_from= and group_by= go by the names of files. For a Dataset, pass a Subset, or groups=."
        )
    items = items_of(dataset)
    groups = groups_of(dataset, groups, len(items))
    sample = {row: read_item(items, row, layout) for row in range(0, len(items), len(items) // _SAMPLE + 1)}
    for row, item in sample.items():
        if not are_equal(item.image, read_item(items, row, layout).image):
            raise InputError(
                f"Item {row} of the Dataset gives another image each time, but faa needs the images without "
                "augmentation. Take the random transforms out, as with transform=None."
            )

    named = layout.headings if isinstance(items[0], Mapping) else {}
    named |= {} if groups is None else {"group": ""}
    headings = ["", *sample[0].fields]
    table = Table("the Dataset", headings, {row: _cells(item, row, headings, split) for row, item in sample.items()})
    columns = Columns.from_table(table, layout.model_copy(update={"columns": named}), path=0)
    columns = with_likely_split(columns, request.findings)
    if split != "train" and set(table.column(columns.labels[0])) == {"-1"}:  # Hugging Face's mark for that
        request.findings.note(f"Left out, as images with no labels: the {split} split.")
        return Listing([])
    names = _class_names(dataset, headings[columns.labels[0]])
    return Listing(
        _Records(items, columns, split, None if groups is None else list(map(group_text, groups)), request),
        sample=[item.image for item in sample.values()],
        class_names={index: class_name(name) for index, name in names.items()},
    )


def groups_of(dataset: Any, given: Any, count: int) -> Any:
    """Return the `given` groups, or else the data set's own, if there are any."""
    groups = dataset.groups if given is None and isinstance(dataset, Pairs) else given
    if groups is not None and len(groups) != count:
        raise InputError(f"groups has {len(groups):,} entries for {count:,} images. Give one for each.")
    return groups


def _cells(item: Item, row: int, headings: list[str], split: Split) -> list[str]:
    name = f"item {row}" if split == "train" else f"{split} item {row}"
    return [name, *(item.fields.get(heading, "") for heading in headings[1:])]


def items_of(dataset: Any) -> Sequence[Any]:
    if isinstance(dataset, DataLoader):
        raise InputError("Pass the Dataset itself, such as loader.dataset, and not a DataLoader.")
    if isinstance(dataset, tuple | list) and len(dataset) == 2 and not any(map(_is_an_item, dataset)):
        dataset = Pairs(*(list(part) if hasattr(part, "iloc") else part for part in dataset))  # pandas indexes by name
    if isinstance(dataset, Pairs) and len(dataset.images) != len(dataset.labels):
        raise InputError(f"There are {len(dataset.images):,} images but {len(dataset.labels):,} labels.")
    if hasattr(dataset, "to_csv") and hasattr(dataset, "iloc"):
        dataset = dataset.to_dict("records")  # a DataFrame's rows
    indexable = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if isinstance(dataset, IterableDataset) or (isinstance(dataset, Iterable) and not indexable):
        dataset = list(dataset)
    elif not indexable:
        raise InputError(f"A {type(dataset).__name__} is not a data set. Give a name, a path, a Dataset or arrays.")
    if not len(dataset):
        raise InputError("The Dataset is empty.")
    return dataset


def _is_an_item(part: Any) -> bool:
    return isinstance(part, Mapping | tuple)


def _class_names(dataset: Any, label_field: str) -> dict[int, str]:
    """Return each index's name, from where torchvision, Hugging Face and MedMNIST keep them."""
    if isinstance(dataset, Subset) and not hasattr(dataset, "classes"):
        return _class_names(dataset.dataset, label_field)
    if isinstance(dataset, ConcatDataset) and not hasattr(dataset, "classes"):
        named = [names for part in dataset.datasets if (names := _class_names(part, label_field))]
        if any(names != named[0] for names in named):
            raise InputError("The parts of the ConcatDataset number different classes. Give them all the same ones.")
        return named[0] if named else {}
    if isinstance(features := getattr(dataset, "features", None), Mapping):
        return dict(enumerate(getattr(features.get(label_field), "names", ())))
    if isinstance(info := getattr(dataset, "info", None), Mapping) and isinstance(info.get("label"), Mapping):
        return dict(enumerate(info["label"].values()))
    names = dict(enumerate(map(str, getattr(dataset, "classes", ()))))
    if indices := getattr(dataset, "class_to_idx", None):  # which is what an ImageFolder labels by
        names = {index: "+".join(str(name) for name in indices if indices[name] == index) for index in indices.values()}
    transform = getattr(dataset, "target_transform", None)
    if transform and any(label_text(transform(index)) != str(index) for index in names):
        return {}  # the labels are no longer those classes
    return names
