"""Compiling with Numba."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _ForgivingCache(FunctionCache):
    """A kernel cache that survives a damaged file or a full disk, and loads without importing the compiler."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return (*super()._index_key(sig, codegen), _digest_of_sources())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


@cache
def _digest_of_sources() -> str:
    """Hash all kernel files. Numba checks only a kernel's own, but inlines from the others."""
    return hashlib.sha256(
        b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    ).hexdigest()


def jit(function: Callable[..., Any]) -> Any:
    """Compile at first use. With no fast-math, every CPU rounds alike."""
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # there is no folder that Numba may write to
        compiled._cache = _ForgivingCache(function)  # as `cache=True` does
    return compiled
