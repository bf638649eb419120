"""From a folder or a table to its records. A new layout is a module with one function, named in `_LAYOUTS`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from faa.data.findings import listed
from faa.data.image_files import has_image_suffix
from faa.data.readers.class_folders import read_class_folders
from faa.data.readers.file_names import group_in, read_file_names
from faa.data.readers.records import Listing, Record, Request
from faa.data.readers.table import read_tables
from faa.data.readers.table_folder import read_table_folder
from faa.data.readers.walking import Contents, contents_of, describe_other_files, selected
from faa.errors import InputError

# Each gives None for a folder that isn't its kind.
_LAYOUTS: tuple[Callable[[Contents, Request], list[Record] | None], ...] = (
    read_table_folder,
    read_file_names,
    read_class_folders,
)
_NOT_A_TABLE = {
    **dict.fromkeys((".7z", ".bz2", ".gz", ".rar", ".tar", ".tgz", ".xz", ".zip"), "Unpack it, and give the folder."),
    **dict.fromkeys((".numbers", ".ods", ".xls", ".xlsx"), "Save it as CSV UTF-8."),
    **dict.fromkeys(
        (".arrow", ".h5", ".hdf5", ".json", ".npy", ".parquet", ".pkl"), "Load it in Python, and pass that."
    ),
}


def read_path(path: Path, request: Request) -> Listing:
    layout = request.layout
    records = _read_folder(path, request) if path.is_dir() else _read_file(path, request)
    if not records:
        raise InputError(
            f"{path} has no labelled images{f' that match --only {layout.only}' if layout.only else ''}. Lay it out "
            "as <class>/<image>, or add a CSV file of labels. If the class is in a file's name, as in cat_12.jpg, pass "
            r"--label-from '(.+)_\d+'."
        )
    if layout.group_by:
        records = [record._replace(group=group_in(record.name, layout.group_by)) for record in records]
    return Listing(records, path)


def _read_file(file: Path, request: Request) -> list[Record]:
    suffix = file.suffix.lower()
    remedy = "Give the folder that holds the classes." if has_image_suffix(file.name) else _NOT_A_TABLE.get(suffix)
    if remedy:
        raise InputError(f"{file} is a {suffix} file, and a data set is a folder, a CSV file or an .npz file. {remedy}")
    return read_tables(file.parent, {file.name: "train"}, request)


def _read_folder(folder: Path, request: Request) -> list[Record]:
    """Read a folder by the first layout that fits, and count every file that gets no record."""
    only = request.layout.only
    findings = request.findings
    everything = contents_of(folder)
    contents = replace(everything, images=selected(everything.images, only))
    if left_out := len(everything.images) - len(contents.images):
        findings.note(f"--only {only} leaves out {left_out:,} image file(s).")
    if others := selected(contents.others, only):
        if not contents.images:
            raise InputError(f"{folder} has no image that faa reads. {describe_other_files(others)}")
        findings.note(describe_other_files(others))
    records = next(found for read in _LAYOUTS if (found := read(contents, request)) is not None)
    if unlabelled := sorted(set(contents.images).difference(record.name for record in records)):
        places = dict.fromkeys(name.rpartition("/")[0] or name for name in unlabelled)
        findings.note(
            f"Left out: {len(unlabelled):,} image(s), in {listed(places, 4)}. They have no label, or lie outside the "
            "folders train, val and test."
        )
    return records
