"""Prints the results of compare_models.py as Markdown, and draws their plot beside them.

Each case shows its last invocation: the median of all samples, and their range.
"""

import argparse
import statistics

import measuring
from measuring import QUIRE, Record, Results, distinct, print_table
from model_cases import ROWS, Case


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

    def share(self) -> float:
        """Holds each of Quire's runs against the limit that was probed after it."""
        shares = (statistics.median(run["samples"]) / run["limit"] for run in self.good(QUIRE))
        return float(statistics.median(shares))

    def speed(self, program: str) -> str:
        if self.good(program):
            return measuring.spread(self.samples(program))
        return "fails" if program in distinct(self.runs, "program") else ""

    def fastest_peer(self) -> float:
        return max((rate for name, rate in self.rates().items() if name != QUIRE), default=0)

    def ratio_and_share(self) -> list[str]:
        ours, peer = self.rates().get(QUIRE), self.fastest_peer()
        if ours is None:
            return ["", ""]
        return [f"{ours / peer:.2f}×" if peer else "", f"{self.share():.2f}"]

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


def outcomes(results: Results, shrink: int) -> list[tuple[str, Outcome]]:
    return [
        (f"{row.title}, {model.removesuffix('.gguf')}", outcome)
        for row in ROWS
        for model in distinct(results.find("model"), "model")
        if row.runs_on(model) and (outcome := Outcome(results, model, row.case.shrunk(shrink))).runs
    ]


def programs_of(rows: list[tuple[str, Outcome]]) -> list[str]:
    runs = [run for _, outcome in rows for run in outcome.runs]
    return sorted(distinct(runs, "program"), key=lambda program: program != QUIRE)


def print_attention(results: Results) -> None:
    def row(name: str) -> list[str]:
        runs = results.latest("shares", name=name)

        def median(key: str) -> float:
            return float(statistics.median(run.get(key, 0) for run in runs))

        cached = f"{median('cached_rate'):.1f}" if median("cached_rate") else ""
        return [name, f"{median('rate'):.1f} {runs[0]['unit']}", cached, f"{median('share'):.2f}"]

    if names := distinct(results.find("shares"), "name"):
        print_table(["Attention", "Rate", "On cached data", "Share of the limit"], map(row, names))


def print_tables(results: Results, rows: list[tuple[str, Outcome]]) -> None:
    runs = [run for _, outcome in rows for run in outcome.runs]
    programs = programs_of(rows)
    print_table(
        ["Tokens a second", *programs, "Ratio", "Share of the limit"],
        ([title, *map(o.speed, programs), *o.ratio_and_share()] for title, o in rows),
    )
    notes: list[str] = []
    print_table(
        ["Peak resident MiB, and settings", *programs],
        ([title, *(o.memory(program, notes) for program in programs)] for title, o in rows),
    )
    for number, note in enumerate(notes, 1):
        print(f"[{number}] Includes {note}.\n")
    print_setups(results, runs)


def draw(results: Results, rows: list[tuple[str, Outcome]]) -> None:
    """Draws each program's speed over that of the row's fastest peer."""
    import matplotlib.pyplot as plt

    programs = programs_of(rows)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "quire"})
    figure, axes = plt.subplots(figsize=(10, 1.2 + 0.45 * len(rows)), layout="constrained")
    height = 0.8 / len(programs)
    for i, program in enumerate(programs):
        ratios = {
            place + (i + 0.5) * height - 0.4: outcome.rates()[program] / outcome.fastest_peer()
            for place, (_, outcome) in enumerate(rows)
            if outcome.good(program)
        }
        bars = axes.barh(list(ratios), list(ratios.values()), height, label=program, color=f"C{i}")
        if program == QUIRE:
            axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [title for title, _ in rows], fontsize=9)
    axes.set(xlabel="Speed over that of the fastest peer", ylim=(len(rows) - 0.5, -0.5))
    figure.legend(loc="outside upper right", ncols=len(programs))
    figure.savefig(results.path.with_suffix(".svg"), metadata={"Date": None})


def report(results: Results, shrink: int) -> None:
    rows = outcomes(results, shrink)
    print_attention(results)
    if rows:
        print_tables(results, rows)
    if compared := [(title, outcome) for title, outcome in rows if outcome.fastest_peer()]:
        draw(results, compared)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=measuring.existing)
    parser.add_argument("--shrink", type=measuring.positive, default=1, help="as it was run")
    arguments = parser.parse_args()
    report(Results(arguments.results), arguments.shrink)


if __name__ == "__main__":
    main()
