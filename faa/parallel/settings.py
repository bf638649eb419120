"""What every command that works side by side can be told."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator

from faa.settings import NOT_IDENTITY, PYTHON_ONLY, Few, Settings


def _check_address(address: str) -> str:
    """Accept host:port or auto. Ray would take `local` as an order to start, without our guards."""
    if not re.fullmatch(r"auto|[\w.-]+:\d{1,5}", address):
        raise ValueError("on a node of the cluster, give its head's host:port, or auto")
    return address


class WorkerSettings(Settings):
    panel = "Run"

    workers: Annotated[Few | None, NOT_IDENTITY] = None
    """Parallel workers; 1 needs no Ray. By default one for each core, and one on a GPU."""
    threads: Few = 1
    """CPU threads of each worker, which can change rounding."""
    ray_address: Annotated[Annotated[str, AfterValidator(_check_address)] | None, NOT_IDENTITY] = None
    """A running Ray cluster to work on: host:port, or auto."""
    callbacks: Annotated[Sequence[Any], PYTHON_ONLY, NOT_IDENTITY] = ()
    """Ray Tune callbacks, such as its TensorBoard or MLflow logger. Call `faa.confine_ray()` before importing them."""
