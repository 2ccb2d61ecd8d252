"""The process count of a distributed run, and the CPU cores available to this process."""

import math
import os
from pathlib import Path

CGROUP_CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")


def get_world_size() -> int:
    """Return the number of processes that `accelerate launch` started, on all machines."""
    return int(os.environ.get("WORLD_SIZE", 1))


def count_usable_cores() -> int:
    """Return the core count, limited by the affinity mask and a container's CPU quota."""
    cores = os.process_cpu_count() or 1
    if CGROUP_CPU_LIMIT.exists():
        quota, period = CGROUP_CPU_LIMIT.read_text().split()
        if quota != "max":
            cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores
