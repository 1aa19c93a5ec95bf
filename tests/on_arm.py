"""Checks on an emulated Arm that the bytes are the same: python tests/on_arm.py FOLDER [CPU...].

For each CPU it runs the tests of the primitives and of conformance, and compares encodes with this machine's.
It needs Debian's qemu-user, and Debian's Python must be of the same minor version as this one. An arm64
Python, its packages and the compiled kernels are kept in FOLDER.
"""

import argparse
import os
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from segcodec.kernels.native import fingerprint

CPUS = {"cortex-a53": (), "neoverse-n1": ("dotprod",), "max": ("dotprod", "i8mm")}  # as qemu names them
PACKAGES = (
    "click filelock hypothesis llvmlite numba numpy platformdirs pytest rich safetensors zlib-ng".split()
)
PYTHON = "{}.{}".format(*sys.version_info)
TESTS = Path(__file__).parent
SELECTED = "test_vector or each_stream or tables or hashes[0]"  # the first 40 random streams only
ENCODES = {
    "fast": {"preset": "fast", "gop": "low-delay"},
    "medium": {"qp": 24},
    "slow": {"preset": "slow", "qp": 30},
    "lossless": {"lossless": True},
}


def run(*command, **environment):
    subprocess.run(list(map(str, command)), env=os.environ | environment, check=True)


def install(folder):
    """Unpacks the packages in the folder, and leaves this machine's own alone."""
    for name in ("lists", "archives"):
        (folder / "apt" / name / "partial").mkdir(parents=True, exist_ok=True)
    (folder / "apt" / "status").touch()
    apt = ["apt-get", "-qq", "-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64"]
    apt += [f"-oDir::{name}={folder}/apt" for name in ("State", "Cache")]
    apt += [f"-oDir::State::status={folder}/apt/status"]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", f"python{PYTHON}", "libstdc++6")
    for package in folder.glob("apt/archives/*.deb"):
        run("dpkg", "--extract", package, folder / "root")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    pip += [f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 35)]
    run(*pip, "--target", folder / "site", *(f"{name}=={version(name)}" for name in PACKAGES))


def emulated_python(folder, cpu):
    root = folder / "root"
    return ["qemu-aarch64", "-cpu", cpu, "-L", str(root), f"{root}/usr/bin/python{PYTHON}"]


def write_streams(folder, prefix):
    from segcodec.codec import EncoderSettings, encode, open_video

    for name, fields in ENCODES.items():
        stream = folder / f"{prefix}-{name}.sgc"
        stream.unlink(missing_ok=True)
        with open_video(folder / "source.y4m") as video:
            encode(video, video.format, stream, EncoderSettings(**fields))


def cross_compile(triple, name, features):
    """This machine's stand-in for the compiler process, which is many times slower when emulated."""
    fingerprint.target_triple, fingerprint.target_cpu = lambda: triple, lambda: (name, features)
    fingerprint.binding.initialize_all_targets()
    fingerprint.binding.initialize_all_asmprinters()
    from segcodec.kernels.native import compiler

    compiler.main(Path(sys.argv[-1]))


def check(folder, cpu, host_command):
    """Runs under emulation. Without a command for this machine's Python, it also compiles there."""
    import pytest

    found = tuple(filter(fingerprint.has_feature, CPUS["max"]))
    assert found == CPUS[cpu], f"{cpu} seems to have {found}"
    target = fingerprint.target_triple(), *fingerprint.target_cpu()
    crossing = [*host_command, "-c", f"import on_arm; on_arm.cross_compile{target}"]
    script = folder / "python"
    script.write_text(
        f'#!/bin/sh\nexec {shlex.join(crossing if host_command else emulated_python(folder, cpu))} "$@"\n'
    )
    script.chmod(0o755)
    sys.executable = str(script)  # which the loader starts its compilers with
    tests = [str(TESTS / f"test_{name}.py") for name in ("vector", "conformance")]
    assert pytest.main(["-q", "-p", "no:cacheprovider", "-k", SELECTED, *tests]) == 0
    write_streams(folder, cpu)
    for name in ENCODES:
        ours, theirs = ((folder / f"{prefix}-{name}.sgc").read_bytes() for prefix in (cpu, "host"))
        assert ours == theirs, f"the {name} encode differs"
    print(f"{cpu} {found}: the same bytes")


def main():
    from clips import real_clip, write_clip

    from segcodec.codec import VideoFormat

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("cpus", nargs="*", default=CPUS, help=", ".join(CPUS))
    parser.add_argument("--compile-there", action="store_true", help="run the compiler under emulation too")
    arguments = parser.parse_args()
    folder = arguments.folder
    if not (folder / "site").exists():
        install(folder)
    (folder / "source.y4m").unlink(missing_ok=True)
    write_clip(folder / "source.y4m", *real_clip(9, VideoFormat(56, 200), "bikes"))
    write_streams(folder, "host")
    paths = f"{TESTS}:{TESTS.parent.parent}"
    host_command = [] if arguments.compile_there else ["env", f"PYTHONPATH={paths}", sys.executable]
    for cpu in arguments.cpus:
        code = f"import on_arm; on_arm.check(on_arm.Path({str(folder)!r}), {cpu!r}, {host_command})"
        run(
            *emulated_python(folder, cpu),
            *("-c", code),
            PYTHONPATH=f"{paths}:{folder / 'site'}",
            SEGCODEC_CACHE_DIR=str(folder / ("cache" if host_command else "own-cache")),
        )


if __name__ == "__main__":
    main()
