"""Runs a module with the decoder built under AddressSanitizer: python tests/sanitizer.py MODULE ARG...

Every load and store is then checked against the bounds of its NumPy array, stack block or table. It needs
gcc, and the `opt` of llvmlite's LLVM, on the PATH or named by SEGCODEC_OPT.
"""

import ctypes
import hashlib
import os
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from llvmlite import binding

import segcodec.codec.decoder.sequence  # noqa: F401
from segcodec.kernels.native.fingerprint import object_name, target_cpu
from segcodec.kernels.native.functions import Unit

OPT = os.environ.get("SEGCODEC_OPT", "opt")


def build(library):
    from segcodec.kernels.native.compiler import optimised_module

    cpu, features = target_cpu()
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(cpu, features, opt=2, reloc="pic", codemodel="small")
    whole, *others = map(optimised_module, Unit.defined)
    for module in others:
        whole.link_in(module)
    marked = re.sub(r"^(attributes #\d+ = \{)", r"\1 sanitize_address", str(whole), flags=re.MULTILINE)
    command = [OPT, "-passes=asan", "-asan-use-after-return=never", "-S"]
    checked = subprocess.run(command, input=marked, stdout=subprocess.PIPE, text=True, check=True).stdout
    checked = re.sub(r"^!llvm.module.flags.*", "", checked, flags=re.MULTILINE)
    assert checked.count("__asan_report_") > len(Unit.defined)
    library.with_suffix(".o").write_bytes(machine.emit_object(binding.parse_assembly(checked)))
    subprocess.run(
        ["gcc", "-shared", "-fsanitize=address", library.with_suffix(".o"), "-o", library], check=True
    )


def main():
    name = hashlib.sha256(" ".join(map(object_name, Unit.defined)).encode()).hexdigest()[:16]
    library = Path(tempfile.gettempdir(), f"segcodec-checked-{name}.so")
    if "asan" not in os.environ.get("LD_PRELOAD", ""):
        if not library.exists():
            build(library)
        runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
        options = "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16:redzone=256:handle_segv=1"
        os.execve(
            sys.executable, sys.orig_argv, os.environ | {"LD_PRELOAD": runtime, "ASAN_OPTIONS": options}
        )
    loaded = ctypes.CDLL(str(library))
    for unit in Unit.defined:
        unit.bind(ctypes.cast(loaded[unit.name], ctypes.c_void_p).value)
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
