"""The trained tables that ship with the codec."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

TABLES_ID = 1  # streams name the set of files in this folder by it


def weights_path(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.safetensors")


@cache
def load_weights(name: str) -> dict[str, np.ndarray]:
    return load_file(weights_path(name))
