"""The run folder: where a search, a training or a comparison keeps its settings and results."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import filelock

from faa import __version__
from faa.errors import InputError
from faa.storage import PARTIAL, check_writable, write_json

Kind = Literal["search", "train", "compare"]
VERSION = 2


def check_run_folder(path: str | os.PathLike[str] | None) -> None:
    """Fail before any work if a run could not be stored."""
    check_writable(Path(path or "runs"))


def digest(settings: Any) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when its process ends, in whatever way."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"Another process is working in {folder}. Wait for it, or choose another --run.") from None
    with held:
        yield


def _check_same(folder: Path, stored: dict[str, Any], settings: dict[str, Any]) -> None:
    if changed := sorted(key for key in settings | stored if settings.get(key) != stored.get(key)):
        own = " (work with a network of your own is never reused)" * ("'custom-" in str(settings.get("architecture")))
        raise InputError(f"{folder} holds a run that differs in: {', '.join(changed)}{own}. Choose another --run.")


@dataclass(frozen=True)
class Run:
    path: Path
    settings: dict[str, Any]  # all that decides the result
    version: int = VERSION

    @classmethod
    @contextmanager
    def start(
        cls, kind: Kind, name: str, settings: dict[str, Any], path: str | os.PathLike[str] | None
    ) -> Iterator[Self]:
        """Hold a new run folder, or the one that these same settings made before. Any other is left alone."""
        settings = json.loads(json.dumps(settings | {"faa": __version__}))
        folder = Path(path) if path else Path("runs", f"{kind}-{name}-{digest(settings)}")
        check_writable(folder)
        if (folder / "run.json").exists():
            cls.open(kind, folder)  # it may be another program's
        elif any(not entry.name.startswith(".") for entry in folder.glob("*")):
            raise InputError(f"{folder} holds other files. Give --run a new or empty folder.")
        with _locked(folder):
            if any(entry.name != "run.json" and not entry.name.startswith(".") for entry in folder.iterdir()):
                _check_same(folder, cls.open(kind, folder).settings, settings)
            else:  # no work is stored here, so none can be lost
                write_json(folder / "run.json", {"format": f"faa-{kind}", "version": VERSION, "settings": settings})
            for leftover in folder.rglob(f".*{PARTIAL}"):  # of a process that was killed as it wrote
                leftover.unlink()
            yield cls(folder, settings)

    @classmethod
    def open(cls, kind: Kind, path: str | os.PathLike[str]) -> Self:
        file = Path(path, "run.json")
        try:
            record = json.loads(file.read_bytes())
            found, version, settings = record["format"], int(record["version"]), dict(record["settings"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a folder that `faa {kind}` wrote: can't read {file}.") from error
        if found != f"faa-{kind}":
            raise InputError(f"{path} holds a {found} run, but this needs a folder of `faa {kind}`.")
        if version > VERSION:
            raise InputError(f"{path} was written by a newer faa. Upgrade faa to open it.")
        return cls(Path(path), settings, version)
