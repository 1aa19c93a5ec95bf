"""Encoding one input, as `segcodec encode` was asked to."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING

from segcodec.cli.progress import show_progress
from segcodec.codec import (
    EncoderSettings,
    SegcodecError,
    StreamInfo,
    create_video,
    encode,
    first_pass,
    open_video,
)
from segcodec.codec.api.encoding import FirstPass
from segcodec.codec.regions.masks import Regions
from segcodec.codec.regions.weights import Weights
from segcodec.codec.video.files import open_output
from segcodec.codec.video.format import planar_layout

if TYPE_CHECKING:
    from segcodec.bench.targeting import Open
    from segcodec.codec.encoder.frame import FrameStats

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """The command's options."""

    settings: EncoderSettings
    regions: Regions
    roi_weight: float
    vmaf: float | None
    passes: int
    size: tuple[int, int] | None
    pix_fmt: str | None
    fps: Fraction | None
    no_audio: bool
    no_tags: bool
    frames: int | None
    seek: int
    recon: str | None
    stats: str | None
    resume: bool
    scheduler: str | None
    overwrite: bool

    def run(self, source: str, output: str, origin: Callable[[], bytes] = bytes) -> StreamInfo:
        settings, overwrite = self.settings, self.overwrite
        opened = partial(
            open_video,
            source,
            size=self.size,
            pix_fmt=self.pix_fmt,
            fps=self.fps,
            seek=self.seek,
            frames=self.frames,
            threads=settings.threads,
            model=settings.model,
        )
        with opened() as video, ExitStack() as others:
            if settings.lossless and not video.exact and not (self.pix_fmt and planar_layout(self.pix_fmt)):
                stored, named = video.format.pix_fmt, self.pix_fmt or self.size
                advice = "convert it first" if named else f"add --pix-fmt {stored} to accept that"
                raise SegcodecError(
                    f"{source}: converting its pixels to {stored} would not be lossless; {advice}"
                )
            recon = log = None
            if self.recon:
                recon = others.enter_context(create_video(self.recon, video.format, overwrite=overwrite))
            if self.stats:
                log = others.enter_context(open_output(self.stats, overwrite=overwrite))
                log.write(b"frame,kind,layer,qp,bytes\n")

            def weights() -> Weights | None:
                maps = self.regions.weights(video.format, self.seek, self.roi_weight)
                return others.enter_context(closing(maps)) if self.regions else None

            if self.vmaf is not None:
                settings = _with_vmaf(settings, self.vmaf, opened, weights)
            costs: FirstPass = ()
            if self.passes == 2:
                with _quietly(), opened() as again, show_progress("First pass", video.frame_count) as advance:
                    costs = first_pass(
                        again, video.format, settings, weights=weights(), on_frame=lambda frame: advance()
                    )
            advance = others.enter_context(show_progress("Encoding", video.frame_count))

            def on_frame(frame: FrameStats) -> None:
                advance()
                if log:
                    log.write(f"{frame.index},{frame.kind},{frame.layer},{frame.qp},{frame.size}\n".encode())

            return encode(
                video,
                video.format,
                output,
                settings,
                extras=video.extras.without(audio=self.no_audio, tags=self.no_tags),
                overwrite=overwrite,
                resume=self.resume,
                scheduler=self.scheduler,
                first_pass=costs,
                weights=weights(),
                on_recon=recon.write if recon else None,
                on_frame=on_frame,
                on_finish=others.close,  # so that the stream appears only if the other outputs did
                origin=origin,
            )


def _with_vmaf(
    settings: EncoderSettings, score: float, opened: Open, weights: Callable[[], Weights | None]
) -> EncoderSettings:
    from segcodec.bench.targeting import qp_for_vmaf

    with _quietly(), show_progress("Sampling", None) as advance:
        qp, expected = qp_for_vmaf(opened, score, settings, weights=weights, on_frame=advance)
    if abs(expected - score) > 1:
        _log.warning(f"no QP gives a VMAF of {score:g}; QP {qp:g} should give about {expected:.1f}")
    else:
        _log.info(f"QP {qp:g} should give a VMAF of about {expected:.1f}")
    return replace(settings, qp=qp)


@contextmanager
def _quietly() -> Iterator[None]:
    """What there is to say about the input is said once, by the other pass."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
