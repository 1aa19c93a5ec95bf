"""SEDA's operations. Model files that list none have these, so they must stay as they are."""

from typing import Any

from segcodec.codec.networks.operations import QUERIES, Form, Graph, Kind, Operation
from segcodec.kernels.attention import SCALE_SCORES

MAX_STAGES = 8
INPUTS = {"samples": Form("pppp" + "e" * 8), "coding": Form("e" * 8)}
RESULT = Form("peeee")  # corrections to luma, U and V, and two channels that nothing reads
_STATE, _FILTERS, _CORRECTIONS, _POOLED = "p" * 8, "p" * 16, "p" * 4, "p" * 4


class _Builder:
    """Each method returns the name of the map that it makes."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []

    def add(self, name: str, kind: Kind, *sources: str, **settings: Any) -> str:
        self.operations.append(Operation(name, kind, sources, **settings))
        return name

    def convolve(self, name: str, channels: str, *sources: str, **settings: Any) -> str:
        return self.add(name, Kind.CONVOLVE, *sources, channels=channels, **settings)

    def measure(self, name: str, source: str, state: str) -> str:
        return self.convolve(name, _STATE, self.add(f"{source}_sizes", Kind.MAGNITUDE, source), state)

    def block(self, number: int, state: str) -> str:
        spread = self.convolve(f"spread{number}", _STATE, state, radius=1, rectified=True)
        return self.convolve(f"merge{number}", _STATE, spread, state)

    def excite(self, filters: str, state: str, attends: bool) -> tuple[str, str]:
        squeezed = self.convolve("squeeze", _POOLED, self.add("means", Kind.POOL, state), rectified=True)
        scores = self.convolve("excite", _STATE + "e" * SCALE_SCORES, squeezed)
        state = self.add("gated", Kind.GATE, state, scores)
        if not attends:
            return filters, state
        heads = self.add("heads", Kind.ATTEND, self.convolve("query", QUERIES, state), scores)
        return self.convolve("integrate", _FILTERS, heads, filters), self.measure("notice", heads, state)


def seda_graph(stages: int, attends: bool) -> Graph:
    net, corrections = _Builder(), list[str]()
    filters, state = (
        net.convolve("filters", _FILTERS, "samples", radius=1),
        net.convolve("blocks", _STATE, "coding"),
    )
    for stage in range(stages):
        if stage:
            filters = net.convolve(f"refilter{stage}", _FILTERS, *corrections, filters, radius=1)
        state = net.block(2 * stage, net.measure(f"measure{stage}", filters, state))
        if stage == 0:
            filters, state = net.excite(filters, state, attends)
        state = net.block(2 * stage + 1, state)
        weighed = net.add(
            f"weighed{stage}", Kind.MULTIPLY, net.convolve(f"weigh{stage}", _FILTERS, state), filters
        )
        corrections = [net.convolve(f"collect{stage}", _CORRECTIONS, weighed, *corrections)]
    net.convolve("output", RESULT.channels, *corrections, radius=1)
    return Graph(INPUTS, net.operations)


def is_seda(graph: Graph) -> bool:
    stages, attends = graph.count(Kind.MULTIPLY), graph.count(Kind.ATTEND) > 0
    return 0 < stages <= MAX_STAGES and graph.operations == seda_graph(stages, attends).operations
