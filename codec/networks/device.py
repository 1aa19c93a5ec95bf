"""A network's convolutions on a torch device, with the same results as the kernel's."""

import torch
from torch.nn import functional

from segcodec.codec.errors import SegcodecError
from segcodec.codec.networks.interpreter import Program, Step, run_step
from segcodec.codec.networks.model import Model
from segcodec.codec.networks.operations import Shape
from segcodec.kernels.maps import ZERO, Map, channels_of, set_channels


def check_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise SegcodecError("torch finds no CUDA device; use --device cpu, which gives the same result")


class DeviceRunner:
    """Plain products of whole numbers, in doubles, so that no step rounds."""

    def __init__(self, model: Model, device: str) -> None:
        check_device(device)
        self.graph, self.device = model.graph, device
        self.layers = {
            name: [torch.tensor(each, device=device).reshape(len(each), -1) for each in layer]
            for name, layer in model.layers.items()
        }

    def run(self, program: Program) -> None:
        for index, operation in enumerate(self.graph.operations):
            step = program.steps[index]
            if operation.name in self.layers:
                self._convolve(step, self.graph.shapes[operation.name], *self.layers[operation.name])
            else:
                run_step(program, index, 0, step.target.height)

    def _values(self, map: Map, signed: bool) -> torch.Tensor:
        return torch.from_numpy(channels_of(map)).to(self.device).permute(2, 0, 1) - ZERO * signed

    def _convolve(
        self, step: Step, shape: Shape, weights: torch.Tensor, bias: torch.Tensor, shifts: torch.Tensor
    ) -> None:
        inputs = self._values(step.source, shape.source.signed).double()
        sums = weights.double() @ functional.unfold(inputs, 2 * shape.radius + 1, padding=shape.radius)
        values = (sums.int() + bias + (1 << shifts >> 1) >> shifts).view(-1, *inputs.shape[1:])
        if shape.adds:
            values += self._values(step.second, True)
        values = (values + ZERO * shape.target.signed).clamp(0, 255)
        set_channels(step.target, values.byte().permute(1, 2, 0).cpu().numpy())
