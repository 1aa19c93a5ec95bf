"""How the packages may depend on each other, and on optional libraries."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from segcodec.codec.extras import EXTRAS

ROOT = Path(__file__).parents[1]
LAYERS = ("cli", "bench", "codec", "kernels")  # each imports only from those after it
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def imports(layer):
    """(file, module) of every import statement, wherever it stands."""
    for path in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                parent = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.relative_to(ROOT), parent + alias.name) for alias in node.names)


def names(requirements):
    return {re.match(r"[\w-]+", text)[0].lower().replace("_", "-") for text in requirements}


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_layers_import_one_way(layer):
    above = tuple(f"segcodec.{name}." for name in LAYERS[: LAYERS.index(layer)])
    assert [(path, module) for path, module in imports(layer) if f"{module}.".startswith(above)] == []


def test_so_do_the_codecs_parts():
    shared = "video weights format container syntax recon networks walk chunk lossless"
    rank = {name: number for number, name in enumerate(f"{shared} decoder encoder api training".split())}
    uses = {(path.parts[1].removesuffix(".py"), module) for path, module in imports("codec")}
    edges = {(own, module.split(".")[2]) for own, module in uses if module.startswith("segcodec.codec.")}
    upwards = {(own, other) for own, other in edges if rank.get(other, -1) > rank.get(own, len(rank))}
    assert upwards == {("format", "container")}  # only for the header's type
    assert not {("syntax", "recon"), ("recon", "syntax")} & edges


def test_every_imported_library_is_a_dependency_or_in_the_extra_that_messages_name():
    libraries = {module.partition(".")[0] for layer in LAYERS for _, module in imports(layer)}
    comes_with = {"llvmlite": "numba", "distributed": "dask"}
    providers = packages_distributions()
    for library in libraries - {"segcodec", *sys.stdlib_module_names}:
        extra = PROJECT["optional-dependencies"][EXTRAS[library]] if library in EXTRAS else []
        packages = [comes_with[library]] if library in comes_with else providers.get(library, [library])
        assert names(packages) & names(extra or PROJECT["dependencies"]), library


@pytest.mark.parametrize(
    ("arguments", "module"),
    [
        ("train seda . -o a.safetensors", "torch"),
        ("train partition . -o a.safetensors", "torch_geometric"),
        ("bench . -o out -c ssf2020", "compressai"),
        ("compare a.y4m b.y4m --metrics all,kid", "lpips"),
        ("play a.sgc", "pygame"),
        ("poses a.mp4 -o poses", "mediapipe"),
    ],
)
def test_a_missing_extra_is_named_in_one_line(segcodec, monkeypatch, arguments, module):
    monkeypatch.setitem(sys.modules, module, None)
    (line,) = segcodec(*arguments.split(), status=1).stderr.splitlines()
    assert line.endswith(f"pip install 'segcodec[{EXTRAS[module]}]'")
