"""Fails if a wheel lacks a file of the packages: python .ci/check_wheel.py WHEEL, in the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

tracked = subprocess.check_output(["git", "ls-files", "-z"], text=True).split("\0")
packages = tuple(f"{marker.parent}/" for marker in Path().glob("*/__init__.py"))
shipped = set(zipfile.ZipFile(sys.argv[1]).namelist())
if missing := [name for name in tracked if name.startswith(packages) and f"segcodec/{name}" not in shipped]:
    sys.exit(f"The wheel lacks {', '.join(missing)}")
