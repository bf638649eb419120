"""The cores and the memory that this process may use. In a container or a SLURM job, the host has more."""

import os
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_OWN_CGROUP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    import joblib  # which reads the affinity and a container's quota

    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or ""
    return min(joblib.cpu_count(), int(granted)) if granted.isdecimal() else joblib.cpu_count()


def usable_memory() -> int:
    """Return the memory limit in bytes."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for name, count in (("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", usable_cores())):
        limits += [2**20 * count * int(megabytes)] if (megabytes := os.environ.get(name, "")).isdecimal() else []
    for file in _limit_files():
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(file.read_text()))
    return min(limit for limit in limits if limit)  # SLURM writes 0 for the whole node


def _limit_files() -> list[Path]:
    """Return the limit files of cgroups 1 and 2. A limit may be set on any ancestor of this process's group."""
    own = Path()
    with suppress(OSError):
        own = Path(_OWN_CGROUP.read_text().partition("0::/")[2].strip())
    return [
        _CGROUP / "memory/memory.limit_in_bytes",
        *(_CGROUP / group / "memory.max" for group in (own, *own.parents)),
    ]
