"""The process in which ssf2020 is run and timed.

The model codes RGB, so colour is converted as in CompressAI's own evaluation. The stream is each
frame's entropy-coded strings in order, each after its length in three bytes.
"""

import io
import pickle
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from compressai.models.video import ScaleSpaceFlow
from compressai.ops import compute_padding
from compressai.transforms.functional import rgb2ycbcr, ycbcr2rgb, yuv_420_to_444, yuv_444_to_420
from compressai.zoo import ssf2020
from compressai.zoo.pretrained import load_pretrained
from torch.nn.functional import pad

from segcodec.bench.clips import Source, write_video
from segcodec.bench.contestants.base import parse_format
from segcodec.bench.process import charged
from segcodec.codec.video import VideoFormat
from segcodec.codec.video.format import Frame

STRIDE = 128  # samples for each position of the coarsest latent
LENGTH_BYTES = 3
INTER_PARTS = ("motion", "residual")


def load_model(name: str) -> ScaleSpaceFlow:
    if name.isdigit():
        try:
            model = ssf2020(int(name), pretrained=True, progress=False)
        except OSError as error:
            sys.exit(f"cannot download ssf2020 from CompressAI's zoo: {error}")
    else:
        try:
            state = torch.load(name, map_location="cpu", weights_only=True)
            state = next(
                (state[key] for key in ("state_dict", "model_state_dict", "network") if key in state), state
            )
            model = ScaleSpaceFlow.from_state_dict(load_pretrained(state))
        except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, AttributeError):
            sys.exit(f"{name} is not a checkpoint of ssf2020")
    model.update(force=True)
    return model.eval()


class Coder:
    def __init__(self, model: ScaleSpaceFlow, format: VideoFormat, period: int) -> None:
        self.model, self.format, self.period = model, format, period
        self.peak = 2**format.depth - 1
        self.padding, self.cropping = compute_padding(format.height, format.width, min_div=STRIDE)

    def is_key(self, index: int) -> bool:
        return (index % self.period if self.period else index) == 0

    def encode(self, frames: Iterator[Frame], stream: BinaryIO) -> Iterator[Frame]:
        """Yields the reconstruction."""
        picture = None
        for index, frame in enumerate(frames):
            if self.is_key(index):
                picture, coded = self.model.encode_keyframe(self.to_rgb(frame))
                latents = coded["strings"]
            else:
                picture, coded = self.model.encode_inter(self.to_rgb(frame), picture)
                latents = [latent for part in INTER_PARTS for latent in coded["strings"][part]]
            for (string,) in latents:
                stream.write(len(string).to_bytes(LENGTH_BYTES) + string)
            picture = picture.clamp(0, 1)
            yield self.to_planes(picture)

    def decode(self, stream: io.BufferedReader) -> Iterator[Frame]:
        def latent_and_hyperlatent() -> list[list[bytes]]:
            return [[stream.read(int.from_bytes(stream.read(LENGTH_BYTES)))] for _ in range(2)]

        shape = (-(-self.format.height // STRIDE), -(-self.format.width // STRIDE))
        picture = None
        for index in count():
            if not stream.peek(1):
                return
            if self.is_key(index):
                picture = self.model.decode_keyframe(latent_and_hyperlatent(), shape)
            else:
                strings = {part: latent_and_hyperlatent() for part in INTER_PARTS}
                picture = self.model.decode_inter(picture, strings, dict.fromkeys(INTER_PARTS, shape))
            picture = picture.clamp(0, 1)
            yield self.to_planes(picture)

    def to_rgb(self, frame: Frame) -> torch.Tensor:
        planes = tuple(torch.from_numpy(plane.astype(np.float32) / self.peak)[None, None] for plane in frame)
        return pad(ycbcr2rgb(yuv_420_to_444(planes, mode="bicubic")), self.padding)

    def to_planes(self, picture: torch.Tensor) -> Frame:
        planes = yuv_444_to_420(rgb2ycbcr(pad(picture, self.cropping)))
        samples = ((plane[0, 0].clamp(0, 1) * self.peak).round() for plane in planes)
        return tuple(plane.numpy().astype(self.format.dtype) for plane in samples)


@torch.no_grad()
def main(action: str, model: str, size: str, pix_fmt: str, period: str, stream: str, *videos: str) -> None:
    format = parse_format(size, pix_fmt)
    coder = Coder(load_model(model), format, int(period))
    with charged():
        if action == "encode":
            source, recon = map(Path, videos)
            with Source.raw(source, format).open() as (_, frames), open(stream, "wb") as output:
                write_video(recon, format, coder.encode(frames, output))
        else:
            with open(stream, "rb") as coded:
                write_video(Path(videos[0]), format, coder.decode(coded))


if __name__ == "__main__":
    main(*sys.argv[1:])
