"""What every test shares. Clips come from clips.py, which any test can import."""

import os

import pytest
from click.testing import CliRunner
from hypothesis import settings

from segcodec.cli.main import main

os.environ["OMP_NUM_THREADS"] = "1"  # on a busy machine, torch's threads spend minutes waiting for each other
pytest.register_assert_rewrite("clips", "streams")

# The same examples on every run, and no deadline, as a first call may compile.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture
def segcodec(tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run
