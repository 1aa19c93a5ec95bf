"""Running the encodes in parallel, and keeping each result so that it is never measured twice.

A job's folder in the cache is named for all that could change its stream. It appears whole or not
at all, so an interrupted run leaves nothing that a later one could misread.
"""

import hashlib
import json
import platform
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from filelock import FileLock, Timeout
from llvmlite.binding import get_host_cpu_name

from segcodec.bench import metrics, perceptual, process
from segcodec.bench.clips import Clip, Source, write_video
from segcodec.bench.contestants.base import Contestant, Structure, Task, digest_of
from segcodec.bench.crops import Spot
from segcodec.bench.points import Point
from segcodec.codec.errors import SegcodecError

Progress = Callable[[str, int, int], None]  # what is going on, jobs done, jobs in all
WARM_UP_SIDE, WARM_UP_FRAMES = 64, 3
# The modules whose code decides a score. When one changes, the cached streams are scored again.
_MEASURING = (
    "backbones clips crops distributions metrics perceptual process runner similarity stopwatch vmaf".split()
)


def machine() -> str:
    return f"{platform.system()} {platform.machine()} ({get_host_cpu_name()})"


@dataclass(frozen=True)
class Job:
    clip: Clip
    contestant: Contestant
    version: str
    task: Task
    folder: Path

    def __str__(self) -> str:
        return f"{self.contestant.label} at {self.task.setting} on {self.clip.name}"


@dataclass
class Outcome:
    points: list[Point] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    originals: dict[str, Path] = field(default_factory=dict)  # each clip's own crop
    skipped: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    reused: int = 0


class Runner:
    """Good for one run."""

    def __init__(self, cache: Path, structure: Structure, chosen: Sequence[str], jobs: int) -> None:
        self.cache, self.structure, self.metrics, self.jobs = cache.absolute(), structure, chosen, jobs
        self.scratch = self.cache / "scratch"
        measuring = (Path(__file__).with_name(f"{name}.py") for name in _MEASURING)
        self.scores_name = f"scores-{digest_of(measuring)}.json"
        self._stop = threading.Event()
        self._staging = threading.Lock()
        self._staged: dict[str, Spot] = {}

    def run(self, clips: Sequence[Clip], contestants: Sequence[Contestant], progress: Progress) -> Outcome:
        outcome = Outcome(versions={contestant.label: contestant.version() for contestant in contestants})
        jobs = []
        for clip in clips:
            for contestant in contestants:
                if reason := contestant.refusal(clip.format):
                    outcome.skipped.append(f"{contestant.label} skips {clip.name}: {reason}")
                    continue
                version = outcome.versions[contestant.label]
                jobs += [self._job(clip, contestant, version, setting) for setting in contestant.settings]
        with self._own_cache():
            pending = list({job.folder: job for job in jobs if not self._done(job)}.values())
            self._warm_up(pending, progress)
            outcome.failures = self._run_all(pending, progress)
            done = [job for job in jobs if self._done(job)]
            outcome.points = [self._point(job) for job in done]
        outcome.originals = {job.clip.name: job.folder / "original.png" for job in done}
        outcome.reused = len({job.folder for job in jobs}) - len(pending)
        return outcome

    def _job(self, clip: Clip, contestant: Contestant, version: str, setting: str) -> Job:
        task = Task.of(clip, self.structure, setting)
        commands = (contestant.encode_command(task), contestant.decode_command(task))
        key = json.dumps([clip.digest, version, commands, machine(), platform.node()], default=str)
        return Job(
            clip, contestant, version, task, self.cache / hashlib.sha256(key.encode()).hexdigest()[:32]
        )

    @contextmanager
    def _own_cache(self) -> Iterator[None]:
        self.cache.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.cache / "lock").acquire(timeout=0)
        except Timeout:
            raise SegcodecError(f"another benchmark is running in {self.cache.parent}") from None
        with lock:
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir(exist_ok=True)
            try:
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def _done(self, job: Job) -> bool:
        path = job.folder / self.scores_name
        return path.exists() and set(self.metrics) <= set(json.loads(path.read_bytes())["metrics"])

    def _point(self, job: Job) -> Point:
        encoded = json.loads((job.folder / "encode.json").read_bytes())
        scores = json.loads((job.folder / self.scores_name).read_bytes())
        wanted = {score for metric in self.metrics for score in metrics.METRICS[metric]}
        values = {name: value for name, value in scores["means"].items() if name in wanted}
        for side, costs in (("encode", encoded["costs"]), ("decode", scores["costs"])):
            values |= {f"{side}_{name}": value for name, value in costs.items()}
        size = _stream(job, job.folder).stat().st_size
        names = (job.clip.name, job.clip.frames, job.contestant.label, job.task.setting)
        return Point(*names, size, values, str(job.task.structure), crop=job.folder / "decoded.png")

    def _warm_up(self, jobs: Sequence[Job], progress: Progress) -> None:
        """Code a few small frames untimed, to fill the compile cache. A wrong flag also shows here."""
        kinds = {(job.contestant, job.clip.format.pix_fmt): job for job in jobs if job.contestant.compiles}
        for job in kinds.values():
            progress(f"Warming up {job.contestant.label}", 0, len(jobs))
            format = replace(job.task.format, width=WARM_UP_SIDE, height=WARM_UP_SIDE)
            noise = [np.random.default_rng(0).integers(256, size=shape) for shape in format.plane_shapes]
            frames = [tuple(np.roll(p, t).astype(format.dtype) for p in noise) for t in range(WARM_UP_FRAMES)]
            with self._workspace(job) as task:
                task = replace(task, format=format, frames=len(frames), source=task.recon.with_stem("source"))
                write_video(task.source, format, frames)
                try:
                    process.run(job.contestant.encode_command(task))
                    process.run(job.contestant.decode_command(task))
                except SegcodecError as error:
                    raise SegcodecError(f"{job.contestant.label}: {error}") from None

    def _run_all(self, jobs: Sequence[Job], progress: Progress) -> list[str]:
        if jobs and set(self.metrics) & set(perceptual.NAMES):
            import torch

            torch.set_num_threads(1)  # more would slow the encodes that are being timed
        failures = []
        left = Counter(job.clip.digest for job in jobs)
        pool = ThreadPoolExecutor(self.jobs)
        try:
            futures = {pool.submit(self._run, job): job for job in jobs}
            progress("Coding", 0, len(jobs))
            for done, future in enumerate(as_completed(futures), 1):
                job = futures[future]
                try:
                    future.result()
                except SegcodecError as error:
                    failures.append(f"{job}: {error}")
                left[job.clip.digest] -= 1
                if not left[job.clip.digest]:
                    self._raw_copy(job.clip).unlink(missing_ok=True)
                progress("Coding", done, len(jobs))
        finally:
            self._stop.set()
            pool.shutdown(cancel_futures=True)
        return sorted(failures)

    def _raw_copy(self, clip: Clip) -> Path:
        return self.scratch / f"{clip.digest}.yuv"

    def _stage(self, clip: Clip) -> Spot:
        """Every encoder reads the same raw file, so that none is charged for unpacking the clip."""
        with self._staging:
            if clip.digest not in self._staged:
                with clip.source.open() as (format, frames):
                    write_video(self._raw_copy(clip), format, frames)
                raw = Source.raw(self._raw_copy(clip), format)
                if Clip.read(raw, clip.name).digest != clip.digest:
                    raise SegcodecError(f"{clip.source.path} changed during the benchmark")
                self._staged[clip.digest] = Spot.most_detailed(raw, clip.frames)
            return self._staged[clip.digest]

    @contextmanager
    def _workspace(self, job: Job) -> Iterator[Task]:
        with TemporaryDirectory(dir=self.scratch) as name:
            folder = Path(name)
            (folder / "kept").mkdir()
            yield replace(
                job.task,
                source=self._raw_copy(job.clip),
                stream=_stream(job, folder / "kept"),
                recon=folder / "recon.yuv",
                decoded=folder / "decoded.yuv",
            )

    def _run(self, job: Job) -> None:
        spot = self._stage(job.clip)
        with self._workspace(job) as task:
            if not job.folder.exists():
                self._encode(job, task)
            self._score(job, replace(task, stream=_stream(job, job.folder)), spot)

    def _encode(self, job: Job, task: Task) -> None:
        costs = self._run_unchanged(job, job.contestant.encode_command(task))
        if not task.stream.exists():
            raise SegcodecError("the encoder wrote no stream")
        recon = digest_of([task.recon]) if task.recon.exists() else None
        task.recon.unlink(missing_ok=True)
        (task.stream.parent / "encode.json").write_text(json.dumps({"costs": costs, "recon": recon}))
        task.stream.parent.rename(job.folder)

    def _score(self, job: Job, task: Task, spot: Spot) -> None:
        costs = self._run_unchanged(job, job.contestant.decode_command(task))
        recon = json.loads((job.folder / "encode.json").read_bytes())["recon"]
        if recon and recon != digest_of([task.decoded]):
            raise SegcodecError("the decoded video differs from the encoder's reconstruction")
        if (size := task.decoded.stat().st_size) != task.source.stat().st_size:
            raise SegcodecError(f"{size // task.format.frame_bytes} of {task.frames} frames were decoded")
        source, decoded = (Source.raw(path, task.format) for path in (task.source, task.decoded))
        means = metrics.compare(source, decoded, self.metrics).means
        spot.save(source, job.folder / "original.png")
        spot.save(decoded, job.folder / "decoded.png")
        draft = task.decoded.with_name("scores.json")
        draft.write_text(json.dumps({"metrics": self.metrics, "means": means, "costs": costs}))
        draft.replace(job.folder / self.scores_name)

    def _run_unchanged(self, job: Job, command: process.Command) -> dict[str, float]:
        """Someone may edit the encoder meanwhile, and the result would be filed under the old code."""
        costs = process.run(command, self._stop)
        if job.contestant.version() != job.version:
            raise SegcodecError("the encoder changed during the benchmark")
        return costs


def _stream(job: Job, folder: Path) -> Path:
    return folder / f"stream{job.contestant.suffix}"
