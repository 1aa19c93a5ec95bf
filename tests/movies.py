"""Files with sound, subtitles and tags from FFmpeg's own muxers, and what FFmpeg finds in a file."""

from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
from clips import moving_clip

from segcodec.codec import VideoFormat, create_video, open_video
from segcodec.codec.video.pixels import to_picture

FORMAT = VideoFormat(32, 16, fps=25)
FRAMES = moving_clip(FORMAT, 12)
ASS_HEADER = (
    b"[Script Info]\nScriptType: v4.00+\n\n[V4+ Styles]\nFormat: Name, Fontname, Fontsize\n"
    b"Style: Default,Arial,16\n\n[Events]\n"
    b"Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
)
CUES = [(200, 1000, "<i>Grüß</i> dich"), (1200, 1900, "Two")]  # milliseconds


def tune(times):
    """A rising tone, so that no shift of it is like another."""
    return 0.5 * np.sin(2 * np.pi * (200 + 150 * times) * times)


def make_movie(path, sound=("aac",), *, seconds=2, delays=(0, 0), cues=(), extra=None, **options):
    """`delays` are of the picture and the sound. `extra` may add to the container, and give more packets."""
    with av.open(path, "w", container_options=options) as container:
        picture = container.add_stream("libx264", 25, {"preset": "veryfast"}, width=32, height=16)
        tracks = [container.add_stream(codec, 48000, layout="mono", bit_rate=96000) for codec in sound]
        for track, language in zip(tracks, ["eng", "deu"], strict=False):
            track.metadata["language"] = language
        packets = _cue_packets(container, cues) if cues else []
        packets += (extra and extra(container)) or []
        for index in range(25 * seconds):
            frame = to_picture(FRAMES[index % len(FRAMES)], FORMAT)
            frame.pts = index + round(25 * delays[0])
            packets += picture.encode(frame)
        packets += picture.encode()
        for track in tracks:
            for start in range(0, 48000 * seconds, 4800):
                samples = tune(np.arange(start, start + 4800) / 48000).astype(np.float32)
                frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
                frame.sample_rate, frame.time_base = 48000, Fraction(1, 48000)
                frame.pts = start + round(48000 * delays[1])
                packets += track.encode(frame)
            packets += track.encode()
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def _cue_packets(container, cues):
    timed_text = container.format.name in ("mp4", "mov")
    stream = container.add_stream("mov_text" if timed_text else "subrip", time_base=Fraction(1, 1000))
    stream.cctx.subtitle_header, stream.metadata["language"] = ASS_HEADER, "fra"
    packets = []
    for start, end, text in cues:
        plain = text.replace("<i>", "").replace("</i>", "").encode()
        packet = av.Packet(len(plain).to_bytes(2) + plain if timed_text else text.encode())
        packet.pts = packet.dts = start
        packet.duration, packet.time_base, packet.stream = end - start, Fraction(1, 1000), stream
        packets.append(packet)
    return packets


def copy_movie(source, target, **options):
    with open_video(source, **options) as video, create_video(target, video.format, video.extras) as writer:
        for item in video.with_packets():
            writer.write(item)
    return target


def probe(path):
    """All times count from the first picture's, which is `start`."""
    with av.open(path) as container:
        sound = [
            SimpleNamespace(
                codec=each.cctx.codec.canonical_name, language=each.language, packets=[], frames=[]
            )
            for each in container.streams.audio
        ]
        pictures, cues = [], []
        for packet in container.demux():
            stream = packet.stream
            if stream is container.streams.video[0]:
                pictures += [picture.time for picture in packet.decode()]
            elif stream.type == "audio":
                track = sound[container.streams.audio.index(stream)]
                track.frames += packet.decode()
                if packet.size:
                    track.packets.append((float(packet.pts * packet.time_base), bytes(packet)))
            elif stream.type == "subtitle" and packet.size:
                times = [
                    float(ticks * packet.time_base) for ticks in (packet.pts, packet.pts + packet.duration)
                ]
                cues += [(*times, line.dialogue.decode()) for line in packet.decode()]
        start = pictures[0]
        for track in sound:
            track.times = np.array([time - start for time, _ in track.packets])
            track.packets = [data for _, data in track.packets]
            track.start = track.frames[0].time - start
            resampler = av.AudioResampler("flt", "mono", 48000)
            runs = [run for frame in track.frames for run in resampler.resample(frame)]
            track.samples = np.concatenate([run.to_ndarray()[0] for run in runs])

        def at(seconds):
            return round(float(seconds) - start, 3)

        return SimpleNamespace(
            start=start,
            pictures=[at(time) for time in pictures],
            sound=sound,
            cues=[(at(begin), at(end), text) for begin, end, text in cues],
            chapters=[
                (at(each["start"] * each["time_base"]), at(each["end"] * each["time_base"]), each["metadata"])
                for each in container.chapters()
            ],
            tags={name.lower(): value for name, value in container.metadata.items()},
        )


def lateness(track, offset):
    """By how many milliseconds the tune is late, if it should begin `offset` seconds after the picture."""
    middle = len(track.samples) // 2
    expected = tune(track.start - offset + np.arange(middle - 1200, middle + 10800) / 48000)
    return (1200 - np.argmax(np.correlate(expected, track.samples[middle : middle + 9600]))) / 48
