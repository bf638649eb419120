"""A run's logits of test images, kept in its folder so that the same images pass through the model once."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from faa import __version__
from faa.errors import InputError, RunError
from faa.evaluation.logits import Logits
from faa.runs.models import files_of_model
from faa.storage import REDO, write_atomically


def stored_or_computed(run: Path, inputs: object, compute: Callable[[], Logits]) -> Logits:
    """Cache logits by the model and all other `inputs`. A file that can't be read or written only costs time."""
    key = hashlib.sha256(f"{__version__} {inputs}".encode())
    for source in files_of_model(run):
        key.update(source.read_bytes() if source.exists() else b"")
    file = run / "scores" / f"{key.hexdigest()[:16]}.safetensors"
    with suppress(InputError):
        return Logits.read(file, REDO)
    logits = compute()
    with suppress(InputError, RunError):
        write_atomically(file, logits.to_bytes())
    return logits
