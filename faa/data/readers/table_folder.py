"""A folder that holds tables: a contest's `train.csv`, or Hugging Face's `metadata.csv`."""

import posixpath
from collections import defaultdict
from pathlib import Path

from faa.data.findings import Findings, listed
from faa.data.images import Split
from faa.data.readers.class_folders import read_class_folders
from faa.data.readers.columns import NoLabelColumn
from faa.data.readers.records import Record, Request
from faa.data.readers.table import ImageFinder, open_table, read_tables
from faa.data.readers.walking import Contents
from faa.data.readers.words import is_generic, may_be_unlabelled, split_mentioned, subject_of, words_of
from faa.errors import InputError

_METADATA = ("metadata.csv", "metadata.jsonl")


def read_table_folder(contents: Contents, request: Request) -> list[Record] | None:
    layout = request.layout
    depth = min((name.count("/") for name in contents.tables), default=0)
    tables = [name for name in contents.tables if name.count("/") == depth <= 2]
    is_for_a_model = any(name.partition("/")[0] in request.known for name in contents.images[:1])
    if not tables or is_for_a_model or (layout.label_from and not layout.columns):
        return None
    has_classes = _names_classes(contents.images)
    if not layout.class_level and (layout.columns or not has_classes):
        try:
            chosen = _label_tables(contents.folder, tables, request)
            return read_tables(contents.folder, chosen, request) if chosen else None
        except NoLabelColumn:
            if not has_classes:
                raise
    chosen, rows = ({}, []) if layout.class_level or layout.columns else _labels_beside(contents, tables, request)
    if rows and all(posixpath.basename(name) in _METADATA for name in chosen):
        return read_tables(contents.folder, chosen, request)
    records = read_class_folders(contents, request)
    if disputed := _disputed(records, rows):
        request.findings.ambiguous(
            "classes",
            f"{contents.folder / next(iter(chosen))} gives the images in {disputed[0]} other labels. Give that table "
            "as --dataset to learn its labels, or pass --class-level 1 to learn the folders' names.",
        )
    request.findings.note(f"The classes are the folders' names, and not from {listed(tables)}.")
    is_split = any(record.split != "train" for record in records)
    group_of = {} if is_split and "group" not in layout.headings else _groups(contents.folder, tables, request)
    return [record._replace(group=group_of.get(record.name, "")) for record in records]


def _names_classes(images: list[str]) -> bool:
    """Whether the folders could be classes, unlike `train_images` or `ham_images_part_2`."""
    folders = [set(folder.split("/")) for folder in {posixpath.dirname(name) for name in images} - {""}]
    names = set[str]().union(*folders) - set.intersection(*folders or [set()])
    subjects = {
        subject_of(name) if any(map(is_generic, words_of(name))) else name
        for name in names
        if not may_be_unlabelled(name)
    }
    return len(subjects - {""}) > 1


def _label_tables(root: Path, names: list[str], request: Request) -> dict[str, Split]:
    """Return the tables that hold labels, each with its split."""
    finder = ImageFinder(root, request.layout.only)
    by_split = defaultdict(list)
    problems = []
    for name in names:
        if {"submission", "submissions"} & set(words_of(name)):  # a contest's form, whose labels are made up
            continue
        try:
            columns = open_table(finder, name, request.layout)
        except InputError as error:
            problems.append((split_mentioned(name) != "train", name, error))
            continue
        is_placeholder = len(columns.labels) == len(set(columns.table.column(*columns.labels[:1] or [0]))) == 1
        if not (is_placeholder and split_mentioned(name) == "test"):
            by_split[split_mentioned(name)].append(name)
    if unsplit := by_split.pop(None, None):
        by_split.setdefault("train", unsplit)
    if problems and "train" not in by_split and (not by_split or not min(problems)[0]):
        raise min(problems)[2]
    if rivals := next((found for found in by_split.values() if len(found) > 1), None):
        raise InputError(f"{root} has several tables of labels: {listed(rivals)}. Give the right one as --dataset.")
    chosen = {found[0]: split for split, found in by_split.items() if split}
    if chosen and (unused := [name for name in names if name not in chosen]):
        request.findings.note(f"Unused tables: {listed(unused)}.")
    return chosen


def _quietly(request: Request) -> Request:
    return request._replace(findings=Findings(tolerated=("classes", "groups", "masks", "splits")))


def _labels_beside(contents: Contents, tables: list[str], request: Request) -> tuple[dict[str, Split], list[Record]]:
    """Return the tables of labels and their rows. The folders may be cameras or days, and no classes."""
    try:
        chosen = _label_tables(contents.folder, tables, _quietly(request))
        return chosen, read_tables(contents.folder, chosen, _quietly(request))
    except InputError as error:
        if any({"label", "labels"} & set(words_of(name)) for name in tables) and isinstance(error, NoLabelColumn):
            request.findings.ambiguous("classes", f"{error} Or pass --class-level 1 to learn the folders' names.")
        return {}, []


def _disputed(records: list[Record], rows: list[Record]) -> list[str]:
    """Return the folders' classes that a table's rows divide, or call by another's name."""
    folder_of = {record.name: record.label for record in records}
    labels_in = defaultdict(set)
    for row in rows:
        if row.name in folder_of:
            labels_in[folder_of[row.name]].add(row.label)
    classes = set(folder_of.values())
    return [name for name, labels in labels_in.items() if len(labels) > 1 or labels & (classes - {name})]


def _groups(root: Path, tables: list[str], request: Request) -> dict[str, str]:
    """Return each image's group, from any table that has them. It needs no labels."""
    quietly = _quietly(request)._replace(layout=request.layout.model_copy(update={"label_from": ".+"}))
    groups = dict[str, str]()
    errors = []
    for name in tables:
        try:
            groups |= {row.name: row.group for row in read_tables(root, {name: "train"}, quietly) if row.group}
        except InputError as error:
            errors.append(error)
    if errors and not groups and request.layout.headings.get("group"):
        raise errors[0]
    for ambiguity in quietly.findings.ambiguities["groups"]:
        request.findings.ambiguous("groups", ambiguity)
    return groups
