"""Writing files so that a crash or a second run loses nothing."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from faa.errors import InputError


def check_writable(folder: Path) -> None:
    """Fail now, rather than when the work is done, if `folder` could not be created and written to."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Can't write to {folder}: {error.strerror}. Choose another folder.") from error


def check_output(file: Path) -> None:
    """Fail now if `file` could not be written."""
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the name of a file.")
    check_writable(file.parent)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Readers of `path` see the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
