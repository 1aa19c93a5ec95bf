"""VMAF through the libvmaf filter in PyAV's FFmpeg."""

import gc
import json
import time
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import av
import av.filter
import numpy as np

from segcodec.codec.video import VideoFormat
from segcodec.codec.video.pixels import to_picture

# On other frames libvmaf crashes the process, or reads unset memory and so gives random scores.
MIN_SIDE, BAD_WIDTHS = 37, range(65, 69)
RETRIES = 250
TIME_BASE = Fraction(1, 25)
MODELS = {"vmaf": "vmaf_v0.6.1", "vmaf_neg": "vmaf_v0.6.1neg"}  # by score


def vmaf_refusal(format: VideoFormat) -> str:
    """Why such frames get no score, or nothing."""
    if min(format.width, format.height) < MIN_SIDE:
        return f"it needs {MIN_SIDE} samples a side"
    return f"libvmaf is unreliable at a width of {format.width}" if format.width in BAD_WIDTHS else ""


class Vmaf:
    """Takes pairs of luma planes, and gives their scores at the end. The models ignore chroma."""

    def __init__(self, format: VideoFormat, scores: Sequence[str]) -> None:
        self._scores = scores
        depth = format.depth + format.depth % 2  # the filter has no 9 or 11 bits
        self._shift = depth - format.depth
        self._format = VideoFormat(format.width, format.height, "420", depth)
        self._chroma = [np.zeros(shape, format.dtype) for shape in self._format.plane_shapes[1:]]
        self._count = 0
        self._folder = TemporaryDirectory()
        self._log = Path(self._folder.name, "vmaf.json")
        self._graph = graph = av.filter.Graph()
        self._inputs = [
            graph.add_buffer(
                width=format.width,
                height=format.height,
                format=av.VideoFormat(self._format.pix_fmt),
                time_base=TIME_BASE,
            )
            for _ in ("distorted", "reference")
        ]
        models = "|".join(f"version={MODELS[score]}:name={score}" for score in scores)
        scorer = graph.add("libvmaf", model=models, log_path=str(self._log), log_fmt="json")
        for index, buffer in enumerate(self._inputs):
            buffer.link_to(scorer, 0, index)
        scorer.link_to(graph.add("buffersink"))
        graph.configure()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close_graph()
        self._folder.cleanup()

    def add(self, reference: np.ndarray, distorted: np.ndarray) -> None:
        for buffer, luma in zip(self._inputs, (distorted, reference), strict=True):
            frame = to_picture((luma << self._shift, *self._chroma), self._format)
            frame.pts, frame.time_base = self._count, TIME_BASE
            buffer.push(frame)
        self._count += 1
        self._drain()

    def finish(self) -> list[dict[str, float]]:
        for index in range(len(self._inputs)):
            self._inputs[index].push(None)
        self._drain()
        self._close_graph()
        for _ in range(RETRIES):  # a collection does nothing while another thread's is under way
            if self._log.exists():
                break
            time.sleep(0.02)
            gc.collect()
        frames = json.loads(self._log.read_bytes())["frames"]
        return [{score: frame["metrics"][score] for score in self._scores} for frame in frames]

    def _drain(self) -> None:
        try:
            while True:
                self._graph.pull()
        except (av.BlockingIOError, av.EOFError):
            pass

    def _close_graph(self) -> None:
        """libvmaf writes its log only when the graph is freed, and the graph is in a reference cycle."""
        if self._inputs:
            self._inputs = []
            del self._graph
            gc.collect()
