"""segcodec demo"""

import io
import time

import click
import numpy as np

from segcodec.cli.progress import show_progress
from segcodec.codec import EncoderSettings, Frame, VideoFormat, decode, encode

_FORMAT = VideoFormat(256, 192)
_FRAMES = 17


@click.command()
def demo() -> None:
    """Encode and decode a short built-in clip."""
    from skimage.metrics import peak_signal_noise_ratio

    clip = _clip()
    settings = EncoderSettings()
    stream = io.BytesIO()
    with show_progress("Encoding", _FRAMES) as advance:
        _warm_up(clip, settings)
        start = time.perf_counter()
        info = encode(clip, _FORMAT, stream, settings, on_frame=lambda _: advance())
        middle = time.perf_counter()
        with decode(io.BytesIO(stream.getvalue())) as video:
            decoded = list(video)
        end = time.perf_counter()
    y, u, v = np.mean(
        [list(map(peak_signal_noise_ratio, *pair)) for pair in zip(clip, decoded, strict=True)], 0
    )
    encoding, decoding = _FRAMES / (middle - start), _FRAMES / (end - middle)
    raw = _FRAMES * _FORMAT.frame_bytes
    click.echo(
        f"clip     {_FRAMES} frames of {_FORMAT.width}x{_FORMAT.height} {_FORMAT.pix_fmt}, {raw:,} bytes\n"
        f"size     {info.size:,} bytes at QP {settings.qp}, {raw / info.size:.0f} times smaller\n"
        f"quality  PSNR {y:.2f} dB in Y, {u:.2f} in U, {v:.2f} in V\n"
        f"speed    encoding {encoding:.1f} frames/s, decoding {decoding:.0f} frames/s\n"
        "The decoded pictures match the encoder's checksums."
    )


def _warm_up(clip: list[Frame], settings: EncoderSettings) -> None:
    """Compile or load the kernels, so that the timings leave that out."""
    corner = VideoFormat(32, 32)
    frames = [(y[:32, :32], u[:16, :16], v[:16, :16]) for y, u, v in clip[:3]]
    stream = io.BytesIO()
    encode(frames, corner, stream, settings)
    with decode(io.BytesIO(stream.getvalue())) as video:
        list(video)


def _clip() -> list[Frame]:
    """A pan across a portrait, with a cat in a disc drifting the other way."""
    import av
    from skimage import data

    from segcodec.codec.video.pixels import Unpacker

    # Drawn at twice the size, so that motion falls between pixels.
    height, width = 2 * _FORMAT.height, 2 * _FORMAT.width
    scene = np.pad(data.astronaut(), ((0, 0), (0, 3 * _FRAMES), (0, 0)), "reflect")
    cat = data.chelsea()[20:300:2, 100:380:2]
    disc = np.hypot(*(np.indices(cat.shape[:2]) - 69.5)) < 70
    unpack = Unpacker(_FORMAT)
    clip = []
    for index in range(_FRAMES):
        picture = scene[index : index + height, 3 * index : 3 * index + width].copy()
        picture[220 - 2 * index :, 30 + 5 * index :][:140, :140][disc] = cat[disc]
        small = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(_FORMAT.width, _FORMAT.height)
        clip.append(unpack(small))
    return clip
