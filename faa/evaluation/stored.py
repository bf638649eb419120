"""A run's evaluations, kept in its folder so that the same images aren't scored twice."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from pydantic import TypeAdapter, ValidationError

from faa import __version__
from faa.errors import InputError, RunError
from faa.evaluation.sweep import Evaluation
from faa.runs.models import files_of_model
from faa.runs.record import TrainRecord
from faa.runs.test_images import TestImages
from faa.storage import write_atomically

_EVALUATION = TypeAdapter(Evaluation)


def stored_or_scored(
    run: TrainRecord, test: TestImages, betas: Sequence[float], score: Callable[[], Evaluation]
) -> Evaluation:
    """A file is named for all that decides it. One that can't be read or written only costs time."""
    key = hashlib.sha256(f"{__version__} {test.images.fingerprint()} {test.left_out} {sorted(betas)}".encode())
    key.update(test.suspects.tobytes() + np.asarray(test.images.clusters if run.normal else 0).tobytes())
    for source in files_of_model(run.folder):
        key.update(source.read_bytes() if source.exists() else b"")
    file = run.folder / "scores" / f"{key.hexdigest()[:16]}.json"
    with suppress(OSError, ValidationError):
        return _EVALUATION.validate_json(file.read_bytes())
    evaluation = score()
    with suppress(InputError, RunError):
        write_atomically(file, _EVALUATION.dump_json(evaluation))
    return evaluation
