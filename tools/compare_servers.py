"""Loads `quire serve` and llama-server with `quire bench serve`, in turns, and prints a table.

One runs at a time, on 127.0.0.1, with a slot for each client and an f16 cache of the same number
of tokens. Both keep recurrent state and its checkpoints on top of that, so the table also has
their peak memory. llama-server runs at the settings that served the goal best in a short trial.
"""

import argparse
import contextlib
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import dataclass, replace
from pathlib import Path

import measuring
from measuring import QUIRE, Failure, Knob, Record, Results
from model_runners import Quire, describe_llama

HOST = "127.0.0.1"
BLOCK = 32
GOALS = ("throughput", "latency")


@dataclass(frozen=True)
class Load:
    """The flags of `quire bench serve`."""

    clients: int
    turns: int
    system_words: int
    message_words: int
    max_tokens: int

    def flags(self) -> list[str]:
        return [f"--{key.replace('_', '-')}={value}" for key, value in vars(self).items()]

    def for_trial(self) -> "Load":
        return replace(
            self,
            turns=2,
            system_words=-(-self.system_words // 4),
            message_words=-(-self.message_words // 2),
            max_tokens=-(-self.max_tokens // 4),
        )

    def cache_tokens(self) -> int:
        """Makes room for every client's longest request, even if nothing is shared."""
        turn = self.message_words + self.max_tokens + 32  # with the chat template
        longest = max(self.system_words + turn, self.turns * turn) + 64
        return self.clients * -(-longest // 256) * 256


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def await_server(process: subprocess.Popen[bytes], url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), direct.open(url, timeout=5):
            return True
        time.sleep(0.1)
    return False


@dataclass
class Bench:
    quire: Path
    model: Path
    threads: int
    slots: int
    cache_tokens: int

    def command(self, server: Path, port: int) -> list[object]:
        if server == self.quire:
            return [
                *(server, "serve", "-m", self.model, "--listen", f"{HOST}:{port}"),
                *("--workers", self.threads, "--max-sequences", self.slots, "--kv-type", "f16"),
                *("--block-size", BLOCK, "--cache-blocks", self.cache_tokens // BLOCK),
            ]
        return [
            *(server, "-m", self.model, "--host", HOST, "--port", port, "--offline", "-ngl", 0),
            *("-t", self.threads, "-np", self.slots, "-ctk", "f16", "-ctv", "f16"),
            *("-c", self.cache_tokens, "--cache-ram", 0),  # or it adds gigabytes of saved prompts
        ]

    def run(self, server: Path, flags: list[str], load: Load) -> Record:
        port = free_port()
        command, url = [*self.command(server, port), *flags], f"http://{HOST}:{port}"
        ready = "/v1/models" if server == self.quire else "/health"
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
            try:
                if not await_server(process, url + ready):
                    log.seek(0)
                    reason = measuring.last_words(log.read().decode(errors="replace"))
                    raise Failure(f"{measuring.spell(command)}: {reason}")
                done = measuring.execute(self.quire, "bench", "serve", url, *load.flags(), "--json")
                process.terminate()
                peak = measuring.reap(process)
            finally:
                process.kill()
                process.wait()
        shared, turns = measuring.json_lines(done.output)
        return {
            "command": measuring.spell(command),
            "flags": flags,
            "throughput": shared["tokens_per_second"],
            "latency": turns["later_first_token_ms"]["p50"],
            "peak_bytes": peak,
            "loads": [shared, turns],
        }


def merit(goal: str, figure: float) -> float:
    return figure if goal == "throughput" else 1 / figure


def best_flags(bench: Bench, server: Path, load: Load, goal: str) -> Record:
    knobs: list[Knob] = [("-no-kvu", "-kvu"), ("-fa on", "-fa off"), ("--repack", "--no-repack")]
    if "--checkpoint-min-step" in measuring.execute(server, "--help").output:
        knobs.append(("--checkpoint-min-step 0", ""))
    return measuring.tune(knobs, lambda flags: merit(goal, bench.run(server, flags, load)[goal]))


def print_report(runs: list[Record], goal: str) -> None:
    rows, merits = [], {}
    for program in measuring.distinct(runs, "program"):
        good = [run for run in runs if run["program"] == program and "failure" not in run]
        if not good:
            rows.append([program, "fails", "", "", "", ""])
            continue
        merits[program] = merit(goal, statistics.median(run[goal] for run in good))
        cached = (load["cached_tokens"] / load["prompt_tokens"] for load in good[-1]["loads"])
        row = [program, *(measuring.spread([run[figure] for run in good]) for figure in GOALS)]
        row.append(", ".join(f"{share:.0%}" for share in cached))
        row.append(f"{max(run['peak_bytes'] for run in good) / 2**20:,.0f}")
        rows.append([*row, " ".join(good[-1]["flags"])])
    header = ["Server", "Tokens a second, shared system prompt", "First token on later turns, ms"]
    measuring.print_table([*header, "Prompts cached", "Peak resident MiB", "Settings"], rows)
    if (ours := merits.pop(QUIRE, None)) and merits:
        print(f"Quire's advantage in {goal} is {ours / max(merits.values()):.2f}×.")


def parse() -> argparse.Namespace:
    parser, count = measuring.new_parser(__doc__), measuring.positive
    add = parser.add_argument
    add("model", type=measuring.existing, metavar="GGUF")
    add("--peer", action="append", default=[], type=measuring.named_path, metavar="NAME=BIN_DIR")
    add("--goal", choices=GOALS, default="throughput", help="what to tune for, and to compare")
    add("--rounds", type=count, default=2)
    add("--retune", action="store_true", help="repeat the trials of the peers' settings")
    add("--full-trials", action="store_true", help="repeat them, with the full load")
    add("--cache-tokens", type=count, help="default: enough for the load without sharing")
    for key, default in vars(Load(8, 4, 1000, 50, 64)).items():
        add(f"--{key.replace('_', '-')}", type=count, default=default, help="default: %(default)s")
    arguments = parser.parse_args()
    if arguments.turns < 2:
        parser.error("it takes 2 turns to have a later one")
    return arguments


def main() -> None:
    arguments = parse()
    quire, model, threads = arguments.quire, arguments.model, arguments.threads
    load = Load(**{key: getattr(arguments, key) for key in Load.__annotations__})
    trial = load if arguments.full_trials else load.for_trial()
    bench = Bench(
        quire, model, threads, load.clients, arguments.cache_tokens or load.cache_tokens()
    )
    results = Results(arguments.results)
    key = {"model": model.name, "load": vars(load), "cache": bench.cache_tokens}
    key |= {"goal": arguments.goal, "threads": threads}

    def record(program: str, run: Record) -> None:
        results.add("serve", program=program, **key, **run)
        measuring.progress(f"{program}: {run.get('failure') or run[arguments.goal]}")

    def enter(name: str, folder: Path) -> tuple[str, Path, list[str]]:
        server = folder / "llama-server"
        if not server.exists():
            raise Failure("it has no llama-server")
        build = measuring.digest(server, *sorted(folder.glob("lib*.so")))
        programs[name] = {"build": build, **describe_llama(folder, model, threads)}
        flags = results.settings(
            lambda: best_flags(bench, server, trial, arguments.goal),
            again=arguments.retune or arguments.full_trials,
            **{"program": name, "build": build, **key},
        )
        return name, server, flags

    programs = {QUIRE: {"build": measuring.digest(quire), **Quire(quire, threads).describe(model)}}
    servers: list[tuple[str, Path, list[str]]] = [(QUIRE, quire, [])]
    for name, folder in arguments.peer:
        try:
            servers.append(enter(name, folder))
        except Failure as failure:
            record(name, {"failure": str(failure)})
    results.add("setup", machine=measuring.machine(), threads=threads, programs=programs)
    for turn in range(arguments.rounds):
        for name, server, flags in measuring.in_turn(servers, turn):
            try:
                record(name, bench.run(server, flags, load))
            except Failure as failure:
                record(name, {"failure": str(failure)})
    print_report(results.latest("serve"), arguments.goal)


if __name__ == "__main__":
    main()
