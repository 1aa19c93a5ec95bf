"""What the user can ask of the encoder."""

from dataclasses import dataclass, replace
from numbers import Real

from segcodec.codec.errors import SegcodecError
from segcodec.codec.format.tools import enabled
from segcodec.codec.video.format import check_choice
from segcodec.codec.video.paths import StrPath
from segcodec.kernels.native import usable_cores

PRESETS = ("fast", "medium", "slow", "slower")
GOPS = ("random-access", "low-delay", "intra")
DEVICES = ("cpu", "cuda")
TUNES = ("psnr", "ssim")
MAX_USER_QP = 51
MAX_THREADS = 1024


@dataclass(frozen=True)
class EncoderSettings:
    qp: float = 32  # HEVC's scale: 0 to 51, and lower is better
    preset: str = "medium"
    gop: str = "random-access"
    keyint: int | None = None  # frames between key frames; None is about 5 seconds, 0 is only one
    prefilter: str | int = "auto"  # "auto", "off", or a strength from 1 to 15
    disable: frozenset[str] = frozenset()  # names from tools.TOOL_NAMES
    threads: int | None = None  # None is every usable core
    model: StrPath | None = None  # SEDA weights, in place of the preset's
    device: str = "cpu"  # where SEDA's convolutions run
    bitrate: float | None = None  # in kbit/s, in place of the QP
    lossless: bool = False  # in place of the QP and the preset
    tune: str = "psnr"
    max_rate: float | None = None  # in kbit/s, at which a leaky bucket drains
    buffer: float | None = None  # in kbit, which that bucket holds; None is a second's worth

    def __post_init__(self) -> None:
        if not isinstance(self.qp, Real) or not 0 <= float(self.qp) <= MAX_USER_QP:
            raise SegcodecError(f"the QP must be from 0 to {MAX_USER_QP}, not {self.qp!r}")
        check_choice("tuning", self.tune, TUNES)
        check_choice("preset", self.preset, PRESETS)
        check_choice("GOP mode", self.gop, GOPS)
        check_choice("device", self.device, DEVICES)
        if self.keyint is not None:
            check_choice("key frame interval", self.keyint, range(2**31))
        if self.prefilter not in ("auto", "off", *range(1, 16)):
            raise SegcodecError(f"the prefilter must be auto, off or from 1 to 15, not {self.prefilter!r}")
        object.__setattr__(self, "disable", frozenset(name.lower() for name in self.disable))
        enabled(self.disable)
        thread_count(self.threads)
        self._check_rates()
        if self.lossless and (self.bitrate or self.max_rate or isinstance(self.prefilter, int) or self.model):
            raise SegcodecError("lossless coding takes no bit rate, prefilter or model")
        if self.lossless and self.gop == "random-access":
            object.__setattr__(self, "gop", "low-delay")

    @property
    def quick(self) -> "EncoderSettings":
        """For a trial, whose results stand for those of these settings."""
        return replace(self, preset=min(self.preset, "fast", key=PRESETS.index), model=None)

    def _check_rates(self) -> None:
        rates = ("bit rate", self.bitrate, "kbit/s"), ("maximum rate", self.max_rate, "kbit/s")
        for name, value, unit in (*rates, ("buffer", self.buffer, "kbit")):
            if value is not None and not 0 < value < 1e9:
                raise SegcodecError(f"the {name} must be a positive number of {unit}, not {value}")
        if self.buffer and not self.max_rate:
            raise SegcodecError("a buffer needs a maximum rate at which to drain")
        if self.bitrate and self.max_rate and self.bitrate > self.max_rate:
            raise SegcodecError(f"the bit rate, {self.bitrate:g}, is above the maximum of {self.max_rate:g}")


def thread_count(threads: int | None) -> int:
    """The number of threads to run: as asked, or one for each core that this process may use."""
    if threads is None:
        return usable_cores()
    check_choice("thread count", threads, range(1, MAX_THREADS + 1))
    return threads
