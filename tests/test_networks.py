"""The interpreter and the model files, for any network."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from segcodec.codec import SegcodecError
from segcodec.codec.networks.interpreter import start_program
from segcodec.codec.networks.model import Model, Weights, read_model, shipped_model
from segcodec.codec.networks.network import Network
from segcodec.codec.networks.operations import Graph, Kind, Operation
from segcodec.codec.networks.seda import INPUTS
from segcodec.codec.weights import weights_path
from segcodec.kernels.convolution import MAX_WEIGHT
from segcodec.kernels.maps import UNIT, channels_of, set_channels


def random_layer(random, shape, mirrored, extreme=False):
    """The weights of the first `mirrored` input groups are shared among the mirror images."""
    size = shape.weights
    weights = random.integers(-MAX_WEIGHT, MAX_WEIGHT + 1, size, np.int8)
    if extreme:  # where instructions that add products saturate
        weights[0:4], weights[4:8] = MAX_WEIGHT, -MAX_WEIGHT
    grouped = weights.reshape(size[0] // 4, 2, 2, size[1] // 4, 2, 2, *size[2:])[:, :, :, :mirrored]
    grouped[:, 0, 1] = np.flip(grouped[:, 0, 0], (3, 5))
    grouped[:, 1] = np.flip(grouped[:, 0], (3, 5))
    shifts = random.choice([0, 3, 14], size[0]) if extreme else random.integers(7, 11, size[0])
    return Weights(weights, random.integers(-9999, 9999, size[0], np.int32), shifts.astype(np.int32))


def by_numpy(operation, layer, first, second=None):
    """An operation as docs/seda.md states it, on [row, column, channel]."""
    height, width, count = first.shape
    if operation.kind == Kind.CONVOLVE:
        padded = np.pad(first, [(operation.radius,) * 2] * 2 + [(0, 0)]).astype(float)
        taps = np.ndindex(layer.weights.shape[2:])
        sums = sum(padded[y : y + height, x : x + width] @ layer.weights[..., y, x].T for y, x in taps)
        values = np.floor((sums + layer.bias) / 2.0**layer.shifts + 0.5) + (0 if second is None else second)
        return np.clip(values, *((0, 255) if operation.rectified else (-128, 127)))
    if operation.kind == Kind.POOL:
        means = [
            [first[y : y + UNIT, x : x + UNIT].mean((0, 1)) for x in range(0, width, UNIT)]
            for y in range(0, height, UNIT)
        ]
        return np.floor(np.array(means) + 0.5)
    if operation.kind == Kind.MAGNITUDE:
        values = abs(first)
    elif operation.kind == Kind.MULTIPLY:
        values = first * np.clip(second / 16, -1, 1)
    else:
        gates = np.round(128 * (0.5 + 1 / (1 + np.exp(-second / 16)))) / 128
        values = first * gates.repeat(UNIT, 0).repeat(UNIT, 1)[:height, :width, :count]
    return np.clip(np.floor(values + 0.5), -128, 127)


def check_against_numpy(model, device, random, width, height, top=0, bottom=128, extreme=False):
    network, maps = Network(model, device), {}
    room = network.workspace()
    for name, form in INPUTS.items():
        own, maps[name] = getattr(room.tile, name), random.integers(-128, 128, (height, width, form.count))
        if extreme:
            maps[name][:, : width // 2 + 1] = 127
        own.width, own.height = width, height
        set_channels(own, maps[name] + 128)
    for each in model.graph.operations:
        maps[each.name] = by_numpy(each, model.layers.get(each.name), *(maps[name] for name in each.sources))
    start_program(room.program, width, height, top, bottom)
    network.run(room.program)
    result = channels_of(room.program.result) - 128 * model.graph.result.signed
    assert (result[top:bottom] == maps[each.name][top:bottom]).all()


@pytest.mark.parametrize("device", ["cpu", "cpu:0"], ids=["kernel", "torch"])
@given(
    width=st.sampled_from([1, 15, 32, 33, 100, 128]),
    height=st.integers(1, 5),
    radius=st.integers(0, 1),
    groups=st.sampled_from([2, 8, 16]),
    mirrored=st.sampled_from([0, 3, 4, 6]),
    rectified=st.booleans(),
    extreme=st.booleans(),
)
def test_a_convolution_is_exact(device, width, height, radius, groups, mirrored, rectified, extreme):
    random = np.random.default_rng(width)
    graph = Graph(INPUTS, [Operation("only", Kind.CONVOLVE, ("samples",), "p" * groups, radius, rectified)])
    model = Model.listed(graph, {"only": random_layer(random, graph.shapes["only"], mirrored, extreme)})
    check_against_numpy(model, device, random, width, height, extreme=extreme)


def test_the_shipped_layers_take_the_mirror_basis():
    layers = Network(shipped_model(2)).layers
    assert [layers[name].pairs for name in ("filters", "refilter1", "spread0")] == [2, 2, 4]


def random_operations(random):
    """Maps of 32 channels, which read any earlier ones, so that buffers are shared in every way."""
    operations, signed, unsigned = [], [], ["samples"]
    for name in map(str, range(16)):
        kind = Kind(random.choice(4, p=[0.6, 0.15, 0.15, 0.1])) if signed else Kind.CONVOLVE
        first, second = random.choice(signed[-4:] or [""], 2)
        if kind == Kind.CONVOLVE:
            source, rectified = random.choice([*signed[-2:], unsigned[-1]]), bool(random.random() < 0.2)
            sources = (source, second) if second and random.random() < 0.6 else (source,)
            operations.append(Operation(name, kind, sources, "p" * 8, int(random.integers(2)), rectified))
        elif kind == Kind.POOL:
            operations.append(Operation(f"means{name}", kind, (second,)))
            operations.append(Operation(f"scores{name}", Kind.CONVOLVE, (f"means{name}",), "p" * 9, 1))
            operations.append(Operation(name, Kind.GATE, (first, f"scores{name}")))
        else:
            operations.append(Operation(name, kind, (first, second)[: 1 + (kind == Kind.MULTIPLY)]))
        (unsigned if operations[-1].rectified else signed).append(name)
    return operations


@settings(max_examples=25)
@given(seed=st.integers(0, 999), width=st.integers(1, 40), height=st.integers(20, 70), top=st.integers(0, 19))
def test_any_network_gives_the_rows_that_are_wanted(seed, width, height, top):
    random = np.random.default_rng(seed)
    graph = Graph(INPUTS, random_operations(random))
    layers = {
        name: random_layer(random, shape, 8 * random.integers(2)) for name, shape in graph.shapes.items()
    }
    check_against_numpy(
        Model.listed(graph, layers), "cpu", random, width, height, top, random.integers(20, 99)
    )


def listed_light():
    return Model.listed(shipped_model(1).graph, shipped_model(1).layers)


def test_a_file_keeps_its_operations_and_its_id(tmp_path):
    save_file(listed_light().tensors, tmp_path / "model")
    listed, unlisted = read_model(tmp_path / "model"), read_model(weights_path("seda-light"))
    assert listed.graph.operations == unlisted.graph.operations
    assert listed.id == listed_light().id != unlisted.id


def assert_refused(path, tensors, message):
    save_file(tensors, path)
    with pytest.raises(SegcodecError, match=f"is not a model.*{message}"):
        read_model(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda all: all.pop("output.bias"), "weights of output"),
        (lambda all: all.update({"filters.weights": all["filters.weights"][:8]}), "weights of filters"),
        (lambda all: all.update({"filters.weights": all["filters.weights"] | 127}), "weights of filters"),
        (lambda all: all.update({"filters.shifts": all["filters.shifts"] + 30}), "weights of filters"),
        (lambda all: all.update({"filters.bias": all["filters.bias"].astype("f4")}), "weights of filters"),
        (lambda all: all.update({"other.bias": all["filters.bias"]}), "no operation uses"),
        (lambda all: all.update(operations=np.frombuffer(b"[" * 99999, np.uint8)), "not a JSON list"),
        (lambda all: all.update(operations=np.full(9, 255, np.uint8)), "not a JSON list"),
        (lambda all: all.clear(), "lists no operations"),
    ],
)
def test_wrong_tensors_are_refused(tmp_path, change, message):
    tensors = shipped_model(1).tensors
    change(tensors)
    assert_refused(tmp_path / "model", tensors, message)


def test_so_is_another_kind_of_file(tmp_path):
    (tmp_path / "text").write_text("weights")
    with pytest.raises(SegcodecError, match="not a safetensors file"):
        read_model(tmp_path / "text")


def many_maps(operations):
    wide = {"kind": "convolve", "sources": ["coding"], "channels": "p" * 32}
    operations += [wide | {"name": f"wide{index}"} for index in range(20)]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("filters", {"kind": "upsample"}, "later release"),
        ("filters", {"stride": 2}, "later release"),
        ("filters", {"radius": 2}, "do not suit"),
        ("filters", {"radius": True}, "malformed"),
        ("filters", {"channels": "pq"}, "malformed"),
        ("filters", {"channels": "pe"}, "do not suit"),
        ("filters", {"channels": "p" * 33}, "do not suit"),
        ("filters", {"sources": []}, "do not suit"),
        ("filters", {"sources": [["samples"]]}, "malformed"),
        ("filters", {"sources": ["filters"]}, "earlier maps"),
        ("filters", {"name": "samples"}, "new name"),
        ("filters", {"name": "\x1b[2J"}, "letters"),
        ("merge0", {"sources": ["spread0", "filters"]}, "do not suit"),
        ("merge0", {"sources": ["spread0", "spread0"]}, "do not suit"),
        ("filters_sizes", {"radius": 1}, "do not suit"),
        ("gated", {"sources": ["filters", "excite"]}, "do not suit"),
        ("gated", {"sources": ["merge0", "merge0"]}, "do not suit"),
        ("heads", {"sources": ["gated", "excite"]}, "do not suit"),
        ("weighed0", {"sources": ["weigh0", "gated"]}, "do not suit"),
        ("output", {"channels": "p"}, "does not make corrections"),
        (None, list.clear, "1 to 256 operations"),
        (None, lambda operations: operations.extend(operations * 20), "1 to 256 operations"),
        (None, lambda operations: operations.append(3), "malformed"),
        (None, many_maps, "channels at once"),
    ],
)
def test_wrong_operations_are_refused(tmp_path, name, change, message):
    operations = json.loads(listed_light().listing)
    if name:
        next(each for each in operations if each["name"] == name).update(change)
    else:
        change(operations)
    listing = np.frombuffer(json.dumps(operations).encode(), np.uint8)
    assert_refused(tmp_path / "model", listed_light().tensors | {"operations": listing}, message)
