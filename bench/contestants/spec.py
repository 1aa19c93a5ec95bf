"""How the user names an encoder: [LABEL=]KIND[-PRESET][@RATE,RATE,...] [ARGUMENT...]."""

import re
import shlex
from dataclasses import dataclass

from segcodec.bench.clips import printable
from segcodec.bench.contestants.base import QPS, Contestant, Structure
from segcodec.bench.contestants.learned import Ssf2020
from segcodec.bench.contestants.libav import X264, X265, Libav, SvtAv1
from segcodec.bench.contestants.own import Segcodec
from segcodec.bench.contestants.reference import Hm, Vvenc, find_executable
from segcodec.bench.deltas import MIN_RATES
from segcodec.codec.errors import SegcodecError
from segcodec.codec.settings import EncoderSettings

STORED = "stored:"
_LIBAV: dict[str, type[Libav]] = {"x264": X264, "x265": X265, "svtav1": SvtAv1}
_KINDS = ("segcodec", *_LIBAV, "vvenc", "hm", "ssf2020")
_SPEC = re.compile(r"(?P<kind>\w+)(?:-(?P<preset>\w+))?(?:@(?P<rates>\S*))?(?:\s+(?P<words>.*))?", re.DOTALL)


@dataclass(frozen=True)
class Stored:
    """An encoder whose points are read from a file."""

    label: str
    encoder: str


def parse(text: str, structure: Structure) -> Contestant | Stored:
    label, spec = _split_label(text.strip())
    if spec.startswith(STORED):
        return Stored(label or printable(spec), spec.removeprefix(STORED))
    match = _SPEC.fullmatch(spec)
    if not match or match["kind"] not in _KINDS:
        raise SegcodecError(
            f"unknown encoder {spec!r}; the encoders are {', '.join(_KINDS)} and {STORED}NAME"
        )
    try:
        words = tuple(shlex.split(match["words"] or ""))
    except ValueError:
        raise SegcodecError(f"a quote is not closed in {spec!r}") from None
    rates = tuple(match["rates"].split(",")) if match["rates"] is not None else ()
    if not all(re.fullmatch(r"\d+(\.\d+)?", rate) for rate in rates):
        raise SegcodecError(f"the rates in {spec!r} must be numbers, as in @22,27,32,37")
    name = re.split(r"[@\s]", spec)[0]
    contestant = _build(label, name, match["kind"], match["preset"], rates, words, structure)
    if len(set(contestant.settings)) < max(MIN_RATES, len(contestant.settings)):
        raise SegcodecError(f"{spec!r} needs {MIN_RATES} or more rates, all different")
    return contestant


def _split_label(text: str) -> tuple[str, str]:
    """An equals sign after an encoder's name and a space belongs to an argument."""
    label, sign, spec = text.partition("=")
    first = re.match(r"(\w+)\S*\s+\S", label)
    if not sign or text.startswith(STORED) or (first and first[1] in _KINDS):
        return "", text
    return printable(label.strip()), spec.strip()


def _build(
    label: str,
    name: str,
    kind: str,
    preset: str | None,
    rates: tuple[str, ...],
    words: tuple[str, ...],
    structure: Structure,
) -> Contestant:
    def named(shown: tuple[str, ...]) -> str:
        return label or printable(" ".join((name, *shown)))

    if kind == "segcodec":
        flags = ("--preset", EncoderSettings(preset=preset).preset, *words) if preset else words
        return Segcodec(named(words), rates or QPS, flags)
    if kind in _LIBAV:
        libav = _LIBAV[kind]
        return libav(named(words), rates or libav.default_settings, preset or libav.default_preset, words)
    if kind == "vvenc":
        executable = find_executable(words[0] if words else "vvencapp")
        return Vvenc(named(words[1:]), rates or QPS, executable, words[1:], preset or "medium")
    if preset:
        raise SegcodecError(f"{kind} has no presets; give it a name as in {name}={kind}")
    if kind == "hm":
        if len(words) < 2:
            raise SegcodecError("hm needs its files, as in 'hm TAppEncoder encoder_randomaccess_main10.cfg'")
        hm = Hm(named(words[2:]), rates or QPS, find_executable(words[0]), words[1:])
        hm.check_structure(structure)
        return hm
    if words and rates:
        raise SegcodecError("ssf2020 takes either qualities from its zoo or checkpoints, not both")
    return Ssf2020(named(()), words or rates or ("2", "4", "6", "8"), checkpoints=bool(words))
