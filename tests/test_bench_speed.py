"""The kernel benchmark and the profile by stage. Their figures are never judged."""

import re

import pytest
from click.testing import CliRunner
from clips import real_clip, write_clip

from segcodec.bench import kernels, stages
from segcodec.bench.kernel_loops import Kernel
from segcodec.bench.replay import Step, replay


def test_every_kernel_gets_a_row():
    result = CliRunner().invoke(kernels.main, ["--milliseconds", "0"], catch_exceptions=False)
    rows = result.stdout.splitlines()[2:]
    assert len(rows) == len(Kernel) - 1 and all(row.endswith(")") for row in rows)


def test_each_stage_is_found_on_the_side_that_has_it(tmp_path):
    clip = write_clip(tmp_path / "a.y4m", *real_clip(5))
    result = CliRunner().invoke(stages.main, [str(clip), "--preset", "fast"], catch_exceptions=False)
    found = {row[:18].strip(): ("%" in row[18:36], "%" in row[36:]) for row in result.stdout.splitlines()[2:]}
    for stage in ("Lookahead", "Temporal filter", "Search"):
        assert found[stage] == (True, False)
    assert found["Block syntax"] == found["Loop filters"] == (True, True)
    assert found["CDEF search"] == found["ALF search"] == (True, False) and found["Reconstruction"][1]


@pytest.mark.parametrize(
    ("arguments", "message"), [(["missing.y4m"], "missing.y4m"), (["a.y4m", "--qp", "99"], "QP")]
)
def test_bad_input_to_the_profile_gets_a_message(arguments, message):
    result = CliRunner().invoke(stages.main, arguments, catch_exceptions=False)
    assert result.exit_code == 1 and message in result.stderr


def test_the_replay_keeps_to_dependencies_cores_and_the_gil():
    first = Step((0, 0), [], [0.0, 1.0])
    compiled, python = (
        [first, *(Step((0, 1), [first], times) for _ in range(4))] for times in ([0, 2, 0], [2])
    )
    assert [replay(compiled, cores) for cores in (1, 2, 4, 8)] == [9, 5, 3, 3]
    assert replay(python, 4) == 9


def test_more_cores_can_be_simulated(tmp_path):
    clip = write_clip(tmp_path / "a.y4m", *real_clip(5))
    result = CliRunner().invoke(stages.main, [str(clip), "--cores", "4"], catch_exceptions=False)
    gains = re.findall(r"Simulated speed-up: (\S+) on 2, (\S+) on 4", result.stdout)
    assert len(gains) == 2 and all(1 <= float(two) <= 2 and 1 <= float(four) <= 4 for two, four in gains)
