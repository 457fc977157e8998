"""Times Quire and its peers on the whole table of models, prints it, and draws its plot.

The programs take turns. All get the same file, threads, depth and f16 cache. A peer runs at the
settings that won a short trial, which the results remember. Files are named as in smol-Q8_0.gguf,
and each runs the rows that model_cases.py lists for its type. A file in BF16 gets bf16 products on
all sides. The models with random weights, and the plot, are written beside the results.

    python tools/compare_models.py ./quire results.jsonl smol-{F16,Q8_0,Q4_0}.gguf \\
        --peer llama.cpp=llama.cpp/build/bin --peer ik_llama.cpp=ik_llama.cpp/build/bin
"""

import argparse
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import measuring
import model_report
from measuring import Failure, Record, Results, progress
from model_cases import ROWS, Case
from model_runners import REPEATS, GenAI, LlamaCpp, Quire, Runner

ATTENTION = "attention"  # the key of the rows for attention alone
DONOR = Path(__file__).parent.parent / "llm/testdata/llama/model.gguf"  # of a small tokenizer


@dataclass
class Comparison:
    runners: list[Runner]
    results: Results
    arguments: argparse.Namespace

    def flags(self, runner: Runner, model: Path, case: Case) -> list[str]:
        knobs = runner.knobs(model, case)
        trial = case if self.arguments.full_trials else case.for_trial()

        def score(flags: list[str]) -> float:
            return float(runner.run(model, trial, flags, 1)["samples"][0])

        def search() -> Record:
            return {"trial": trial.name, **measuring.tune(knobs, score)}

        if not knobs:
            return []
        return self.results.settings(
            search,
            again=self.arguments.retune or self.arguments.full_trials,
            program=runner.name,
            build=runner.build,
            threads=self.arguments.threads,
            model=model.name,
            case=case.name,
        )

    def record(self, runner: Runner, model: Path, case: Case, run: Record) -> None:
        self.results.add("model", program=runner.name, model=model.name, case=case.name, **run)
        outcome = run.get("failure") or f"{statistics.median(run['samples']):.1f} tokens/s"
        progress(f"{model.name} {case.name} {runner.name}: {outcome}")

    def measure(self, model: Path, case: Case) -> None:
        """Notes a program that fails, and goes on with the others."""
        ready = []
        for runner in self.runners:
            if not runner.reads(model):
                continue
            try:
                ready.append((runner, self.flags(runner, model, case)))
            except Failure as failure:
                self.record(runner, model, case, {"failure": str(failure)})
        for turn in range(self.arguments.rounds or case.rounds):
            for runner, flags in measuring.in_turn(ready, turn):
                try:
                    run = runner.run(model, case, flags, REPEATS) | {"flags": flags}
                except Failure as failure:
                    run = {"failure": str(failure)}
                self.record(runner, model, case, run)


def random_model(shape: str, results: Path) -> Path:
    """Writes it if need be, in another process: the peers would inherit this one's peak memory."""
    model = results.absolute().with_name(f"{shape}-Q4_0.gguf")
    if not model.exists():
        script = Path(__file__).with_name("random_model.py")
        measuring.execute(sys.executable, script, shape, DONOR, model, "--type=Q4_0")
    return model


def plan(arguments: argparse.Namespace) -> list[tuple[Path, Case]]:
    cases = []
    for row in (row for row in ROWS if row.key in arguments.rows):
        models = [random_model(row.shape, arguments.results)] if row.shape else arguments.models
        cases += [(model, row.case) for model in models if row.runs_on(model.name)]
    return cases


def measure_attention(arguments: argparse.Namespace, results: Results) -> None:
    command = (arguments.quire, "bench", "attention", "--workers", arguments.threads, "--json")
    for _ in range(arguments.rounds or 3):
        for result in measuring.json_lines(measuring.execute(*command).output):
            results.add("shares", **result)


def parse() -> argparse.Namespace:
    parser = measuring.new_parser(__doc__)
    keys = [*dict.fromkeys(row.key for row in ROWS), ATTENTION]
    add = parser.add_argument
    add("models", nargs="+", type=measuring.existing, metavar="GGUF")
    add("--peer", action="append", default=[], type=measuring.named_path, metavar="NAME=BIN_DIR")
    add("--genai", type=measuring.existing, metavar="PYTHON", help="one that has openvino-genai")
    add("--rows", nargs="+", choices=keys, default=keys, help="run only these")
    add("--missing", action="store_true", help="skip the cases that have results")
    add("--rounds", type=measuring.positive, help="default: 3, or fewer where filling is slow")
    add("--retune", action="store_true", help="repeat the trials of the peers' settings")
    add("--full-trials", action="store_true", help="repeat them, at each case's full size")
    add("--shrink", type=measuring.positive, default=1, help="divide lengths, to test the script")
    arguments = parser.parse_args()
    for model in arguments.models:
        if not any(row.runs_on(model.name) for row in ROWS):
            parser.error(f"no row is for the type of weights in the name {model.name}")
    return arguments


def main() -> None:
    arguments = parse()
    runners: list[Runner] = [Quire(arguments.quire, arguments.threads)]
    runners += [LlamaCpp(name, folder, arguments.threads) for name, folder in arguments.peer]
    if arguments.genai:
        runners.append(GenAI(arguments.genai, arguments.threads))
    results = Results(arguments.results)
    programs = {r.name: {"build": r.build, **r.describe(arguments.models[0])} for r in runners}
    results.add("setup", machine=measuring.machine(), threads=arguments.threads, programs=programs)
    comparison = Comparison(runners, results, arguments)
    for model, whole in plan(arguments):
        case = whole.shrunk(arguments.shrink)
        if not (arguments.missing and results.find("model", model=model.name, case=case.name)):
            comparison.measure(model, case)
    if ATTENTION in arguments.rows and not (arguments.missing and results.find("shares")):
        measure_attention(arguments, results)
    model_report.report(results, arguments.shrink)


if __name__ == "__main__":
    main()
