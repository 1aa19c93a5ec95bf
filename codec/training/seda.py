"""Training SEDA: rounds of coding clips for pairs, and of fitting the twin to them."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from pytorch_msssim import ms_ssim
from safetensors.numpy import save
from torch import Tensor
from torch.nn import functional

from segcodec.codec.errors import SegcodecError
from segcodec.codec.networks.model import Model
from segcodec.codec.networks.operations import FRACTION_BITS, QUERIES, Graph
from segcodec.codec.networks.seda import is_seda, seda_graph
from segcodec.codec.training.corpus import Corpus
from segcodec.codec.training.mirrored import Start
from segcodec.codec.training.pairs import make_pairs, open_pairs
from segcodec.codec.training.scenes import split_scenes
from segcodec.codec.training.soap import Soap
from segcodec.codec.training.twin import Twin
from segcodec.codec.video.files import open_output
from segcodec.kernels.attention import HEADS, SLOTS

LENGTHS = (17, 9)  # a round codes one excerpt of each length from each clip
BATCH = 8
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.02
WARM_UP = 200  # steps
# Shares of the steps.
WITHOUT_ATTENTION = 0.2  # a new network starts with the cheaper part
COOLING = 0.6
ROUNDING = 0.08
CHECKPOINT_STEPS = 2000
HELD_PAIRS = 1200
_PLANE_SHARES = (0.75, 0.125, 0.125)
# By a layer's name without its number. Those that carry samples have no bias, so that negating the picture
# negates the correction.
_STARTS = {
    "filters": Start(1, 0.5, False),
    "refilter": Start(0.5, 0.5, False),
    "blocks": Start(0.5, 0.5),
    "merge": Start(0.3),
    "weigh": Start(0.5),
    "collect": Start(biased=False),
    "output": Start(0.3, 0.4, False),
    "excite": Start(0.1, 0.5),
    "query": Start(0.1),
    "integrate": Start(0, 0.5, False),
    "notice": Start(0, 0.5),
}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    stages: int
    steps: int
    rounds: int
    ms_ssim: float = 0.0  # the weight of that term in the loss
    attention: bool = True


def _graphs(recipe: Recipe, start: Model | None) -> tuple[Graph, Graph]:
    """For the first steps, and for the rest."""
    if start and not is_seda(start.graph):
        if recipe.stages != start.stages or start.attends > recipe.attention:
            raise SegcodecError("--size and --no-attention cannot reshape a model with operations of its own")
        return start.graph, start.graph
    attends_early = recipe.attention and bool(start and start.attends)
    return seda_graph(recipe.stages, attends_early), seda_graph(recipe.stages, recipe.attention)


@torch.no_grad()
def new_twin(graph: Graph) -> Twin:
    twin = Twin(graph, lambda name: _STARTS.get(name.rstrip("0123456789"), Start()))
    for name, layer in twin.layers.items():
        if (
            name.startswith("collect") and layer.shape.adds
        ):  # so that a later stage can join a trained network
            layer.weight.zero_()
        if layer.shape.target.channels == QUERIES:  # each head begins with its window's centre
            layer.bias[layer.bias_places[4:].view(HEADS, SLOTS)[:, 4]] = 1.5
    return twin


class Pairs:
    """Draws interesting units more often, and those of later rounds twice as often as the round before."""

    def __init__(self, rounds: list[list[np.ndarray]]) -> None:
        self.files = [pairs for files in rounds for pairs in files]
        self.starts = np.cumsum([0, *map(len, self.files)])
        if not self.starts[-1]:
            raise SegcodecError("SEDA needs training clips of at least 64x64")
        chances = [pairs["interest"] * 2.0**age for age, files in enumerate(rounds) for pairs in files]
        self.chances = np.cumsum(np.concatenate(chances), dtype=np.float64)

    def draw(self, step: int) -> np.ndarray:
        numbers = np.searchsorted(self.chances, np.random.default_rng(step).random(BATCH) * self.chances[-1])
        files = np.searchsorted(self.starts, numbers, side="right") - 1
        return np.array(
            [
                self.files[file][number]
                for file, number in zip(files, numbers - self.starts[files], strict=True)
            ]
        )


def _mean_squares(errors: Tensor) -> Tensor:
    """By unit and plane."""
    means = errors.square().mean((2, 3))
    return torch.cat([means[:, :4].mean(1, keepdim=True), means[:, 4:]], 1)


class Batch:
    def __init__(self, pairs: np.ndarray, device: str) -> None:
        def tensor(name: str) -> Tensor:
            return torch.from_numpy(pairs[name].copy()).to(device)

        halves = device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
        features = tensor("features").to(torch.bfloat16 if halves else torch.float32)
        self.features = features.mul_(2.0**-FRACTION_BITS).permute(0, 3, 1, 2)
        self.quanta = tensor("quantum")[:, None, None, None]
        self.luma, self.errors = tensor("luma") / self.quanta, tensor("errors").float()
        # Dividing by this gives the gradient of PSNR, half of it the frame's and half the unit's own.
        self.scales = (tensor("frame_errors") + _mean_squares(self.errors)) / 2 + 0.2

    def corrections(self, twin: Twin) -> Tensor:
        """In quanta."""
        return twin(self.features, self.luma)[:, : self.errors.shape[1]]

    def distortion(self, corrections: Tensor | float) -> Tensor:
        return _mean_squares(self.errors - corrections) / self.scales

    def dissimilarity(self, corrections: Tensor) -> Tensor:
        """1 - MS-SSIM of luma, relative to the uncorrected unit's."""
        source, corrected, plain = (
            (self.luma[:, :1] + functional.pixel_shuffle(change[:, :4], 2)) * self.quanta
            for change in (self.errors, corrections, torch.zeros_like(corrections))
        )
        after, before = (1 - ms_ssim(each, source, 1023, False, win_size=3) for each in (corrected, plain))
        return (after / (before + 1e-3)).mean()


@torch.no_grad()
def held_out_gains(twin: Twin, pairs: np.ndarray, device: str) -> list[float]:
    """In dB, by plane."""
    sums = torch.zeros(2, 3, device=device)
    for start in range(0, len(pairs), BATCH):
        batch = Batch(pairs[start : start + BATCH], device)
        sums += torch.stack([batch.distortion(0), batch.distortion(batch.corrections(twin))]).sum(1)
    return (10 * torch.log10(sums[0] / sums[1])).tolist()


class Trainer:
    """Keeps its pairs and checkpoints in `folder`, and goes on from those that it finds there."""

    def __init__(self, recipe: Recipe, folder: Path, start: Model | None, device: str) -> None:
        self.recipe, self.folder, self.start, self.device = recipe, folder, start, device
        folder.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        self.early_graph, self.graph = _graphs(recipe, start)
        self.twin, self.step = new_twin(self.graph), 0
        if start:
            self.twin.start_from(start)
        self.optimiser = Soap(self.twin.to(device).parameters(), WEIGHT_DECAY)
        self._identity = asdict(recipe) | {
            "start": start.id if start else 0,
            "layers": list(self.twin.layers),
        }
        if (folder / "checkpoint.pt").exists():
            saved = torch.load(folder / "checkpoint.pt", device)
            if saved["recipe"] != self._identity:
                raise SegcodecError(
                    f"{folder} has a checkpoint for other options or another release; name another folder"
                )
            self.twin.load_state_dict(saved["twin"])
            self.optimiser.load_state_dict(saved["optimiser"])
            self.step = saved["step"]

    def train(self, clips: Sequence[Path], on_step: Callable[[], None]) -> Model:
        training, held = map(Corpus, split_scenes(clips))
        self._check_clips(clips)
        checks = np.concatenate(self._pairs("held", 0, held))
        checks, rounds = checks[:: len(checks) // HELD_PAIRS + 1], []
        for number in range(self.recipe.rounds):
            rounds.append(self._pairs("train", number, training))
            pairs, end = Pairs(rounds), self.recipe.steps * (number + 1) // self.recipe.rounds
            while self.step < end:
                self._learn(Batch(pairs.draw(self.step), self.device))
                on_step()
                if self.step % CHECKPOINT_STEPS == 0 or self.step == end:
                    self._checkpoint(checks)
        return self.twin.export()

    def _check_clips(self, clips: Sequence[Path]) -> None:
        """Pairs in the folder must come from these clips."""
        listing, names = self.folder / "clips.json", json.dumps([clip.name for clip in clips])
        if listing.exists() and listing.read_text() != names:
            raise SegcodecError(f"{self.folder} has pairs from other clips; name another folder")
        listing.write_text(names)

    def _pairs(self, kind: str, number: int, corpus: Corpus) -> list[np.ndarray]:
        """Coded with the latest network in the loop, if there is one."""
        paths = {length: self.folder / f"{kind}-{number}-{length}.pairs" for length in LENGTHS}
        for length, path in paths.items():
            if not path.exists():
                log.info("coding %d clips for %s", len(corpus.clips), path.name)
                model = self._save_model() if self.step or self.start else None
                make_pairs(corpus, path, length, 100 * number + length, model)
        return [open_pairs(path) for path in paths.values()]

    def _learn(self, batch: Batch) -> None:
        done = self.step / self.recipe.steps
        self.twin.graph = self.early_graph if done < WITHOUT_ATTENTION else self.graph
        self.twin.set_rounding(done >= 1 - ROUNDING)
        self.step += 1
        self.optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(
            self.step / WARM_UP, 1, (1 - done) / COOLING
        )
        corrections = batch.corrections(self.twin)
        loss = batch.distortion(corrections).mean(0) @ corrections.new_tensor(_PLANE_SHARES)
        if self.recipe.ms_ssim:
            loss = loss + self.recipe.ms_ssim * batch.dissimilarity(corrections)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()

    def _save_model(self) -> Path:
        with open_output(self.folder / "latest.safetensors", overwrite=True) as file:
            file.write(save(self.twin.export().tensors))
        return self.folder / "latest.safetensors"

    def _checkpoint(self, checks: np.ndarray) -> None:
        state = {"twin": self.twin.state_dict(), "optimiser": self.optimiser.state_dict(), "step": self.step}
        with open_output(self.folder / "checkpoint.pt", overwrite=True) as file:
            torch.save(state | {"recipe": self._identity}, file)
        self._save_model()
        if len(checks):
            gains = held_out_gains(self.twin, checks, self.device)
            log.info("step %d: held-out gain Y %.3f dB, U %.3f dB, V %.3f dB", self.step, *gains)
