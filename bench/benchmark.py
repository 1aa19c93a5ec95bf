"""A whole benchmark: run the encoders, add the stored points, and compare each with the anchor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from segcodec.bench.clips import Clip
from segcodec.bench.contestants.base import Contestant, Structure
from segcodec.bench.contestants.learned import Ssf2020
from segcodec.bench.contestants.spec import STORED, Stored, parse
from segcodec.bench.deltas import Delta, summarize
from segcodec.bench.metrics import treatments
from segcodec.bench.points import Point
from segcodec.bench.runner import Outcome, Progress, Runner, machine
from segcodec.codec.errors import SegcodecError

DEFAULT_ENCODERS = ("x265-medium", "segcodec")


@dataclass(frozen=True)
class Plan:
    """The first encoder is the anchor."""

    encoders: Sequence[Contestant | Stored]
    structure: Structure
    metrics: Sequence[str]
    stored: Sequence[Point]
    jobs: int

    @classmethod
    def from_specs(
        cls,
        specs: Sequence[str],
        structure: Structure,
        metrics: Sequence[str],
        stored: Sequence[Point],
        jobs: int,
    ) -> "Plan":
        """If the specs name none of the stored encoders, they all take part."""
        encoders = [parse(spec, structure) for spec in specs or DEFAULT_ENCODERS]
        names = list(dict.fromkeys(point.encoder for point in stored))
        wanted = [encoder.encoder for encoder in encoders if isinstance(encoder, Stored)]
        for name in wanted:
            if name not in names:
                known = (
                    f"the stored encoders are {', '.join(names)}"
                    if names
                    else "name their file with --points"
                )
                raise SegcodecError(f"there are no stored points for {name!r}; {known}")
        if not wanted:
            encoders += [Stored(STORED + name, name) for name in names]
        labels = [encoder.label for encoder in encoders]
        for label in labels:
            if labels.count(label) > 1:
                raise SegcodecError(f"two encoders are called {label}; name one, as in LABEL=x265-medium")
        return cls(encoders, structure, metrics, stored, jobs)


@dataclass(frozen=True)
class Results:
    plan: Plan
    clips: Sequence[Clip]
    outcome: Outcome
    points: Sequence[Point]  # measured and stored
    deltas: Sequence[Delta]
    notes: Sequence[str]

    @property
    def encoders(self) -> list[str]:
        return [encoder.label for encoder in self.plan.encoders]

    @property
    def anchor(self) -> str:
        return self.encoders[0]

    @property
    def conditions(self) -> str:
        return f"{self.plan.structure}; {self.plan.jobs} at a time on {machine()}"


def run_benchmark(
    plan: Plan, clips: Sequence[Clip], cache: Path, progress: Progress, notes: Sequence[str] = ()
) -> Results:
    stored, notes = [], list(notes)
    for encoder in plan.encoders:
        if isinstance(encoder, Stored):
            points, remarks = _stored_points(encoder, plan, clips)
            stored += points
            notes += remarks
        elif isinstance(encoder, Ssf2020) and plan.structure.gop == "random-access":
            notes.append(f"{encoder.label} cannot reorder frames; --gop low-delay is the fair comparison")
    contestants = [encoder for encoder in plan.encoders if isinstance(encoder, Contestant)]
    outcome = Runner(cache, plan.structure, plan.metrics, plan.jobs).run(clips, contestants, progress)
    notes += outcome.skipped
    notes += [
        f"{clip.name}: {note}"
        for clip in clips
        for note in treatments(clip.format, clip.frames, plan.metrics)
    ]
    points = outcome.points + stored
    labels = [encoder.label for encoder in plan.encoders]
    return Results(plan, clips, outcome, points, summarize(clips, labels, points, labels[0]), notes)


def _stored_points(encoder: Stored, plan: Plan, clips: Sequence[Clip]) -> tuple[list[Point], list[str]]:
    """Points count only if they are for as many frames and, where the file says, the same structure."""
    points, notes = [], []
    for clip in clips:
        wanted = (encoder.encoder, clip.name.casefold())
        found = [point for point in plan.stored if (point.encoder, point.clip.casefold()) == wanted]
        structure = str(plan.structure.at(clip.format.fps))
        fit = [p for p in found if p.frames == clip.frames and p.structure in ("", structure)]
        points += [replace(point, clip=clip.name, encoder=encoder.label) for point in fit]
        if not fit:
            other = f"; it has {found[0].frames} frames {found[0].structure}".rstrip() if found else ""
            notes.append(f"{encoder.label} has no points for {clip.frames} frames of {clip.name}{other}")
    if plan.structure != Structure() and any(not point.structure for point in points):
        notes.append(f"the file does not say that {encoder.label} was measured with {plan.structure}")
    return points, notes
