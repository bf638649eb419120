"""Pretrained networks' features on disk, by the hash of an image's decoded pixels."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import NDArray

from faa.data.decode.cache import connect, features_file
from faa.data.images import Images, Indices
from faa.errors import InputError

Vectors = NDArray[np.float32]  # (n, features)

_SCHEMA = "CREATE TABLE IF NOT EXISTS features (network TEXT, hash BLOB, data BLOB, PRIMARY KEY (network, hash))"


def cached_features(network: str, images: Images, compute: Callable[[Indices], Vectors]) -> Vectors:
    """`compute` gets the rows that aren't stored for this `network`. A cache that can't be used only costs time."""
    hashes = images.hashes()
    known: dict[bytes, bytes] = {}
    with suppress(InputError), _opened() as database:
        for key in hashes:
            known.update(
                database.execute("SELECT hash, data FROM features WHERE network = ? AND hash = ?", (network, key))
            )
    if missing := [row for row, key in enumerate(hashes) if key not in known]:
        new = {hashes[row]: vector.tobytes() for row, vector in zip(missing, compute(np.array(missing)), strict=True)}
        with suppress(InputError), _opened() as database:
            database.executemany("REPLACE INTO features VALUES (?, ?, ?)", [(network, *entry) for entry in new.items()])
        known |= new
    return np.stack([np.frombuffer(known[key], np.float32) for key in hashes])


@contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    with connect(features_file()) as database, database:
        database.execute(_SCHEMA)
        yield database
