"""The cache of machine code, and code for other CPUs."""

import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from clips import real_clip, write_clip
from streams import run_python

from segcodec.codec import VideoFormat
from segcodec.kernels.native.fingerprint import target_cpu
from segcodec.kernels.native.objects import read_object, write_object

MODULE = """
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import Record, table

STEP = 1
TENS = table([10, 20])

class Box(Record):
    value: int

@inline
def doubled(value: int) -> int:
    return 2 * value

@unit
def leaf(value: int) -> int:
    return value + STEP + TENS[1]

@unit
def root(box: Box) -> int:
    "Gives 31 for 5."
    return leaf(doubled(box.value))
"""
# Prints the result, and the units that this process had compiled.
SCRIPT = """
import sys, sample
from segcodec.kernels.native import loader, progress
compiled, run = [], loader._run_compilers
loader._run_compilers = lambda units, folder: (compiled.extend(units), run(units, folder))
reports = []
with progress.report_to(lambda *report: reports.append(report)):
    print(sample.root(sample.Box(value=5)), *sorted(unit.__name__ for unit in compiled))
assert "numba" not in sys.modules and (not compiled or reports[-1] == (len(compiled),) * 2)
"""


@pytest.fixture
def run_sample(tmp_path):
    """Returns the sample module's result, followed by the names of the units that had to be compiled."""
    (tmp_path / "sample.py").write_text(MODULE)

    def run(before="", cache=tmp_path / "cache"):
        environment = {
            "PYTHONPATH": tmp_path,
            "SEGCODEC_CACHE_DIR": str(cache),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        return run_python("-c", before + SCRIPT, **environment).strip()

    return run


def edit(folder, old, new):
    source = (folder / "sample.py").read_text()
    assert old in source
    (folder / "sample.py").write_text(source.replace(old, new))


def test_an_edit_rebuilds_only_what_it_changes(run_sample, tmp_path):
    assert run_sample() == "31 leaf root"
    assert run_sample() == "31"
    for old, new, expected in [
        ('"Gives 31 for 5."', '"Another docstring."\n    # and a comment', "31"),
        ("STEP = 1", "STEP = 2", "32 leaf"),
        ("[10, 20]", "[10, 30]", "42 leaf"),
        ("value + STEP", "value - STEP", "38 leaf"),
        ("2 * value", "3 * value", "43 root"),
        ("    value: int\n", "    first: int\n    value: int\n", "43 root"),
        ("leaf(value: int)", "leaf(value: float)", "43 leaf root"),
    ]:
        edit(tmp_path, old, new)
        assert run_sample() == expected


def test_two_processes_starting_at_once_compile_once(run_sample):
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(run_sample, ["", ""])) == ["31", "31 leaf root"]


def test_a_cache_that_cannot_be_created_is_done_without(run_sample, tmp_path):
    assert run_sample(cache=tmp_path / "sample.py" / "cache") == "31 leaf root"


def test_a_read_only_cache_is_used_and_left_alone(run_sample, tmp_path):
    run_sample()
    files = set((tmp_path / "cache").iterdir())
    edit(tmp_path, "STEP = 1", "STEP = 2")
    # Permissions would not stop root, as whom CI runs.
    assert (
        run_sample("import os; os.access = lambda path, mode: not str(path).endswith('cache')") == "32 leaf"
    )
    assert set((tmp_path / "cache").iterdir()) == files


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, other: b"",
        lambda data, other: data[: len(data) // 2],
        lambda data, other: bytes(len(data)),
        lambda data, other: data[:70] + bytes([data[70] ^ 1]) + data[71:],
        lambda data, other: other,
    ],
    ids=["empty", "truncated", "zeroed", "one bit", "another unit"],
)
def test_a_damaged_file_is_not_taken_for_code(damage, tmp_path):
    path, other, code = tmp_path / "one.o", tmp_path / "other.o", bytes(range(200))
    write_object(path, code), write_object(other, code[::-1])
    assert read_object(path) == code
    path.write_bytes(damage(path.read_bytes(), other.read_bytes()))
    assert read_object(path) is None


def test_damaged_files_are_compiled_again(run_sample, tmp_path):
    run_sample()
    (leaf,), (root,) = ((tmp_path / "cache").glob(f"{name}-*") for name in ("leaf", "root"))
    leaf.write_bytes(b"")
    root.write_bytes(root.read_bytes()[:300])
    assert run_sample() == "31 leaf root"
    assert run_sample() == "31"


def test_a_function_outside_the_dialect_is_named(run_sample, tmp_path):
    edit(tmp_path, "value + STEP", "value + TENS")
    with pytest.raises(AssertionError, match="could not compile sample:leaf"):
        run_sample()


def encode_elsewhere(source, stream, **environment):
    run_python(
        "-m", "segcodec.cli", "encode", source, "-o", stream, "--qp", 24, "--preset", "slow", **environment
    )
    return Path(stream).read_bytes()


@pytest.fixture(scope="module")
def sample_stream(tmp_path_factory):
    """A clip's path, and its stream's."""
    folder = tmp_path_factory.mktemp("native")
    source = write_clip(folder / "source.y4m", *real_clip(9, VideoFormat(104, 72)))
    encode_elsewhere(source, folder / "host.sgc")
    return source, folder / "host.sgc"


def test_decoding_needs_no_encoder_code(sample_stream):
    script = """
import sys
from segcodec.codec import decode
from segcodec.kernels.native.functions import Unit
with decode(sys.argv[1]) as video:
    assert len(list(video)) == 9
print(*sys.modules, *(unit.name for unit in Unit.defined if unit.entry))
"""
    names = run_python("-c", script, sample_stream[1]).split()
    assert "segcodec.codec.walk:code_unit" in names
    unwanted = ("segcodec.codec.encoder", "segcodec.kernels.temporal", "numba", "torch")
    assert not [name for name in names if name.startswith(unwanted)]


@pytest.mark.parametrize(("cpu", "features"), [("generic", ""), ("haswell", "+sse2,+avx2")])
def test_other_cpus_give_the_same_stream_and_pictures(cpu, features, sample_stream, tmp_path):
    if features and (platform.machine() not in ("x86_64", "AMD64") or "+avx2" not in target_cpu()[1]):
        pytest.skip("this CPU cannot run that code")
    (source, stream), environment = sample_stream, {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    assert encode_elsewhere(source, tmp_path / "other.sgc", **environment) == stream.read_bytes()
    run_python("-m", "segcodec.cli", "verify", stream, **environment)  # against the pictures' checksums
