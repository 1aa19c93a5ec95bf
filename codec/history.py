"""The states that a live sender may go back to after a loss. Its receiver keeps the same ones."""

from typing import Generic, TypeVar

from segcodec.codec.format.structure import LOW_DELAY_PERIOD

SPAN = 32  # frames
_ALL = 8  # of the latest, every one is kept
_STRIDE = LOW_DELAY_PERIOD // 2  # and of the older ones, those that later frames refer to anyway

State = TypeVar("State")


class History(Generic[State]):
    """What a side had after the last frames of a line, in which each goes on from the one before."""

    def __init__(self) -> None:
        self.states: dict[int, State] = {}  # by the frame's number, the oldest first
        self._depths: dict[int, int] = {}  # likewise, for all of the span: the frames before it in the line

    @property
    def last(self) -> int | None:
        return max(self.states, default=None)

    def may_have(self, first: int, last: int) -> bool:
        """Whether any frame of these numbers is in the line, or is too old to tell."""
        return last < min(self._depths, default=0) or any(first <= each <= last for each in self._depths)

    def cut(self, number: int) -> None:
        """Ends the line with the last state before this frame."""
        self.states = {each: state for each, state in self.states.items() if each < number}
        end = max(self.states, default=-1)
        self._depths = {each: depth for each, depth in self._depths.items() if each <= end}

    def add(self, number: int, state: State) -> None:
        own = max(self._depths.values(), default=-1) + 1
        self._depths = {each: depth for each, depth in self._depths.items() if own - depth <= SPAN}
        self.states = {
            each: self.states[each]
            for each, depth in self._depths.items()
            if each in self.states and (own - depth <= _ALL or depth % _STRIDE == 0)
        }
        self.states[number], self._depths[number] = state, own
