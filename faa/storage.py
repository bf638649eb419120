"""Writing files so that a crash or a second run loses nothing."""

import json
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from faa.errors import InputError, RunError
from faa.progress import Progress

PARTIAL = ".partial"
REDO = "Delete it, and the same command will do that part again."
RETRAIN = "Copy the run folder again, or train again."


def check_writable(folder: Path) -> None:
    """Fail now, rather than when the work is done, if `folder` could not be created and written to."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Can't write to {folder}: {error.strerror}. Choose another folder.") from error


def check_output(file: Path) -> None:
    """Fail now if `file` could not be written."""
    check_writable(file.parent)
    try:
        if stat.S_ISDIR(file.stat().st_mode):
            raise InputError(f"{file} is a folder. Give the name of a file.")
    except FileNotFoundError:
        pass
    except OSError as error:
        raise InputError(f"Can't write {file}: {error.strerror}. Choose another name.") from error


def check_not_input(file: Path, is_input: bool) -> None:
    if is_input:
        raise InputError(f"--out {file} is one of the files that this command reads. Choose another name.")


def is_among(file: Path, others: Iterable[str | os.PathLike[str]]) -> bool:
    return file.exists() and any(Path(other).exists() and file.samefile(other) for other in others)


def read_limited(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size <= limit and len(content := file.read(limit + 1)) <= limit:
                return content
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    raise InputError(f"{path} is over the limit of {limit // 2**20} MB. Check that it is the right file.")


@contextmanager
def reading_stored(path: Path, remedy: str) -> Iterator[None]:
    """Report any error in the block, which reads a file of ours, as damage to that file."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing. {remedy}") from error
    except Exception as error:  # JSON, pydantic, pandas and safetensors each have errors of their own
        raise InputError(f"{path} is damaged ({_first_problem(error)}). {remedy}") from error


def _first_problem(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return " ".join(str(error).split())[:100]
    first = error.errors()[0]
    return f"at {'.'.join(map(str, first['loc'])) or 'the top'}: {first['msg']}"


def read_stored[T](path: Path, kind: type[T], remedy: str) -> T:
    """Read JSON that we wrote, as a value of `kind`."""
    with reading_stored(path, remedy):
        return TypeAdapter(kind).validate_python(json.loads(path.read_bytes()))


def _encoded(content: str | bytes) -> bytes:
    """Encode as UTF-8. A file name that isn't valid Unicode comes out as escapes, which JSON reads back."""
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise RunError(
            f"Can't write {path}: {error.strerror}. Make room or fix that, and run the same command to continue."
        ) from error


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write so that readers see the old content or the new, never a part, even after a power cut."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    with _writing(path):
        try:
            with partial.open("wb") as file:
                file.write(_encoded(content))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def append(path: Path, content: bytes) -> None:
    with _writing(path), path.open("ab") as file:
        file.write(content)


def write_keeping(path: Path, content: str | bytes) -> Path | None:
    """Write to a path that the user named. Any other content there is kept as `<name>.<number>`, which is returned."""
    kept = None
    if path.exists() and (old := path.read_bytes()) != _encoded(content):
        kept = next(free for n in count(1) if not (free := path.with_stem(f"{path.stem}.{n}")).exists())
        write_atomically(kept, old)
    write_atomically(path, content)
    return kept


def write_output(path: Path, content: str | bytes, progress: Progress) -> None:
    """`write_keeping`, and say where the old content went."""
    if kept := write_keeping(path, content):
        progress.say(f"What was in {path} is now in {kept}.")


def json_of(content: Any) -> bytes:
    return _encoded(json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, json_of(content))
