"""Prints each dependency at its lowest allowed version: python .ci/lowest_versions.py [EXTRA...]."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for group in (project["dependencies"], *(project["optional-dependencies"][name] for name in sys.argv[1:])):
    for requirement in group:
        print(requirement.replace(">=", "=="))
