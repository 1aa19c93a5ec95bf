"""Encoding a run of frames into groups."""

from collections.abc import Callable, Iterable, Iterator

from segcodec.codec.chunk import Chunk
from segcodec.codec.container import Group, Header
from segcodec.codec.encoder.allocation import chroma_qp_offset
from segcodec.codec.encoder.effort import PRESET_EFFORTS, PRESET_MODELS, Effort
from segcodec.codec.encoder.frame import EncodedFrame, FrameEncoder, FrameStats
from segcodec.codec.encoder.lookahead import Lookahead
from segcodec.codec.pictures import coded_size
from segcodec.codec.scheduler import Batch, Scheduler
from segcodec.codec.seda.model import Model, read_model, shipped_model
from segcodec.codec.seda.network import Network
from segcodec.codec.settings import EncoderSettings, thread_count
from segcodec.codec.syntax.coder import new_writer
from segcodec.codec.syntax.headers import ChunkHeader, code_chunk_header
from segcodec.codec.tools import Tool, enabled
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.codec.weights import TABLES_ID
from segcodec.kernels.native.loader import link_packages

BYTES_PER_SAMPLE = 3  # more than noise takes at QP 0
OnFrame = Callable[[FrameStats], None]


def _model(settings: EncoderSettings) -> Model | None:
    if "seda" in settings.disable:
        return None
    if settings.model is not None:
        return read_model(settings.model)
    return shipped_model(PRESET_MODELS[settings.preset]) if settings.preset in PRESET_MODELS else None


def stream_header(video: VideoFormat, settings: EncoderSettings) -> Header:
    tools, model = enabled(settings.disable)[0], _model(settings)
    return (
        Header(video, tools, TABLES_ID, (model.id,))
        if model
        else Header(video, tools & ~Tool.SEDA, TABLES_ID)
    )


def _submit(
    frames: Iterable[Frame],
    video: VideoFormat,
    settings: EncoderSettings,
    on_frame: OnFrame | None,
    scheduler: Scheduler,
) -> Iterator[Batch[tuple[bool, list[int], dict[int, EncodedFrame]]]]:
    effort, (width, height) = Effort(**PRESET_EFFORTS[settings.preset]), coded_size(video)
    low_delay, aids = settings.gop == "low-delay", enabled(settings.disable)[1]
    header = ChunkHeader(low_delay, effort.key_split_depth, effort.split_depth, chroma_qp_offset(video))
    stream, model = stream_header(video, settings), _model(settings)
    network = Network(model, settings.device) if model else None
    for is_key, plans in Lookahead(video, settings).groups(frames):
        if is_key:
            chunk = Chunk(stream, header, network)
        encoded: dict[int, EncodedFrame] = {}

        def deliver(frame: EncodedFrame, encoded: dict[int, EncodedFrame] = encoded) -> None:
            encoded[frame.stats.index] = frame
            if on_frame:
                on_frame(frame.stats)

        tasks = []
        for slot, plan in zip(chunk.next_group(len(plans)), plans, strict=True):
            coder = new_writer(4096 + BYTES_PER_SAMPLE * len(video.plane_shapes) * width * height)
            if slot.is_key:
                code_chunk_header(coder, header)
            tasks.append(FrameEncoder(chunk, slot, plan, coder, effort, aids).submit(scheduler, deliver))
        yield Batch((is_key, [plan.index for plan in plans], encoded), tasks)


def encode_groups(
    frames: Iterable[Frame], video: VideoFormat, settings: EncoderSettings, on_frame: OnFrame | None = None
) -> Iterator[tuple[Group, list[Frame]]]:
    """Each group with its reconstruction in display order. Any thread may call `on_frame`."""
    link_packages(
        "segcodec.kernels", *(f"segcodec.codec.{name}" for name in ("syntax", "recon", "seda", "encoder"))
    )
    with Scheduler(thread_count(settings.threads)) as scheduler:
        for is_key, indices, encoded in scheduler.finished(
            _submit(frames, video, settings, on_frame, scheduler)
        ):
            group = Group(is_key, [encoded[index].payload for index in indices])
            yield group, [encoded.pop(index).reconstruction for index in sorted(indices)]
