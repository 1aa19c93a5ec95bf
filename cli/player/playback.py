"""Which frame is due: playing, pausing, seeking, stepping, and waiting for the decoder."""

from dataclasses import dataclass

from segcodec.cli.player.clock import Clock
from segcodec.cli.player.frames import FrameBuffer
from segcodec.cli.player.speaker import Speaker
from segcodec.cli.player.timeline import Timeline
from segcodec.codec.video import Frame


@dataclass
class Tally:
    shown: int = 0
    dropped: int = 0  # decoded in time, but the next one was due before they could be drawn
    stalls: int = 0  # times that playing had to wait for the decoder


class Playback:
    """Frames depend on each other, so a slow decoder cannot skip any: picture and sound wait for it."""

    def __init__(
        self, timeline: Timeline, frames: FrameBuffer, speaker: Speaker | None, clock: Clock
    ) -> None:
        self.timeline, self.clock = timeline, clock
        self._frames, self._speaker = frames, speaker
        self.index = 0  # of the frame that is shown, or awaited
        self._shown: int | None = None
        self.paused = False
        self.tally = Tally()

    @property
    def finished(self) -> bool:
        over = self._shown == self.timeline.last and self.clock.position >= self.timeline.end
        return over and self.clock.running and (not self._speaker or self._speaker.finished)

    @property
    def waiting(self) -> bool:
        return not self.clock.running and (self._shown != self.index or not self.paused)

    @property
    def seconds_to_next_frame(self) -> float | None:
        if not self.clock.running or self.index == self.timeline.last:
            return None
        return self.timeline.time_of(self.index + 1) - self.clock.position

    def toggle_pause(self) -> None:
        self.paused = not self.paused
        self._hold(self.clock.position)

    def seek(self, time: float) -> None:
        time = min(max(time, self.timeline.start), self.timeline.time_of(self.timeline.last))
        self._go(self.timeline.index_at(time), time)

    def step(self, frames: int) -> None:
        self.paused = True
        index = min(max(self.index + frames, 0), self.timeline.last)
        self._go(index, self.timeline.time_of(index), backwards=frames < 0)

    def advance(self) -> Frame | None:
        """The frame to draw now, if it is another than the last."""
        if self._shown == self.index and not self.clock.running and not self.paused:
            self.clock.run(self._frames.primed and (not self._speaker or self._speaker.ready))
        if self.clock.running:
            self._follow_clock()
        if self._shown == self.index or (frame := self._frames.get(self.index)) is None:
            return None
        self._shown = self.index
        self.tally.shown += 1
        return frame

    def _follow_clock(self) -> None:
        if self._speaker:
            self._speaker.feed(self.clock)
        due = self.timeline.index_at(self.clock.position)
        if due <= self.index:
            return
        reached = min(due, self._frames.newest)
        if reached > self.index:
            self.tally.dropped += reached - self.index - 1
            self.index = reached
            self._frames.move(reached)
        else:
            self.tally.stalls += 1
            self._go(self.index + 1, self.timeline.time_of(self.index + 1))

    def _go(self, index: int, time: float, backwards: bool = False) -> None:
        self.index = index
        self._frames.move(index, backwards)
        self._hold(time)

    def _hold(self, time: float) -> None:
        self.clock.run(False)
        self.clock.position = time
        if self._speaker:
            self._speaker.cue(time)
