"""Made-up tracks to go with a clip. Their packets are noise, as a stream never looks inside them."""

import heapq
from fractions import Fraction
from random import Random

from segcodec.codec import Attachment, Chapter, Extras, Packet, Track

SOUND = Track(
    1, "audio", "aac", Fraction(1, 8000), Fraction(-1, 7), b"\x15\x88", "eng", ("default",), (), 8000, "mono"
)
SUBTITLES = Track(4, "subtitle", "subrip", Fraction(1, 1000), language="fra", tags=(("title", "caf\udce9"),))
EXTRAS = Extras(
    (SOUND, SUBTITLES),
    (Chapter(Fraction(0), Fraction(3, 2), (("title", "One"),)), Chapter(Fraction(3, 2), Fraction(3))),
    (Attachment("font.ttf", "font/ttf", bytes(range(256))),),
    (("title", "A day\x1b[2J out"), ("location", "+48.8584+002.2945/")),
    (("language", "eng"),),
    Fraction(-1, 10),
)


def some_packets(seconds):
    """Sound for so long, and three subtitles: a short one, a long one, and one that stays."""
    random = Random(0)
    sound = [
        Packet(1, pts, 256, random.randbytes(random.randint(20, 60)))
        for pts in range(0, int(seconds * 8000), 256)
    ]
    sound[-1] = sound[-1]._replace(padding=100, key=False, side_data=(("new_extradata", b"x"),))
    subtitles = [Packet(4, 100, 200, b"short"), Packet(4, 400, 2000, b"long"), Packet(4, 2500, 0, b"stays")]
    return list(
        heapq.merge(sound, [each for each in subtitles if each.pts < 1000 * seconds], key=EXTRAS.time_of)
    )


def interleaved(frames, format, packets, delay=0):
    """In order of time, or with the packets so many seconds late."""
    timed = [(format.time_of(frame, index), frame) for index, frame in enumerate(frames)]
    late = [(EXTRAS.time_of(packet) + delay, packet) for packet in packets]
    return [item for _, item in heapq.merge(late, timed, key=lambda pair: pair[0])]


def apart(items):
    """(frames, packets)"""
    items = list(items)
    packets = [item for item in items if isinstance(item, Packet)]
    return [item for item in items if not isinstance(item, Packet)], packets


def by_track(packets):
    return sorted(packets, key=lambda packet: packet.track)
