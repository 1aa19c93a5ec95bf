"""The order in which a group's frames are coded, and what each may refer to. Both sides derive it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

GROUP_LENGTH = 32
TOP_LAYER = 5  # nothing refers to its frames in random access
LOW_DELAY_PERIOD = 8
_LOW_DELAY_LAYERS = (1, 5, 4, 5, 3, 5, 4, 5)


@dataclass(frozen=True)
class Slot:
    """A frame's place in its chunk."""

    order: int  # in display order, from the last key frame that no earlier frame refers to
    layer: int  # 0 for the key frame and for the last of each group; higher ones matter to fewer frames
    lists: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())  # the orders of its references

    @property
    def is_key(self) -> bool:
        return not self.lists[0]

    @property
    def references(self) -> list[int]:
        """Each reference once, the nearest first."""
        return sorted({*self.lists[0], *self.lists[1]}, key=lambda order: (abs(order - self.order), -order))


class Structure:
    """Lays out the groups of one chunk, one after another."""

    def __init__(self, low_delay: bool, references: int, start: int = 0) -> None:
        """`start` is the key frame's order. Only differences of orders affect decoding."""
        self.low_delay, self.references = low_delay, references
        self.start = self.end = start
        self.kept: list[int] = []  # the frames that later groups may refer to, the oldest first

    def next_group(self, count: int, is_open: bool = False) -> list[Slot]:
        """The slots of the next `count` frames, in coding order. An open group leads up to a key frame."""
        first, self.end = self.end, self.end + count
        slots = []
        if first == self.start:
            slots, self.kept, first = [Slot(first, 0)], [first], first + 1
        if self.low_delay:
            return slots + [self._next_in_line(order) for order in range(first, self.end)]
        last, past = self.end - 1, self.kept[::-1]
        if is_open:
            slots += self._bisect(past, [self.end], 1)
            self.kept = []
        elif first <= last:
            between = list(self._bisect(past, [last], 1))
            slots += [self._slot(last, 0, past, []), *between]
            self.kept = [first - 1, *[slot.order for slot in between[:1]], last]
        return slots

    def _next_in_line(self, order: int) -> Slot:
        references = tuple(reversed(self.kept))
        older = [each for each in self.kept if (each - self.start) % (LOW_DELAY_PERIOD // 2) == 0]
        self.kept = [*older[-3:], order]
        layer = _LOW_DELAY_LAYERS[(order - self.start) % LOW_DELAY_PERIOD]
        return Slot(order, layer, (references, references))

    def _slot(self, order: int, layer: int, past: Sequence[int], future: Sequence[int]) -> Slot:
        """`past` and `future` are the frames above this one in the hierarchy, the nearest first."""
        return Slot(order, layer, ((*past, *future)[: self.references], (*future, *past)[: self.references]))

    def _bisect(self, past: list[int], future: list[int], layer: int) -> Iterator[Slot]:
        """Splits at powers of two, which leaves most frames midway between their references."""
        gap = future[0] - past[0]
        if gap > 1:
            middle = past[0] + (1 << (gap - 1).bit_length() - 1)
            yield self._slot(middle, max(layer, TOP_LAYER + 1 - (gap - 1).bit_length()), past, future)
            yield from self._bisect(past, [middle, *future], layer + 1)
            yield from self._bisect([middle, *past], future, layer + 1)
