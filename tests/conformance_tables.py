"""The tables of version 1 that are worked out at import, and so could vary with NumPy or the CPU."""

import hashlib
from importlib import import_module

import numpy as np

from segcodec.kernels.transform import Basis, basis_matrix

# By module. A table may move or be renamed, but its hash never changes.
TABLES = {
    "codec.format.scan": "IN_GROUP _GROUPS AFTER_EMPTY_GROUP",
    "codec.lossless.errors": "_RATES",
    "codec.networks.inputs": "QUANTA",
    "codec.format.adjustments": "PARTITIONS",
    "codec.recon.filters.cells": "_STEPS",
    "codec.recon.filters.deblock": "_FLATNESS _STRENGTHS",
    "codec.recon.inter.overlap": "_FADES",
    "codec.recon.inter.wedges": "WEDGE_LINES",
    "codec.recon.residual": "HALF_STEPS",
    "codec.syntax.model": "SQUASH STRETCH",
    "kernels.attention": "_RECIPROCALS _DECAY",
    "kernels.cdef": "LINE_OF",
    "kernels.channels": "_GATES",
    "kernels.deblock": "_SHARES",
    "kernels.interpolate": "LONG_TAPS SHORT_TAPS",
    "kernels.intra": "_INVERSE_SLOPES SMOOTH_TAPS",
}


def table_hashes():
    """The start of the SHA-256 of each one's values, whatever its type and shape."""
    tables = {
        f"{module}.{name}": getattr(import_module(f"segcodec.{module}"), name)
        for module, names in TABLES.items()
        for name in names.split()
    }
    sizes = [(basis, 4 << size) for basis in Basis for size in range(4 + (basis == Basis.DCT2))]
    tables["transforms"] = np.concatenate([basis_matrix(*each).ravel() for each in sizes])
    return {
        name: hashlib.sha256(np.asarray(values).astype("<i8").tobytes()).hexdigest()[:16]
        for name, values in tables.items()
    }
