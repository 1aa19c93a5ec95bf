"""The trained tables and networks that ship with the codec. Each numbered folder is a set of tables."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file


def weights_path(name: str) -> Path:
    return Path(__file__).parent / f"{name}.safetensors"


@cache
def load_weights(name: str) -> dict[str, np.ndarray]:
    return load_file(weights_path(name))
