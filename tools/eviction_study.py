"""Measures perplexity against cache size for each eviction policy.

Prints the table of docs/eviction.md and draws its plot. It takes about half an hour:

    go build -o quire ./cmd/quire
    text="$(go env GOROOT)/src/testdata/Isaac.Newton-Opticks.txt"
    python tools/eviction_study.py ./quire "$text" docs/eviction.svg
"""

import argparse
import json
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt

BLOCK = 32
SIZES = [256, 512, 1024]
PASSAGE = ["--tokens=3584", "--prompt-tokens=1536"]

# By row of the table: its flags, and the blocks that it holds beyond its budget.
BUDGETED = {
    "plain recent window": (["--evict=window", "--evict-start=0"], 0),
    "window": (["--evict=window"], 0),
    "window, rotated": (["--evict=window", "--evict-rotate"], 0),
    "sum": (["--evict=sum"], 0),
    "norm-sum": (["--evict=norm-sum"], 0),
    "snapkv": (["--evict=snapkv"], 0),
    "snapkv, rotated": (["--evict=snapkv", "--evict-rotate"], 0),
    "rkv": (["--evict=rkv"], 0),
    "kvcrush": (["--evict=kvcrush"], 2),
}
UNDER_PRESSURE = {
    "fifo": ["--evict=fifo"],
    "score": ["--evict=score"],
    "adaptive-rkv": ["--evict=adaptive-rkv"],
    "fifo, start 32": ["--evict=fifo", "--evict-start=32"],
}


class Meter:
    """Runs quire, and remembers the results in a file so that a study can be resumed."""

    def __init__(self, quire: Path, text: Path, memory: Path | None) -> None:
        self.command = [str(quire.resolve()), "eval", "perplexity", str(text), "--json", *PASSAGE]
        self.memory = memory
        self.known: dict[str, float] = {}
        if memory and memory.exists():
            self.known = json.loads(memory.read_text())

    def perplexity(self, *flags: str) -> float:
        key = " ".join(flags)
        if key not in self.known:
            output = subprocess.check_output([*self.command, *flags])
            self.known[key] = json.loads(output)["perplexity"]
            if self.memory:
                self.memory.write_text(json.dumps(self.known, indent=1))
        return self.known[key]


def measure(meter: Meter) -> dict[str, list[float]]:
    """Gives every policy the same memory: the size, and the block being filled."""
    rows = {"no eviction": [meter.perplexity()] * len(SIZES)}
    for name, (flags, spare) in BUDGETED.items():
        rows[name] = [meter.perplexity(*flags, f"--evict-max={n - spare * BLOCK}") for n in SIZES]
    for name, flags in UNDER_PRESSURE.items():
        rows[name] = [meter.perplexity(*flags, f"--cache-blocks={n // BLOCK + 1}") for n in SIZES]
    return rows


def print_table(rows: dict[str, list[float]]) -> None:
    print("| Policy | " + " | ".join(f"{n:,} tokens" for n in SIZES) + " |")
    print("|---" * (len(SIZES) + 1) + "|")
    for name, values in rows.items():
        print(f"| {name} | " + " | ".join(f"{value:,.2f}" for value in values) + " |")


def draw(rows: dict[str, list[float]], path: Path) -> None:
    """Draws all rows, and beside them those near the baseline on a scale of their own."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "quire"})
    figure, (everything, near) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
    baseline = rows["no eviction"][0]
    for i, (name, values) in enumerate(rows.items()):
        style = {"color": f"C{(i - 1) % 10}", "marker": "os"[i > 10], "fillstyle": "none"}
        if name == "no eviction":
            style = {"color": "black", "linestyle": "--"}
        everything.plot(SIZES, values, label=name, **style)
        if max(values) < 1.5 * baseline:
            near.plot(SIZES, values, **style)
    everything.set(title="All policies", ylabel="Perplexity")
    near.set(title="Those that keep the first block")
    for axes in (everything, near):
        axes.set_xscale("log", base=2)
        axes.set_xticks(SIZES, [f"{n:,}" for n in SIZES])
        axes.set_xlabel("Tokens in the cache")
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quire", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("plot", type=Path)
    parser.add_argument("--memory", type=Path, help="a JSON file to keep results in")
    arguments = parser.parse_args()
    rows = measure(Meter(arguments.quire, arguments.text, arguments.memory))
    print_table(rows)
    draw(rows, arguments.plot)


if __name__ == "__main__":
    main()
