"""SEDA's convolutions on a torch device, with the same results as the kernel's."""

import numpy as np
import torch
from torch.nn import functional

from segcodec.codec.errors import SegcodecError
from segcodec.kernels.convolution import Convolution
from segcodec.kernels.maps import Grid, channels_of, words_of


def check_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise SegcodecError("torch finds no CUDA device; use --device cpu, which gives the same result")


class TorchConvolutions:
    """Plain products of whole numbers. Factors fit 8 bits and sums 24, so no float32 or TF32 step rounds."""

    def __init__(self, device: str) -> None:
        check_device(device)
        self.device = device

    def _bytes(self, words: np.ndarray, grid: Grid) -> torch.Tensor:
        return torch.from_numpy(channels_of(words, grid)).to(self.device).permute(2, 0, 1)

    def __call__(self, target: np.ndarray, source: np.ndarray, grid: Grid, layer: Convolution) -> None:
        weights = layer.weights.view(np.int8).transpose(0, 4, 3, 5, 1, 2).reshape(4 * layer.outputs, -1)
        matrix, bias, shifts = (
            torch.tensor(each, device=self.device) for each in (weights, layer.bias, layer.shifts)
        )
        inputs = self._bytes(source[: layer.inputs], grid).float()
        padded = functional.pad(inputs, [layer.radius] * 4, value=layer.padding & 255)
        sums = matrix.float() @ functional.unfold(padded, 2 * layer.radius + 1)
        values = (sums.int() + bias[:, None] >> shifts[:, None]).view(-1, grid.height, grid.width)
        if layer.adds:
            values += self._bytes(target[: layer.outputs], grid)
        groups = values.clamp(0, 255).byte().unflatten(0, (-1, 4)).permute(0, 2, 3, 1).contiguous()
        words_of(target[: layer.outputs], grid)[:] = groups.cpu().numpy().view(np.int32)[..., 0]
