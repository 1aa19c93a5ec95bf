"""A small systems dialect of Python, compiled by Numba. docs/kernels.md describes it.

Importing this package does not import Numba: compilation happens in worker processes, and later
runs only load the cached machine code.
"""
