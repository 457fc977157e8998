"""Prints the results of compare_models.py as Markdown, and draws the sweeps of one file.

Each case shows its last invocation: the median of all samples, and their range.
"""

import argparse
import statistics
from pathlib import Path

import measuring
from measuring import QUIRE, Record, Results, distinct, print_table
from model_cases import ROWS, SWEEPS, Case, weights_of


class Outcome:
    """The runs of one case on one file."""

    def __init__(self, results: Results, model: str, case: Case) -> None:
        self.runs = results.latest("model", model=model, case=case.name)

    def good(self, program: str) -> list[Record]:
        return [run for run in self.runs if run["program"] == program and "samples" in run]

    def samples(self, program: str) -> list[float]:
        return [sample for run in self.good(program) for sample in run["samples"]]

    def rates(self) -> dict[str, float]:
        programs = filter(self.good, distinct(self.runs, "program"))
        return {program: statistics.median(self.samples(program)) for program in programs}

    def limit(self) -> float:
        """Takes the highest, so that a probe in a slow moment does not lower it."""
        return float(max(run["limit"] for run in self.good(QUIRE)))

    def speed(self, program: str) -> str:
        if self.good(program):
            return measuring.spread(self.samples(program))
        return "fails" if program in distinct(self.runs, "program") else ""

    def ratio_and_limit(self) -> list[str]:
        """The ratio is to the fastest peer that ran."""
        peers = self.rates()
        ours = peers.pop(QUIRE, None)
        if ours is None:
            return ["", ""]
        return [f"{ours / max(peers.values()):.2f}×" if peers else "", f"{self.limit():,.0f}"]

    def memory(self, program: str, notes: list[str]) -> str:
        """Gives the peak and the settings behind it, and adds to the notes what inflates it."""
        if not self.good(program):
            return ""
        run = max(self.good(program), key=lambda run: run["peak_bytes"])
        cell = f"{run['peak_bytes'] / 2**20:,.0f}"
        if note := run.get("peak_includes"):
            if note not in notes:
                notes.append(note)
            cell += f" [{notes.index(note) + 1}]"
        return f"{cell} `{' '.join(run['flags'])}`" if run["flags"] else cell


def print_setups(results: Results, runs: list[Record]) -> None:
    lines = []
    for started in distinct(runs, "started"):
        setup = results.find("setup", started=started)[0]
        host = setup["machine"]
        lines.append(
            f"{host['processor']} (family {host['family']}; {' '.join(host['features'])}), "
            f"{setup['threads']} threads on {host['cores']} cores, {host['system']}"
        )
        for name, program in setup["programs"].items():
            features = " ".join(program.get("features", []))
            lines.append(f"{name}: {program['version']} (build {program['build']}) {features}")
    lines += [f"Quire's kernels: {run['kernels']}" for run in runs if "kernels" in run]
    lines += [f"{run['program']} fails: {run['failure']}" for run in runs if "failure" in run]
    for line in dict.fromkeys(lines):
        print("-", line.strip())


def print_tables(results: Results, shrink: int) -> None:
    rows = [
        (f"{row.title}, {model.removesuffix('.gguf')}", outcome)
        for row in ROWS
        for model in distinct(results.find("model"), "model")
        if weights_of(model) in row.weights
        and (outcome := Outcome(results, model, row.case.shrunk(shrink))).runs
    ]
    runs = [run for _, outcome in rows for run in outcome.runs]
    programs = sorted(distinct(runs, "program"), key=lambda program: program != QUIRE)
    print_table(
        ["Tokens a second", *programs, "Ratio", "Limit"],
        ([title, *map(o.speed, programs), *o.ratio_and_limit()] for title, o in rows),
    )
    notes: list[str] = []
    print_table(
        ["Peak resident MiB, and settings", *programs],
        ([title, *(o.memory(program, notes) for program in programs)] for title, o in rows),
    )
    for number, note in enumerate(notes, 1):
        print(f"[{number}] Includes {note}.\n")
    print_setups(results, runs)


def draw(results: Results, model: str, shrink: int, path: Path) -> None:
    import matplotlib.pyplot as plt

    programs = distinct(results.find("model", model=model), "program")
    if QUIRE not in programs:
        raise SystemExit(f"there are no results for {model}")
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "quire"})
    figure, panels = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
    for axes, (variable, cases) in zip(panels, SWEEPS.items(), strict=True):
        points = {getattr(c, variable): Outcome(results, model, c.shrunk(shrink)) for c in cases}
        for i, program in enumerate(sorted(programs, key=lambda program: program != QUIRE)):
            rates = {x: o.rates()[program] for x, o in points.items() if o.good(program)}
            axes.plot(list(rates), list(rates.values()), f"C{i}o-", label=program)
        limits = {x: o.limit() for x, o in points.items() if o.good(QUIRE)}
        axes.plot(list(limits), list(limits.values()), "k--", label="Limit")
        axes.set_xticks(list(points), [f"{x:,}" for x in points])
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    depth = SWEEPS["sequences"][0].depth
    panels[0].set(title="Decode, one sequence", xlabel="Depth", ylabel="Tokens a second")
    panels[1].set(title=f"Decode at depth {depth}, all sequences together", xlabel="Sequences")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=measuring.existing)
    parser.add_argument("--plot", nargs=2, type=Path, metavar=("GGUF", "SVG"))
    parser.add_argument("--shrink", type=measuring.positive, default=1, help="as it was run")
    arguments = parser.parse_args()
    results = Results(arguments.results)
    print_tables(results, arguments.shrink)
    if arguments.plot:
        draw(results, arguments.plot[0].name, arguments.shrink, arguments.plot[1])


if __name__ == "__main__":
    main()
