"""CompressAI's scale-space flow model (ssf2020), from its zoo or from checkpoints."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from segcodec.bench.contestants.base import Contestant, Task, digest_of, odd_chroma
from segcodec.bench.process import Command, python_module
from segcodec.codec.extras import require
from segcodec.codec.video import VideoFormat
from segcodec.codec.video.format import check_choice

ZOO_QUALITIES = tuple(map(str, range(1, 10)))
_WORKER = "segcodec.bench.contestants.learned_worker"


@dataclass(frozen=True)
class Ssf2020(Contestant):
    """Each setting is a quality in the zoo or, with `checkpoints`, a file."""

    checkpoints: bool = False

    def __post_init__(self) -> None:
        require("ssf2020", "compressai")
        for setting in () if self.checkpoints else self.settings:
            check_choice("quality of ssf2020", setting, ZOO_QUALITIES)

    def version(self) -> str:
        files = [Path(__file__).with_name("learned_worker.py")]
        files += map(Path, self.settings if self.checkpoints else ())
        return f"CompressAI {version('compressai')}, torch {version('torch')} ({digest_of(files)})"

    def refusal(self, format: VideoFormat) -> str:
        return odd_chroma(format) if format.chroma == "420" else "it codes only 4:2:0"

    def encode_command(self, task: Task) -> Command:
        return self._command("encode", task, task.source, task.recon)

    def decode_command(self, task: Task) -> Command:
        return self._command("decode", task, task.decoded)

    def _command(self, action: str, task: Task, *videos: Path) -> Command:
        model = Path(task.setting).absolute() if self.checkpoints else task.setting
        layout = (task.size, task.format.pix_fmt)
        return [*python_module(_WORKER), action, model, *layout, task.structure.period, task.stream, *videos]
