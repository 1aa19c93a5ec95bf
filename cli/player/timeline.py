"""When a stream's frames are shown, and its sound from any moment. Times are seconds, as floats."""

import logging
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain

from segcodec.cli.player.blocks import SAMPLE_RATE, Block, gather
from segcodec.codec import Extras, FrameReader, SegcodecError, Track
from segcodec.codec.video.sound import SoundDecoder

log = logging.getLogger(__name__)


class Timeline:
    def __init__(self, reader: FrameReader) -> None:
        self._reader = reader
        self.last = len(reader) - 1
        self.start = float(reader.extras.start)  # below 0 if the sound starts before the picture
        self.end = float(reader.duration)  # of the picture
        self._last_warning = ""

    def time_of(self, index: int) -> float:
        return float(self._reader.time_of(index))

    def index_at(self, time: float) -> int:
        return self._reader.index_at(time)

    def sound(self, track: Track, time: float) -> Iterator[Block]:
        """Sound that cannot be decoded ends with a warning, and the picture goes on."""
        since = Fraction(time)
        try:
            decoder = SoundDecoder(track, SAMPLE_RATE, "stereo", "s16", since)
            packets = chain(self._reader.packets(since, track.id), [None])
            yield from gather(Block(float(at), run) for each in packets for at, run in decoder.decode(each))
        except SegcodecError as error:
            if str(error) != self._last_warning:  # every pause and seek comes here again
                log.warning(f"the sound stops: {error}")
            self._last_warning = str(error)


def choose_track(extras: Extras, wanted: int | None) -> Track | None:
    """The sound track with that id, or else the one flagged as the default, or else the first."""
    tracks = [track for track in extras.tracks if track.kind == "audio"]
    if wanted is None:
        return min(tracks, key=lambda track: "default" not in track.flags, default=None)
    if extras.by_id.get(wanted) not in tracks:
        raise SegcodecError(f"there is no audio track {wanted}; `segcodec info` lists the tracks")
    return extras.by_id[wanted]
