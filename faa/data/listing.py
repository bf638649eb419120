"""From a folder or a table to a list of labelled files."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from faa.data.columns import NoLabelColumn
from faa.data.findings import Findings, listed
from faa.data.folders import Entry, FolderReader
from faa.data.image_files import image_suffixes, suffix_of
from faa.data.labels import check_spellings, class_name
from faa.data.masks import check_masks
from faa.data.settings import LayoutSettings
from faa.data.tables import label_tables, table_entries
from faa.data.vocabulary import is_container, split_mentioned, split_named, words_of
from faa.data.walking import Contents, contents_of, selected
from faa.errors import InputError

_NOT_A_TABLE = {
    **dict.fromkeys((".7z", ".bz2", ".gz", ".rar", ".tar", ".tgz", ".xz", ".zip"), "Unpack it, and give the folder."),
    **dict.fromkeys((".numbers", ".ods", ".xls", ".xlsx"), "Save it as CSV UTF-8."),
    **dict.fromkeys(
        (".arrow", ".h5", ".hdf5", ".json", ".npy", ".parquet", ".pkl"), "Load it in Python, and pass that."
    ),
}
_MOST_VERSIONS = 50
_METADATA = ("metadata.csv", "metadata.jsonl")  # Hugging Face's


def list_files(path: Path, layout: LayoutSettings, findings: Findings, known: Collection[str] = ()) -> list[Entry]:
    """`known` are the classes of the model that the files are for, if it exists already."""
    if path.is_dir():
        entries = _list_folder(path, layout, findings, known)
    else:
        _check_is_table(path)
        entries = table_entries(path.parent, {path.name: "train"}, layout, findings)
    if not entries:
        raise InputError(
            f"{path} has no labelled images{f' that match --only {layout.only}' if layout.only else ''}. Lay it out "
            "as <class>/<image>, as train/<class>/<image> beside test/<class>/<image>, or with a CSV file of labels."
        )
    check_spellings((entry.label for entry in entries), findings)
    return _grouped(entries, layout.group_by) if layout.group_by else _grouped_by_source(entries)


def _check_is_table(file: Path) -> None:
    suffix = file.suffix.lower()
    remedy = "Give the folder that holds the classes." if suffix in image_suffixes() else _NOT_A_TABLE.get(suffix)
    if remedy:
        raise InputError(f"{file} is a {suffix} file, and a data set is a folder, a CSV file or an .npz file. {remedy}")


def _list_folder(root: Path, layout: LayoutSettings, findings: Findings, known: Collection[str]) -> list[Entry]:
    contents = contents_of(root)
    images = selected(contents.images, layout.only)
    if len(images) < len(contents.images):
        findings.note(f"--only {layout.only} leaves out {len(contents.images) - len(images):,} image file(s).")
    if others := Counter(map(suffix_of, selected(contents.unreadable, layout.only))):
        counted = listed(f"{count:,} {suffix}" for suffix, count in others.items())
        findings.note(f"Left out for their format: {counted}. Save them as .png or .jpg to use them.")

    tables = _nearby_tables(contents)
    trusted = layout.class_level or any(class_name(name.partition("/")[0]) in known for name in images[:1])
    if tables and not trusted and (layout.columns or _folders_say_nothing(images)):
        chosen = label_tables(root, tables, layout, findings)
        if chosen:
            return table_entries(root, chosen, layout, findings)
    # First, since `images/` and `masks/` in every class would look like classes themselves.
    check_masks(root, images, layout.only, findings)
    entries = FolderReader(root, layout.class_level, known, findings).entries(images)
    return entries if trusted else _checked_against(tables, root, entries, layout, findings)


def _nearby_tables(contents: Contents) -> list[str]:
    """The outermost ones, such as `train.csv`, or `train/metadata.csv` and `test/metadata.csv`."""
    depth = min((name.count("/") for name in contents.tables), default=0)
    return [name for name in contents.tables if name.count("/") == depth <= 2]


def _folders_say_nothing(images: list[str]) -> bool:
    """Whether no folder's name could be a class's: they are such as `train_images`, or `ham_images_part_2`."""
    folders = {tuple(folder.split("/")) for folder in {posixpath.dirname(name) for name in images}} - {("",)}
    shared = set.intersection(*(set(folder) for folder in folders)) if folders else set()
    names = {name for folder in folders for name in folder} - shared
    meanings = {tuple(words_of(name)) or name for name in names if not (split_named(name) or is_container(name))}
    is_numbered_series = len(meanings) == 1 and any(is_container(word) for word in min(meanings))
    return len(meanings) < 2 and (is_numbered_series or not meanings or all(map(split_mentioned, names)))


def _checked_against(
    tables: list[str], root: Path, entries: list[Entry], layout: LayoutSettings, findings: Findings
) -> list[Entry]:
    """The folders may be cameras or days, with the labels in a table beside them."""
    try:
        chosen = label_tables(root, tables, layout, Findings())
        rows = table_entries(root, chosen, layout, Findings(tolerated=("classes", "groups", "masks")))
    except InputError as error:
        if any({"label", "labels"} & set(words_of(name)) for name in tables) and isinstance(error, NoLabelColumn):
            findings.doubt("classes", f"{error} Or pass --class-level 1 to learn the folders' names.")
        findings.note(f"The classes are the folders' names. Unused tables: {listed(tables)}.")
        return entries
    if rows and all(posixpath.basename(name) in _METADATA for name in chosen):
        return table_entries(root, chosen, layout, findings)
    folder_of = {entry.name: entry.label for entry in entries}
    labels_in = defaultdict(set)
    for row in rows:
        if row.name in folder_of:
            labels_in[folder_of[row.name]].add(row.label)
    classes = set(folder_of.values())
    if disputed := [name for name, labels in labels_in.items() if len(labels) > 1 or labels & (classes - {name})]:
        findings.doubt(
            "classes",
            f"{root / next(iter(chosen))} gives the images in {disputed[0]} other labels. Give that table as --dataset "
            "to learn its labels, or pass --class-level 1 to learn the folders' names.",
        )
    elif labels_in:
        findings.note(f"The classes are the folders' names. To use {listed(chosen)}, give it as --dataset.")
        if all(entry.split == "train" for entry in entries):  # so we draw the splits, and must know of any groups
            try:
                table_entries(root, chosen, layout, Findings(tolerated=("classes", "masks")))
            except InputError as error:
                findings.doubt("groups", str(error))
            group_of = {row.name: row.group for row in rows}
            return [entry._replace(group=group_of.get(entry.name, "")) for entry in entries]
    return entries


def _grouped(entries: list[Entry], pattern: str) -> list[Entry]:
    """The pattern is looked for in the file's name, and then in its path."""
    expression = re.compile(pattern)
    grouped = []
    for entry in entries:
        match = expression.search(posixpath.basename(entry.name)) or expression.search(entry.name)
        if not match:
            raise InputError(
                f"--group-by {pattern} finds nothing in {entry.name}. Mend it or, if such files have no group, "
                "end it with |$."
            )
        group = "/".join(filter(None, match.groups())) if expression.groups else match[0]
        grouped.append(entry._replace(group=group))
    return grouped


def _grouped_by_source(entries: list[Entry]) -> list[Entry]:
    """Roboflow exports each photo in several augmented versions, as `<photo>.rf.<hash>.jpg`."""
    if any(entry.group or entry.split == "test" or ".rf." not in entry.name for entry in entries):
        return entries
    sources = [entry.name.rpartition(".rf.")[0] for entry in entries]
    versions = Counter(sources)  # a very common name, such as `image_jpg`, is that of many photos
    return [
        entry._replace(group=source) if 1 < versions[source] <= _MOST_VERSIONS else entry
        for entry, source in zip(entries, sources, strict=True)
    ]
