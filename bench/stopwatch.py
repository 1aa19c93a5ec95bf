"""Run a command, and write down what it cost: python stopwatch.py COST.json COMMAND...

A child's peak memory starts at its parent's, so a large process cannot measure a small one. This
script stands between them, and imports next to nothing.
"""

import json
import os
import signal
import sys
import time

CLOCK_VARIABLE = "BENCH_CLOCK"  # names a file in which the command may put its own times


def main(report: str, *command: str) -> int:
    clock = f"{report}.clock"
    start = time.perf_counter()
    try:
        child = os.posix_spawnp(command[0], command, {**os.environ, CLOCK_VARIABLE: clock})
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os.kill(child, signal.SIGKILL))
    _, status, usage = os.wait4(child, 0)
    cost = {
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "wall_seconds": time.perf_counter() - start,
        "peak_mib": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    }
    if os.path.exists(clock):
        with open(clock) as file:
            cost |= json.load(file)
    with open(report, "w") as file:
        json.dump(cost, file)
    code = os.waitstatus_to_exitcode(status)
    if code < 0:
        sys.exit(f"{command[0]} was killed by signal {-code}")
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
