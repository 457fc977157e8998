"""Runs a case with Quire or a peer, so that each does the same work.

A run is a record with its command, its samples in tokens a second, and its peak resident bytes.
"""

import json
import re
from pathlib import Path
from typing import Protocol

from measuring import GENAI, QUIRE, Failure, Knob, Record, digest, execute, json_lines, machine
from model_cases import LATENT, SLICES, Case, weights_of

REPEATS = 2  # on one fill of the cache, where a program can


class Runner(Protocol):
    name: str
    build: str

    def describe(self, model: Path) -> Record: ...
    def reads(self, model: Path) -> bool: ...
    def knobs(self, model: Path, case: Case) -> list[Knob]: ...
    def run(self, model: Path, case: Case, flags: list[str], repeats: int) -> Record: ...


def lengths(case: Case) -> list[object]:
    prefill = case.tokens if case.phase == "prefill" else 0
    return ["-p", prefill, "-n", case.tokens - prefill]


class Quire:
    name = QUIRE

    def __init__(self, program: Path, threads: int) -> None:
        self.program, self.threads, self.build = program, threads, digest(program)

    def describe(self, model: Path) -> Record:
        """Reads what the Go linker stamps on a binary."""
        stamps = re.findall(rb"\nbuild\tvcs\.(?:revision|modified)=\w+", self.program.read_bytes())
        return {"version": " ".join(dict.fromkeys(s.decode().split(".")[1] for s in stamps))}

    def reads(self, model: Path) -> bool:
        return True

    def knobs(self, model: Path, case: Case) -> list[Knob]:
        return []

    def run(self, model: Path, case: Case, flags: list[str], repeats: int) -> Record:
        done = execute(
            *(self.program, "bench", "model", "-m", model, *lengths(case), "-d", case.depth),
            *("-s", case.sequences, *["--shared"] * case.shared, "-r", repeats),
            *("--workers", self.threads, "--kv-type", "f16", "--json", *flags),
            *["--bf16-products"] * (weights_of(model.name) == "BF16"),
        )
        result: Record = json.loads(done.output)
        run = {"command": done.command, "peak_bytes": done.peak_bytes}
        if "peak_bytes" not in result:
            run["peak_includes"] = "the 512 MiB that the probe of bandwidth reads"
        return run | result


class LlamaCpp:
    """A folder with llama-bench and llama-batched-bench, of llama.cpp or of ik_llama.cpp.

    That of ik_llama.cpp also needs llama-sweep-bench, for prefill at a depth.
    """

    def __init__(self, name: str, folder: Path, threads: int) -> None:
        self.name, self.threads = name, threads
        self.single, self.batched = folder / "llama-bench", folder / "llama-batched-bench"
        self.build = digest(self.single, self.batched, *sorted(folder.glob("lib*.so")))
        self.usage = execute(self.single, "--help", check=False).output
        self.is_ik = "--run-time-repack" in self.usage

    def describe(self, model: Path) -> Record:
        return describe_llama(self.batched.parent, model, self.threads)

    def reads(self, model: Path) -> bool:
        return True

    def sweeps(self, case: Case) -> bool:
        return self.is_ik and case.phase == "prefill" and case.depth > 0

    def knobs_of_ik(self, model: Path, case: Case) -> list[Knob]:
        knobs: list[Knob] = [("-fa on", "-fa off"), ("-rtr", ""), ("", "-mqkv")]
        if case.sequences == 1 and not self.sweeps(case):
            knobs = [("-fa 1", "-fa 0"), ("-rtr 1", "-rtr 0"), ("-mqkv 0", "-mqkv 1")]
        if weights_of(model.name) == "F16" and "avx512_bf16" in machine()["features"]:
            del knobs[1]  # There it would repack the weights to bf16.
        if model.name.startswith(LATENT):
            knobs[-1] = ("-mla 3", "-mla 1")
        return knobs

    def knobs(self, model: Path, case: Case) -> list[Knob]:
        if self.is_ik:
            return self.knobs_of_ik(model, case)
        single = case.sequences == 1
        knobs: list[Knob] = [("-fa on", "-fa off")]
        if not weights_of(model.name).endswith("F16") and "--repack" in self.usage:
            knobs.append(("--repack 1", "--repack 0") if single else ("--repack", "--no-repack"))
        if not single:
            knobs.insert(0, ("-kvu", "-no-kvu") if case.shared else ("-no-kvu", "-kvu"))
        return knobs

    def run(self, model: Path, case: Case, flags: list[str], repeats: int) -> Record:
        common = ["-m", model, "-t", self.threads, "-ctk", "f16", "-ctv", "f16", "-ngl", 0, *flags]
        if self.sweeps(case):
            return self.run_sweep(common, case)
        if case.sequences == 1:
            return self.run_single(common, case, repeats)
        return self.run_batched(common, case, copies=not self.is_ik and "-kvu" not in flags)

    def run_single(self, common: list[object], case: Case, repeats: int) -> Record:
        work, cold, notes = lengths(case), 0, {}
        if case.depth and "--n-depth" in self.usage:
            work += ["-d", case.depth]
            notes["peak_includes"] = "the copy of the cache that llama-bench repeats from"
        elif case.depth:  # This times only the decoding too, but fills again for each repeat.
            work, repeats = ["-p", 0, "-n", 0, "-gp", f"{case.depth},{case.tokens}"], 1
        elif self.is_ik and case.phase == "prefill":
            cold = 1  # It warms up on one token, and the others on a whole prompt.
        done = execute(self.single, *common, *work, "-r", cold + repeats, "-o", "json")
        found = re.findall(r'"samples_ns": (\[.*?\])', done.output)
        if len(found) != 1:
            raise Failure(f"{done.command}: {len(found)} results")
        samples = [1e9 * case.tokens / time for time in json.loads(found[0])[cold:]]
        return {"command": done.command, "samples": samples, "peak_bytes": done.peak_bytes, **notes}

    def run_sweep(self, common: list[object], case: Case) -> Record:
        """Times each step of a prefill, of which the last is the case."""
        done = execute(
            *(self.single.with_name("llama-sweep-bench"), *common, "-c", case.depth + case.tokens),
            *("-ub", case.tokens, "-n", 1, "--output-format", "jsonl"),
        )
        steps = json_lines("\n".join(re.findall(r'\{"n_kv_max.*\}', done.output + done.errors)))
        samples = [step["speed_pp"] for step in steps if step["n_kv"] == case.depth]
        if not samples:
            raise Failure(f"{done.command}: no result")
        return {"command": done.command, "samples": samples, "peak_bytes": done.peak_bytes}

    def run_batched(self, common: list[object], case: Case, copies: bool) -> Record:
        """Gives the cache just the room it needs. Unless unified, it copies a shared prompt."""
        prompts = case.depth * case.sequences if copies else case.fill
        done = execute(
            *(self.batched, *common, "-c", prompts + case.sequences * case.tokens),
            *("-npp", case.depth, "-ntg", case.tokens),
            *("-npl", f"{case.sequences},{case.sequences}"),  # The first is to warm up.
            *["-pps"] * case.shared,
        )
        rows = re.findall(r"\|(?: *[\d.]+ \|){10}", done.output + done.errors)
        if len(rows) < 2:
            raise Failure(f"{done.command}: no result")
        rate = float(rows[-1].split("|")[8])  # S_TG
        return {"command": done.command, "samples": [rate], "peak_bytes": done.peak_bytes}


class GenAI:
    """The Python of an environment that has openvino-genai."""

    name = GENAI

    def __init__(self, python: Path, threads: int) -> None:
        self.command, self.threads = (python, Path(__file__).with_name("genai_batch.py")), threads
        self.build = execute(*self.command, "--version").output.strip()

    def describe(self, model: Path) -> Record:
        return {"version": self.build.partition("-")[0]}

    def reads(self, model: Path) -> bool:
        """It converts only the dense architectures."""
        return not model.name.startswith(SLICES)

    def knobs(self, model: Path, case: Case) -> list[Knob]:
        """The inputs of a quantized product may be rounded to 8 bits, as in the other programs."""
        if weights_of(model.name).endswith("F16"):
            return []
        return [("--group 32", "--group 0")]

    def run(self, model: Path, case: Case, flags: list[str], repeats: int) -> Record:
        done = execute(
            *(*self.command, model, "--threads", self.threads, "--tokens", case.tokens),
            *("--depth", case.depth, "--sequences", case.sequences, *["--shared"] * case.shared),
            *("--phase", case.phase, *flags),
            *("--precision", "bf16" if weights_of(model.name) == "BF16" else "f32"),
        )
        return {
            "command": done.command,
            "samples": [float(done.output.splitlines()[-1])],
            "peak_bytes": done.peak_bytes,
            "peak_includes": "Python, and converting the file",
        }


def describe_llama(folder: Path, model: Path, threads: int) -> Record:
    """Asks a build for its version, and for the features that it prints when it runs."""
    version = execute(folder / "llama-batched-bench", "--version", check=False)
    # The benchmarks print no features. This does so before it finds that it has no text.
    log = ""
    if (perplexity := folder / "llama-perplexity").exists():
        done = execute(perplexity, "-m", model, "-t", threads, "-c", 32, "-v", check=False)
        log = done.output + done.errors
    lines = (version.output + version.errors).splitlines()
    return {
        "version": "; ".join(line for line in lines if re.match("version|built", line)),
        "features": list(dict.fromkeys(re.findall(r"(\w+) = 1 \|", log))),
    }
