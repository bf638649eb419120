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
VERSION = 4
_INPUTS = {"train": ("policy.json", "signatures.safetensors", "split.json")}  # written before any work


def check_run_folder(path: str | os.PathLike[str] | None) -> None:
    """Fail before any work if a run could not be stored."""
    check_writable(Path(path or "runs"))


def digest(settings: Any) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock the folder. The system frees the lock when its process ends, in whatever way."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"Another process is working in {folder}. Wait for it, or choose another --run.") from None
    with held:
        yield


def _identity(settings: dict[str, Any]) -> dict[str, Any]:
    """Drop the paths and names, which change when a folder is moved or renamed."""
    return {
        key: {field: item for field, item in value.items() if field != "name"} if isinstance(value, dict) else value
        for key, value in settings.items()
        if key != "source"
    }


def _as_stored(settings: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(settings | {"faa": __version__}))


def folder_for(kind: Kind, name: str, settings: dict[str, Any], path: str | os.PathLike[str] | None) -> Path:
    """`path` if it is given, else the folder that these settings have under any name, else a new one."""
    ending = digest(_identity(_as_stored(settings)))
    return Path(path or min(Path("runs").glob(f"{kind}-*-{ending}"), default=Path("runs", f"{kind}-{name}-{ending}")))


def _check_same(folder: Path, stored: dict[str, Any], settings: dict[str, Any]) -> None:
    if stored.get("faa", __version__) != __version__:
        raise InputError(
            f"{folder} holds a run of faa {stored['faa']}, which this one doesn't continue. Choose another --run."
        )
    stored = _identity(stored)
    settings = _identity(settings)
    if changed := sorted(key for key in settings | stored if settings.get(key) != stored.get(key)):
        is_custom = "'custom-" in str(settings.get("architecture"))
        own = " (work with a network of your own is never reused)" if is_custom else ""
        raise InputError(f"{folder} holds a run that differs in: {', '.join(changed)}{own}. Choose another --run.")


@dataclass(frozen=True)
class Run:
    path: Path
    settings: dict[str, Any]  # all that decides the result, and where the images are
    version: int = VERSION

    @classmethod
    @contextmanager
    def start(
        cls, kind: Kind, name: str, settings: dict[str, Any], path: str | os.PathLike[str] | None
    ) -> Iterator[Self]:
        """Hold a new run folder, or the one that these same settings made before. Any other is left alone."""
        folder = folder_for(kind, name, settings, path)
        settings = _as_stored(settings)
        check_writable(folder)
        if (folder / "run.json").exists():
            cls.open(kind, folder)  # it may be another program's
        elif any(not entry.name.startswith(".") for entry in folder.glob("*")):
            raise InputError(f"{folder} holds other files. Give --run a new or empty folder.")
        with _locked(folder):
            inputs = _INPUTS.get(kind, ())
            if any(entry.name not in ("run.json", *inputs) and entry.name[0] != "." for entry in folder.iterdir()):
                _check_same(folder, cls.open(kind, folder).settings, settings)
            else:  # no work is stored here, so none can be lost
                for stale in inputs:
                    (folder / stale).unlink(missing_ok=True)
            write_json(folder / "run.json", {"format": f"faa-{kind}", "version": VERSION, "settings": settings})
            for leftover in folder.rglob(f".*{PARTIAL}"):  # of a process that was killed as it wrote
                leftover.unlink()
            yield cls(folder, settings)

    @classmethod
    def open(cls, kind: Kind, path: str | os.PathLike[str]) -> Self:
        path = Path(path)
        file = path / "run.json"
        try:
            record = json.loads(file.read_bytes())
            found = record["format"]
            version = int(record["version"])
            settings = dict(record["settings"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a folder that `faa {kind}` wrote: can't read {file}.") from error
        if found != f"faa-{kind}":
            raise InputError(f"{path} holds a {found} run, but this needs a folder of `faa {kind}`.")
        if version > VERSION:
            raise InputError(f"{path} was written by a newer faa. Upgrade faa to open it.")
        return cls(Path(path), settings, version)
