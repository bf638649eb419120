"""Decoded images on disk: one SQLite file for each data set and decoding.

A file is decoded again when its size or its timestamps change. Its old pixels stay, so that a run which streams from
the cache is not disturbed by another that updates it. They all go once the file has been deleted.
"""

import hashlib
import os
import sqlite3
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import platformdirs
from numpy.typing import NDArray

from faa.data.decode.decoding import Decoding, files_at_once
from faa.data.decode.perceptual_hashes import PHASH, phashes_of
from faa.data.image_files import Broken, read_in_parallel
from faa.data.images import Images
from faa.errors import InputError
from faa.progress import Advance

_VERSION = 4  # raise it when decoding changes
_SCHEMA = """
CREATE TABLE IF NOT EXISTS pixels (id INTEGER PRIMARY KEY, path BLOB, hash BLOB, data BLOB);
CREATE INDEX IF NOT EXISTS pixels_by_path ON pixels (path);
CREATE TABLE IF NOT EXISTS files (
    path BLOB PRIMARY KEY, stamp TEXT, id INTEGER, hash BLOB, signature BLOB, format TEXT
);
"""


def _folder() -> Path:
    return Path(os.environ.get("FAA_CACHE") or platformdirs.user_cache_dir("faa")).expanduser().absolute() / "datasets"


def cache_file(dataset: Path, suffix: str) -> Path:
    """Return the path of a cache file for a folder or a table. Nothing is written beside the user's images."""
    return _folder() / f"{hashlib.sha256(os.fsencode(dataset.resolve())).hexdigest()[:16]}-{suffix}"


def features_file() -> Path:
    return _folder() / "features-v1.sqlite"


def clear_cache() -> int:
    """Delete all decoded images and their features, and return their bytes. The records of test splits stay."""
    files = [*_folder().glob(f"{'?' * 16}-*.sqlite*"), *_folder().glob(f"{features_file().name}*")]
    size = sum(file.stat().st_size for file in files)
    for file in files:
        file.unlink()
    return size


@contextmanager
def connect(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds copies of private photos
        with closing(sqlite3.connect(file, timeout=120)) as database:
            database.execute("PRAGMA secure_delete = ON")  # or moved and deleted rows would stay in the file
            yield database
    except (sqlite3.Error, OSError) as error:
        raise InputError(
            f"Can't use the cache {file}: {error}. Delete it, or set FAA_CACHE to a folder with room."
        ) from error


@dataclass(frozen=True)
class Cached:
    """Lazy pixels, in the cache."""

    file: Path
    image_shape: tuple[int, int, int]
    ids: NDArray[np.int64]
    hashes: NDArray[np.object_]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self.ids), *self.image_shape

    def __getitem__(self, rows: NDArray[np.int64] | slice) -> Self:
        return replace(self, ids=self.ids[rows], hashes=self.hashes[rows])

    def followed_by(self, other: Any) -> Self | NDArray[np.uint8]:
        if not (isinstance(other, Cached) and other.file == self.file):
            return np.concatenate([self, other])
        return replace(self, ids=np.r_[self.ids, other.ids], hashes=np.r_[self.hashes, other.hashes])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[np.uint8]:
        pixels = np.empty(self.shape, np.uint8)
        with connect(self.file) as database:
            database.execute("BEGIN")  # one lock for all rows
            for image, key, expected in zip(pixels, self.ids.tolist(), self.hashes, strict=True):
                row = database.execute("SELECT data FROM pixels WHERE id = ? AND hash = ?", (key, expected)).fetchone()
                if row is None:
                    raise sqlite3.DataError("it was replaced during this run")
                image.reshape(-1)[:] = np.frombuffer(row[0], np.uint8)
        return pixels

    def paths(self) -> list[str]:
        with connect(self.file) as database:
            rows = (database.execute("SELECT path FROM pixels WHERE id = ?", (key,)) for key in self.ids.tolist())
            return [os.fsdecode(path) for row in rows for (path,) in row]


class _Stored(NamedTuple):
    id: int
    hash: bytes
    signature: bytes
    format: str


def read_through_cache(
    dataset: Path, paths: Sequence[str], decoding: Decoding, advance: Advance
) -> tuple[Images, dict[int, str]]:
    """Return an unlabelled image for every file, and what is wrong with those rows that must not be read."""
    variant = hashlib.sha256(repr(decoding).encode()).hexdigest()[:8]
    file = cache_file(dataset, f"{decoding.side}px-{variant}-v{_VERSION}.sqlite")
    count = len(paths)
    step = files_at_once(decoding.side)
    pixels = Cached(
        file, (decoding.channels, decoding.side, decoding.side), np.zeros(count, np.int64), np.empty(count, object)
    )
    phashes = np.zeros(count, PHASH)
    formats = np.full(count, "", object)
    broken = {}
    with connect(file) as database:
        database.executescript(_SCHEMA)
        for start in range(0, count, step):
            chunk = paths[start : start + step]
            for row, entry in enumerate(_fetch(database, chunk, decoding), start):
                if isinstance(entry, Broken):
                    broken[row] = entry.reason
                else:
                    pixels.ids[row] = entry.id
                    pixels.hashes[row] = entry.hash
                    phashes[row] = np.frombuffer(entry.signature, PHASH)[0]
                    formats[row] = sys.intern(entry.format)
            advance(len(chunk))
    _forget_deleted(dataset, [path for row, path in enumerate(paths) if row not in broken])
    return Images(pixels, np.zeros(count, np.int64), phashes=phashes, formats=formats), broken


def _forget_deleted(dataset: Path, listed: Sequence[str]) -> None:
    """Drop the pixels of deleted files, at every size. Files that merely weren't listed this time stay."""
    pattern = cache_file(dataset, "*-v?.sqlite")
    for file in pattern.parent.glob(pattern.name):
        version = int(file.stem.rpartition("-v")[2])
        if version < _VERSION:
            file.unlink(missing_ok=True)
        elif version == _VERSION:
            with connect(file) as database, database:
                database.executescript(_SCHEMA)
                known = {path for (path,) in database.execute("SELECT path FROM files")}
                gone = [(path,) for path in known.difference(map(os.fsencode, listed)) if not os.path.isfile(path)]
                database.executemany("DELETE FROM pixels WHERE path = ?", gone)
                database.executemany("DELETE FROM files WHERE path = ?", gone)
                if gone:
                    features_file().unlink(missing_ok=True)


def _fetch(database: sqlite3.Connection, paths: Sequence[str], decoding: Decoding) -> list[_Stored | Broken]:
    """Each file's entry, after decoding those that have none."""
    stamps = {path: _stamp(path) for path in paths}
    entries: dict[str, _Stored | Broken] = {
        path: entry for path, stamp in stamps.items() if (entry := _look_up(database, path, stamp))
    }
    new = [path for path in stamps if path not in entries]
    decoded = {}
    for path, result in zip(new, read_in_parallel(decoding.read_with_thumbnail, new), strict=True):
        if isinstance(result, Broken):
            entries[path] = result
        else:
            decoded[path] = result
    phashes = phashes_of([thumbnail for _, thumbnail, _ in decoded.values()])
    with database:
        for (path, (pixels, _, format)), signature in zip(decoded.items(), phashes, strict=True):
            entries[path] = _store(database, path, stamps[path], pixels.tobytes(), signature.tobytes(), format)
    return [entries[path] for path in paths]


def _stamp(path: str) -> str:
    """Return a file's size and times. The change time catches an edit that put the modification time back."""
    try:
        status = os.stat(path)  # noqa: PTH116, since pathlib takes several times as long
    except OSError, ValueError:
        return ""  # decoding says what is wrong
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if stat.S_ISREG(status.st_mode) else ""


def _look_up(database: sqlite3.Connection, path: str, stamp: str) -> _Stored | None:
    query = "SELECT id, hash, signature, format FROM files WHERE path = ? AND stamp = ?"
    row = database.execute(query, (os.fsencode(path), stamp)).fetchone()
    return row and _Stored(*row)


def _store(database: sqlite3.Connection, path: str, stamp: str, data: bytes, signature: bytes, format: str) -> _Stored:
    digest = hashlib.sha256(data).digest()
    # A file that was only touched keeps its pixels.
    same = database.execute("SELECT id FROM files WHERE path = ? AND hash = ?", (os.fsencode(path), digest)).fetchone()
    insert = "INSERT INTO pixels VALUES (NULL, ?, ?, ?)"
    key = same[0] if same else database.execute(insert, (os.fsencode(path), digest, data)).lastrowid
    entry = _Stored(key, digest, signature, format)  # type: ignore[arg-type]
    database.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", (os.fsencode(path), stamp, *entry))
    return entry
