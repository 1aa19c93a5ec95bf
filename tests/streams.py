"""Coding clips with the core alone, without the container. Also runs Python in another process."""

import os
import subprocess
import sys
from pathlib import Path

from segcodec.codec import EncoderSettings
from segcodec.codec.decoder.sequence import Decoder
from segcodec.codec.encoder.observer import NOBODY
from segcodec.codec.encoder.sequence import encode_groups, stream_header

PATIENCE = 1200  # seconds: enough for a cold compile on a busy machine, and still an end to a hang


def encoded(frames, format, observer=NOBODY, **settings):
    """(header, groups, reconstruction), at the fast preset and on one thread unless told otherwise."""
    settings = EncoderSettings(**{"preset": "fast", "threads": 1} | settings)
    results = list(encode_groups(frames, format, settings, observer=observer))
    recon = [frame for _, shown in results for frame in shown]
    return stream_header(format, settings), [group for group, _ in results], recon


def decoded(header, groups, threads=1):
    return [frame for _, frames in Decoder(header, threads).groups(groups) for frame in frames]


def size_of(groups):
    return sum(len(payload) for group in groups for payload in group.payloads)


def run_python(*arguments, **environment):
    """What another Python prints. It can import the tests' modules, and must succeed."""
    paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH"), environment.pop("PYTHONPATH", None)]
    environment |= {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}
    command = [sys.executable, "-X", "faulthandler", *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, f"{done.stdout[-300:]}\n{done.stderr}"
    return done.stdout
