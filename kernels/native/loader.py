"""Finds units in the cache, has the missing ones compiled, and links them into this process."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import platformdirs
from llvmlite import binding

from segcodec.kernels.native import progress, usable_cores
from segcodec.kernels.native.fingerprint import object_name, target_machine
from segcodec.kernels.native.functions import Compiled, Unit
from segcodec.kernels.native.objects import read_object

MAX_COMPILERS = 8
UNITS_PER_COMPILER = 4  # a compiler process takes as long to start as this many units take to compile

_lock = threading.Lock()


def link_packages(*packages: str) -> None:
    """Links every imported unit of these packages in one go, so that one progress bar covers them."""
    link(unit for unit in Unit.defined if unit.name.startswith(packages))


def link(roots: Iterable[Unit]) -> None:
    """Makes these units, and all that they call, callable."""
    with _lock:
        units = _unlinked(roots)
        if not units:
            return
        codes = _read_objects(units, _cache_folder())
        if missing := [unit for unit in units if unit not in codes]:
            codes |= _compile(missing)
        engine = _engine()
        for code in codes.values():
            engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        addresses = {unit: engine.get_function_address(unit.name) for unit in units}
        for unit, address in addresses.items():
            unit.bind(address)
        if os.environ.get("SEGCODEC_PERF_MAP"):
            _write_perf_map(addresses, codes)


def _unlinked(roots: Iterable[Unit]) -> list[Unit]:
    seen: dict[Compiled, None] = {}
    waiting: list[Compiled] = list(roots)
    while waiting:
        compiled = waiting.pop()
        if compiled not in seen and not (isinstance(compiled, Unit) and compiled.entry):
            seen[compiled] = None
            waiting += [used for used in compiled.globals_used().values() if isinstance(used, Compiled)]
    return [compiled for compiled in seen if isinstance(compiled, Unit)]


@cache
def _engine() -> binding.ExecutionEngine:
    return binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())


@cache
def _private_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="segcodec-")


@cache
def _cache_folder() -> Path:
    """The user's cache; where that cannot be created, a folder that lasts as long as this process."""
    folder = Path(os.environ.get("SEGCODEC_CACHE_DIR") or platformdirs.user_cache_dir("segcodec"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return Path(_private_folder().name)
    return folder.absolute()


def _read_objects(units: list[Unit], folder: Path) -> dict[Unit, bytes]:
    """The machine code of those that have an intact file."""
    return {unit: code for unit in units if (code := read_object(folder / object_name(unit)))}


def _compile(units: list[Unit]) -> dict[Unit, bytes]:
    """Their machine code, which is also left in the cache unless that is read-only."""
    import filelock

    folder = _cache_folder() if os.access(_cache_folder(), os.W_OK) else Path(_private_folder().name)
    progress.report(0, len(units))
    with filelock.FileLock(folder / "lock"):  # a second process waits, and then finds the work done
        found = _read_objects(units, folder)
        _run_compilers([unit for unit in units if unit not in found], folder)
    codes = _read_objects(units, folder)
    if stale := [unit.name for unit in units if unit not in codes]:
        raise RuntimeError(f"the source of {stale[0]} changed while it was being compiled")
    return codes


def _run_compilers(units: list[Unit], folder: Path) -> None:
    waiting = sorted(units, key=lambda unit: unit.name)  # neighbours share inline functions
    finished: list[Unit] = []
    turn = threading.Lock()

    def feed_one_compiler(end: int) -> None:
        command = [sys.executable, "-P", "-m", "segcodec.kernels.native.compiler", str(folder)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True) as compiler:
            assert compiler.stdin and compiler.stdout
            while True:
                with turn:
                    if not waiting:
                        return
                    unit = waiting.pop(end)
                print(unit.name, file=compiler.stdin, flush=True)
                if not compiler.stdout.readline():
                    waiting.clear()
                    raise RuntimeError(f"could not compile {unit.name}")
                with turn:
                    finished.append(unit)
                    progress.report(len(finished), len(units))

    count = min(usable_cores(), MAX_COMPILERS, -(-len(units) // UNITS_PER_COMPILER))
    with ThreadPoolExecutor(max(count, 1)) as pool:
        try:
            list(pool.map(feed_one_compiler, [-(number % 2) for number in range(count)]))
        finally:
            waiting.clear()
    progress.report(max(len(units), 1), max(len(units), 1))


def _write_perf_map(addresses: dict[Unit, int], codes: dict[Unit, bytes]) -> None:
    """Tells Linux perf which unit lies where."""
    with open(f"/tmp/perf-{os.getpid()}.map", "a") as file:
        for unit, address in addresses.items():
            sections = binding.ObjectFileRef.from_data(codes[unit]).sections()
            size = sum(section.size() for section in sections if section.is_text())
            print(f"{address:x} {size:x} {unit.name}", file=file)
