"""A small systems dialect of Python, compiled by Numba. docs/kernels.md describes it.

Importing this package does not import Numba: compilation happens in worker processes, and later
runs only load the cached machine code.
"""

import os


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
