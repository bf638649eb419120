"""Decoded images on disk: one SQLite file for each data set and image size.

A file is decoded again when its size or its timestamps change. Pixels are only ever added, so a run that streams from
the cache is not disturbed by another that updates it.
"""

import hashlib
import os
import sqlite3
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import platformdirs
from numpy.typing import NDArray

from faa.data.decoding import decode_files, files_at_once
from faa.errors import InputError
from faa.progress import Advance

_VERSION = 1  # raise it when decoding changes
_SCHEMA = """
CREATE TABLE IF NOT EXISTS pixels (id INTEGER PRIMARY KEY, hash BLOB, data BLOB);
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, id INTEGER, hash BLOB, width INT, height INT);
"""


def cache_file(dataset: Path, suffix: str) -> Path:
    """Where something is kept about a folder or a manifest. Nothing is ever written beside the user's images."""
    folder = Path(os.environ.get("FAA_CACHE") or platformdirs.user_cache_dir("faa")).expanduser().absolute()
    return folder / "datasets" / f"{hashlib.sha256(os.fsencode(dataset.resolve())).hexdigest()[:16]}-{suffix}"


@contextmanager
def _connect(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds copies of private photos
        with closing(sqlite3.connect(file, timeout=120)) as database:
            yield database
    except (sqlite3.Error, OSError) as error:
        raise InputError(
            f"Can't use the cache {file}: {error}. Delete it, or set FAA_CACHE to a folder with room."
        ) from error


@dataclass(frozen=True)
class Cached:
    """Stands in for a uint8 array (n, 3, side, side). Indexing picks rows, and only `np.asarray` reads them."""

    file: Path
    side: int
    ids: NDArray[np.int64]
    hashes: NDArray[np.object_]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self.ids), 3, self.side, self.side

    def __getitem__(self, rows: NDArray[np.int64] | slice) -> Self:
        return replace(self, ids=self.ids[rows], hashes=self.hashes[rows])

    def __add__(self, other: Self) -> Self:
        return replace(self, ids=np.r_[self.ids, other.ids], hashes=np.r_[self.hashes, other.hashes])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[np.uint8]:
        pixels = np.empty(self.shape, np.uint8)
        with _connect(self.file) as database:
            database.execute("BEGIN")  # one lock for all rows
            for image, key, expected in zip(pixels, self.ids.tolist(), self.hashes, strict=True):
                row = database.execute("SELECT data FROM pixels WHERE id = ? AND hash = ?", (key, expected)).fetchone()
                if row is None:
                    raise sqlite3.DataError("it was replaced during this run")
                image.reshape(-1)[:] = np.frombuffer(row[0], np.uint8)
        return pixels


class Decoded(NamedTuple):
    pixels: Cached  # a row for every file; that of a broken one must not be read
    sizes: NDArray[np.int64]  # (n, 2)
    broken: dict[int, str]


def read_through_cache(dataset: Path, paths: Sequence[str], side: int, advance: Advance) -> Decoded:
    file, count, step = cache_file(dataset, f"{side}px-v{_VERSION}.sqlite"), len(paths), files_at_once(side)
    found = Decoded(
        Cached(file, side, np.zeros(count, np.int64), np.empty(count, object)), np.zeros((count, 2), int), {}
    )
    with _connect(file) as database:
        database.executescript(_SCHEMA)
        for start in range(0, count, step):
            stamps = {row: _stamp(paths[row]) for row in range(start, min(start + step, count))}
            known = {row: _look_up(database, paths[row], stamp) for row, stamp in stamps.items()}
            new = [row for row, entry in known.items() if entry is None]
            pictures = decode_files([paths[row] for row in new], side)
            with database:
                for row, picture in zip(new, pictures, strict=True):
                    if isinstance(picture, str):
                        found.broken[row] = picture
                    else:
                        known[row] = _store(database, paths[row], stamps[row], picture.pixels.tobytes(), picture.size)
            for row, entry in known.items():
                if entry:
                    found.pixels.ids[row], found.pixels.hashes[row], found.sizes[row] = entry[0], entry[1], entry[2:]
            advance(len(stamps))
    return found


def _stamp(path: str) -> str:
    """The change time also catches an edit that put the modification time back."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return ""  # decoding says what is wrong
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if stat.S_ISREG(status.st_mode) else ""


def _look_up(database: sqlite3.Connection, path: str, stamp: str) -> tuple[Any, ...] | None:
    query = "SELECT id, hash, width, height FROM files WHERE path = ? AND stamp = ?"
    return database.execute(query, (os.fsencode(path), stamp)).fetchone()


def _store(database: sqlite3.Connection, path: str, stamp: str, data: bytes, size: tuple[int, int]) -> tuple[Any, ...]:
    digest = hashlib.sha256(data).digest()
    # A file that was only touched keeps its pixels.
    same = database.execute("SELECT id FROM files WHERE path = ? AND hash = ?", (os.fsencode(path), digest)).fetchone()
    key = same[0] if same else database.execute("INSERT INTO pixels VALUES (NULL, ?, ?)", (digest, data)).lastrowid
    database.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", (os.fsencode(path), stamp, key, digest, *size))
    return key, digest, *size
