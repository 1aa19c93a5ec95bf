"""Training the intra networks, on the blocks that the encoder really makes of pictures."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from segcodec.codec.encoder.search.residual import KNEES
from segcodec.codec.errors import SegcodecError
from segcodec.codec.format.intra import LAYER_NAMES, LAYER_PARTS, SIDES, Role
from segcodec.codec.training.corpus import Corpus
from segcodec.codec.training.intra_samples import Group, collect_samples
from segcodec.codec.training.soap import Soap
from segcodec.kernels.learned import FACTS, GATES, GUESSES, HIDDEN_LAYERS, ONE, input_count
from segcodec.kernels.transform import MATRIX_BITS, Basis, basis_matrix

EXCERPTS = 8  # of each clip
BATCH = 2048
MOST_EPOCHS = 50  # so that a few clips are not learned by heart
RATE = 4e-3
DECAY = 0.05
DETAIL_COST = 0.5  # in bits, of an error worth one bit that is finer than the cells
DETAIL_KNEE = 4  # in the knees of all the cells
MOST_SHIFT = 14


@dataclass(frozen=True)
class Recipe:
    width: int  # of the hidden layers
    steps: int


RECIPES = {Role.SMALL: Recipe(192, 20_000), Role.LARGE: Recipe(192, 16_000), Role.CHROMA: Recipe(128, 10_000)}


class Twin(nn.Module):
    """A network in floats."""

    def __init__(self, side: int, width: int) -> None:
        super().__init__()
        self.side = side
        self.hidden = nn.ModuleList(
            nn.Linear(width if at else input_count(side), width) for at in range(HIDDEN_LAYERS)
        )
        self.cells, self.gates = nn.Linear(width, side * side), nn.Linear(width, GUESSES)

    def forward(self, values: Tensor) -> Tensor:
        """The last hidden layer."""
        for layer in self.hidden:
            values = layer(values).relu_()
        return values


class Shape:
    """The samples whose blocks fill the same cells, shuffled, and what their errors cost."""

    def __init__(self, group: Group, side: int) -> None:
        down, across = (basis_matrix(Basis.DCT2, size) / (1 << MATRIX_BITS) for size in group.shape)
        self.basis = torch.from_numpy(np.kron(down, across)).float()
        y, x = np.indices(group.shape).reshape(2, -1)
        self.places = torch.from_numpy(y * side + x)
        self.knees = torch.from_numpy(KNEES[(x + y) * (x + y + 1) // 2])
        order = torch.randperm(len(group.inputs))
        self.scales, self.details = (
            torch.from_numpy(group.scales)[order],
            torch.from_numpy(group.details)[order],
        )
        self.inputs = torch.empty(group.inputs.shape, dtype=torch.bfloat16)
        self.spectra = torch.empty(group.cells.shape, dtype=torch.float16)
        for first in range(0, len(order), BATCH):
            part = slice(first, first + BATCH)
            self.inputs[part] = torch.from_numpy(group.inputs[order[part].numpy()]) / ONE
            cells = torch.from_numpy(group.cells[order[part].numpy()]) * self.scales[part, :1, None]
            self.spectra[part] = cells @ self.basis.T

    def some(self, share: float) -> slice:
        count = min(math.ceil(share * len(self.inputs)), len(self.inputs))
        first = int(torch.randint(len(self.inputs) - count + 1, ()))
        return slice(first, first + count)

    def costs(self, twin: Twin, hidden: Tensor, gates: Tensor, signs: Tensor, chosen: slice) -> Tensor:
        """Roughly the bits, with distortion, that the blocks' residuals take."""
        weights, bias = twin.cells.weight.index_select(0, self.places), twin.cells.bias[self.places]
        with torch.autocast("cpu", torch.bfloat16):
            own = nn.functional.linear(hidden, self.basis @ weights, self.basis @ bias)
        shares = nn.functional.pad(-gates.float(), (1, 0), value=1.0)[:, None]  # of the source and each guess
        errors = (shares.mT * self.spectra[chosen]).sum(1) - own * (self.scales[chosen, 1:] * signs)
        detail = (shares.mT * self.details[chosen] * shares).sum((1, 2)).clamp(min=0)
        knee = DETAIL_KNEE * self.knees.sum()
        coarse = torch.log1p(errors * errors * (1 / self.knees)).sum(0) @ self.knees
        return coarse + knee * torch.log1p(DETAIL_COST / knee * detail).sum()


def batch_cost(twin: Twin, shapes: list[Shape]) -> Tensor:
    """The mean, over some samples of each shape. Half of them are shown as negatives of themselves."""
    share = BATCH / sum(len(shape.inputs) for shape in shapes)
    chosen = [shape.some(share) for shape in shapes]
    parts = [shape.inputs[some] for shape, some in zip(shapes, chosen, strict=True)]
    inputs, sizes = torch.cat(parts), list(map(len, parts))
    signs = torch.randint(2, (len(inputs), 1)) * 2.0 - 1
    inputs[:, :-FACTS] *= signs.bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        hidden = twin(inputs)
        gates = twin.gates(hidden)
    pieces = zip(hidden.split(sizes), gates.split(sizes), signs.split(sizes), strict=True)
    costs = [shape.costs(twin, *own, some) for shape, own, some in zip(shapes, pieces, chosen, strict=True)]
    return torch.stack(costs).sum() / len(inputs)


def fit(twin: Twin, shapes: list[Shape], steps: int, rate: float = RATE) -> None:
    optimiser = Soap(twin.parameters(), DECAY)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 50, 1 - step / steps)
        optimiser.zero_grad()
        batch_cost(twin, shapes).backward()
        optimiser.step()


def _quantise(layer: nn.Module, outputs: int) -> tuple[np.ndarray, ...]:
    """Each output's weights get as many fraction bits as a byte allows."""
    weights, bias = (each.detach().double().numpy() for each in layer.parameters())
    weights, bias = (
        np.pad(weights, ((0, outputs - len(bias)), (0, 0))),
        np.pad(bias, (0, outputs - len(bias))),
    )
    shifts = np.clip(np.floor(np.log2(127 / (np.abs(weights).max(axis=1) + 1e-9))), 0, MOST_SHIFT)
    whole = np.clip(np.round(weights * 2 ** shifts[:, None]), -127, 127).astype(np.int8)
    return whole, np.round((bias * ONE + 0.5) * 2**shifts).astype(np.int32), shifts.astype(np.int32)


def export(twin: Twin, role: Role) -> dict[str, np.ndarray]:
    layers = [_quantise(layer, layer.out_features) for layer in (*twin.hidden, twin.cells)]
    return {
        f"{role.name.lower()}/{name}/{part}": tensor
        for name, layer in zip(LAYER_NAMES, [*layers, _quantise(twin.gates, GATES)], strict=True)
        for part, tensor in zip(LAYER_PARTS, layer, strict=True)
    }


def _train_network(role: Role, groups: list[Group]) -> dict[str, np.ndarray]:
    """Empties `groups` as it goes, as they are large."""
    count, recipe = sum(len(group.inputs) for group in groups), RECIPES[role]
    if count == 0:
        raise SegcodecError(f"the clips have no detail that gives {role.name.lower()} blocks to learn from")
    twin, shapes = Twin(SIDES[role], recipe.width), []
    while groups:
        shapes.append(Shape(groups.pop(0), SIDES[role]))
    fit(twin, shapes, min(recipe.steps, math.ceil(MOST_EPOCHS * count / BATCH)))
    return export(twin, role)


def train(corpus: Corpus) -> dict[str, np.ndarray]:
    tensors: dict[str, np.ndarray] = {}
    precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    torch.manual_seed(0)
    try:
        for role, groups in collect_samples(corpus, EXCERPTS).items():
            tensors |= _train_network(role, groups)
    finally:
        torch.set_float32_matmul_precision(precision)
    return tensors
