"""What the comparisons share: running programs, choosing settings, and keeping results."""

import argparse
import hashlib
import json
import os
import platform
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

Record = dict[str, Any]
Knob = Sequence[str]  # flags that exclude each other, the likeliest to be best first
T = TypeVar("T")

QUIRE = "Quire"
GENAI = "OpenVINO GenAI"
CLOSE_CALL = 0.75  # the lower of two scores over the higher


class Failure(Exception):
    """A program could not do what it was asked."""


@dataclass(frozen=True)
class Finished:
    command: str
    output: str
    errors: str
    peak_bytes: int


def spell(command: Sequence[object]) -> str:
    """Spells a command without the folders of its files."""
    return shlex.join(word.name if isinstance(word, Path) else str(word) for word in command)


def reap(process: subprocess.Popen[bytes]) -> int:
    """Waits for a process, and returns its peak resident bytes, mapped files included."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * 1024


def execute(*command: object, check: bool = True) -> Finished:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen([str(word) for word in command], stdout=output, stderr=errors)
        try:
            peak = reap(process)
        finally:
            process.kill()
        output.seek(0)
        errors.seek(0)
        texts = [stream.read().decode(errors="replace") for stream in (output, errors)]
    if check and process.returncode:
        raise Failure(f"{spell(command)}: status {process.returncode}: {last_words(texts[1])}")
    return Finished(spell(command), texts[0], texts[1], peak)


def last_words(log: str) -> str:
    return " ".join(log.strip().splitlines()[-2:])[-300:]


def json_lines(text: str) -> list[Record]:
    return [json.loads(line) for line in text.splitlines()]


def digest(*files: Path) -> str:
    """Tells builds apart, even those that do not know their version."""
    return hashlib.sha256(b"".join(file_digest(file) for file in files)).hexdigest()[:12]


def file_digest(file: Path) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def machine() -> Record:
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = cpu.get("flags", cpu.get("Features", "")).split()
    return {
        "processor": cpu.get("model name", platform.machine()),
        "family": f"{cpu.get('cpu family', '?')}.{cpu.get('model', '?')}",
        "cores": len(os.sched_getaffinity(0)),
        "features": [flag for flag in flags if re.match("avx|amx|fma|f16c|asimd|sve|i8mm", flag)],
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "system": f"{platform.system()} {platform.release()}",
    }


def tune(knobs: Sequence[Knob], score: Callable[[list[str]], float]) -> Record:
    """Changes one knob at a time, keeping each change that raises the score.

    Noise only slows a trial, so a setting has the score of its best, and both sides of a close
    call get a second.
    """
    trials: dict[str, list[float]] = {}
    failures: dict[str, str] = {}

    def attempt(choice: list[str]) -> float:
        """Returns the best of its trials so far."""
        flags = " ".join(choice).split()
        scores = trials.setdefault(" ".join(flags), [])
        try:
            scores.append(score(flags))
        except Failure as failure:
            scores.append(0)
            failures[" ".join(flags)] = str(failure)
        return max(scores)

    best = [knob[0] for knob in knobs]
    highest = attempt(best)
    for i, knob in enumerate(knobs):
        for flag in knob[1:]:
            choice = [*best[:i], flag, *best[i + 1 :]]
            result = attempt(choice)
            if min(result, highest) > CLOSE_CALL * max(result, highest):
                highest, result = attempt(best), attempt(choice)
            if result > highest:
                best, highest = choice, result
    if not highest:
        raise Failure(next(iter(failures.values()), "every trial scored 0"))
    return {"flags": " ".join(best).split(), "trials": trials, "failures": failures}


def in_turn(programs: Sequence[T], turn: int) -> list[T]:
    """Lets another program go first in each round."""
    first = turn % len(programs)
    return [*programs[first:], *programs[:first]]


class Results:
    """A file of JSON lines that only grows. The lines of one invocation share a start time."""

    def __init__(self, path: Path) -> None:
        self.path, self.started = path, datetime.now(UTC).isoformat(timespec="milliseconds")
        self.records = json_lines(path.read_text()) if path.exists() else []

    def add(self, kind: str, **fields: Any) -> None:
        self.records.append({"kind": kind, "started": self.started, **fields})
        with self.path.open("a") as file:
            print(json.dumps(self.records[-1]), file=file)

    def find(self, kind: str, **fields: Any) -> list[Record]:
        wanted = {"kind": kind, **fields}.items()
        return [r for r in self.records if all(r.get(key) == value for key, value in wanted)]

    def latest(self, kind: str, **fields: Any) -> list[Record]:
        """Finds those of the last invocation that has any, since only they took turns."""
        found = self.find(kind, **fields)
        return [record for record in found if record["started"] == found[-1]["started"]]

    def settings(self, search: Callable[[], Record], again: bool, **key: Any) -> list[str]:
        """Recalls a peer's best flags, or searches for them."""
        if again or not self.find("settings", **key):
            self.add("settings", **key, **search())
        return list(self.find("settings", **key)[-1]["flags"])


def distinct(records: Iterable[Record], key: str) -> list[Any]:
    return list(dict.fromkeys(record[key] for record in records))


def spread(values: Sequence[float], digits: int = 1) -> str:
    middle, low, high = (f"{f(values):,.{digits}f}" for f in (statistics.median, min, max))
    return f"{middle} ({low}–{high})" if len(values) > 1 else f"{middle} (once)"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |")
    print()


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def named_path(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not name or not path or name in (QUIRE, GENAI):
        raise argparse.ArgumentTypeError(f"{text} is not a peer's NAME=PATH")
    return name, existing(path)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("quire", type=existing)
    parser.add_argument("results", type=Path, help="the file of JSON lines to append to")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    return parser
