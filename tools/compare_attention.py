"""Times OpenVINO's PagedAttention beside `quire bench attention`, in turns, and prints a table.

The operator computes in f32, on the same shapes and threads. As in Quire's benchmark, blocks are
dealt out at random, and the caches of many layers take turns so that each is cold.
"""

import json
import os
import re
import statistics
import time
from typing import Any

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # or the import reports itself over the network

import numpy as np
import openvino as ov
from openvino import opset13

import measuring
from measuring import QUIRE, Record, Results
from openvino_fixtures import BLOCK, OPTIONAL, Tensors, ints, offsets

CACHES = {"f16": np.float16, "f32": np.float32}
CHAIN = 8  # layers in a graph: as in a model, they share the cost of a call
SECONDS = 1.5  # of timing in each round


class Workload:
    """A case of Quire's, read from its name."""

    def __init__(self, result: Record) -> None:
        kind, shape, _ = result["name"].split("/", 2)
        sizes = {key: int(n) for key, n in re.findall(r"(\w+)=(\d+)", result["name"])}
        self.heads, self.kv_heads, self.dim = map(int, shape.split("x"))
        self.sequences, self.tokens = sizes.get("sequences", 1), sizes.get("tokens", 1)
        self.depth: int = sizes["depth"]
        self.layers: int = result["layers"]
        self.common = self.depth // BLOCK if kind == "shared" else 0
        self.own = -(-(self.depth + self.tokens) // BLOCK) - self.common
        self.blocks = self.common + self.sequences * self.own

    def inputs(self, rng: Any) -> Tensors:
        """Returns the operator's parameters in order, but for the caches."""

        def rows(heads: int) -> Any:
            shape = (self.sequences * self.tokens, heads * self.dim)
            return random_aligned(rng, shape, np.float32)

        common, own = np.split(rng.permutation(self.blocks), [self.common])
        tables = [[*common, *blocks] for blocks in np.split(own, self.sequences)]
        return {
            "query": rows(self.heads),
            "key": rows(self.kv_heads),
            "value": rows(self.kv_heads),
            "past_lens": ints([self.depth] * self.sequences),
            "subsequence_begins": offsets([self.tokens] * self.sequences),
            "block_indices": ints(tables).ravel(),
            "block_indices_begins": offsets([len(table) for table in tables]),
        }


def random_aligned(rng: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """Fills an array that starts on a page. NumPy asks for huge pages, as Quire does."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.empty(size + 4096, np.uint8)
    array = memory[-memory.ctypes.data % 4096 :][:size].view(dtype)
    pattern = rng.standard_normal(1 << 18, np.float32).astype(dtype)
    for at in range(0, len(array), len(pattern)):
        array[at : at + len(pattern)] = pattern[: len(array) - at]
    return array.reshape(shape)


def compile_chain(w: Workload, inputs: Tensors, length: int, cache: str, threads: int) -> Any:
    """Compiles layers that each query with the last one's output. Their caches come last."""
    given = [opset13.parameter([-1, *x.shape[1:]], x.dtype) for x in inputs.values()]
    shape = [-1, w.kv_heads, BLOCK, w.dim]
    # The plugin chooses their type. Declared as f16, they would be converted for each call.
    caches = [opset13.parameter(shape, ov.Type.dynamic) for _ in range(2 * length)]
    options = OPTIONAL | {"max_context_len": ints(w.depth + w.tokens)}
    node = given[0]
    for layer in range(length):
        sources = [node, *given[1:3], *caches[2 * layer : 2 * layer + 2], *given[3:]]
        sources += [opset13.constant(value) for value in options.values()]
        node = ov.op._PagedAttentionExtension([source.output(0) for source in sources])
        for prefix in "kv":
            node.set_rt_info(w.kv_heads, f"num_{prefix}_heads")
            node.set_rt_info(w.dim, f"{prefix}_head_size")
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "KV_CACHE_PRECISION": cache,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    return ov.Core().compile_model(ov.Model([node.output(0)], given + caches), "CPU", settings)


class Operator:
    """The plugin, with requests that are bound to their layers' caches once."""

    def __init__(self, w: Workload, cache: str, threads: int) -> None:
        rng, length = np.random.default_rng(0), min(w.layers, CHAIN)
        self.inputs = w.inputs(rng)
        shape = (-(-w.layers // length), 2 * length, w.blocks, w.kv_heads, BLOCK, w.dim)
        self.caches = random_aligned(rng, shape, CACHES[cache])
        self.layers = shape[0] * length
        model = compile_chain(w, self.inputs, length, cache, threads)
        self.requests = [model.create_infer_request() for _ in self.caches]
        for request, caches in zip(self.requests, self.caches, strict=True):
            for index, array in enumerate([*self.inputs.values(), *caches]):
                request.set_input_tensor(index, ov.Tensor(array, shared_memory=True))
        self.milliseconds()  # to warm up

        # A plugin that converted the caches would be timed copying them, and leave these unwritten.
        block = self.inputs["block_indices"][w.depth // BLOCK]
        written = self.caches[:, 1::2, block, :, w.depth % BLOCK]
        value = self.inputs["value"][0].reshape(w.kv_heads, w.dim)
        if not np.allclose(written, value, atol=1e-2):
            raise measuring.Failure(f"the plugin does not work in place on {cache} caches")

    def milliseconds(self) -> float:
        """Runs all layers, and returns the time for one."""
        start = time.perf_counter()
        for request in self.requests:
            request.infer(share_outputs=True)
        return 1e3 * (time.perf_counter() - start) / self.layers


def time_openvino(w: Workload, cache: str, threads: int) -> Record:
    processors = os.sched_getaffinity(0)
    try:
        operator = Operator(w, cache, threads)
        times, end = [operator.milliseconds()], time.monotonic() + SECONDS
        while time.monotonic() < end:
            times.append(operator.milliseconds())
        return {"ms_per_layer": statistics.median(times), "layers": operator.layers}
    except (measuring.Failure, RuntimeError) as failure:
        return {"failure": str(failure)}
    finally:
        os.sched_setaffinity(0, processors)  # Quire must not inherit the plugin's pinning.


def print_report(results: Results) -> None:
    programs, rows = measuring.distinct(results.find("attention"), "program"), []
    for name in measuring.distinct(results.find("attention"), "name"):
        runs = [run for run in results.latest("attention", name=name) if "failure" not in run]
        times = {p: [run["ms_per_layer"] for run in runs if run["program"] == p] for p in programs}
        row = [name, *(measuring.spread(t, 3) if t else "" for t in times.values())]
        share = statistics.median(run["share"] for run in runs if run["program"] == QUIRE)
        ours = statistics.median(times.pop(QUIRE))
        peers = [statistics.median(t) for t in times.values() if t]
        rows.append([*row, f"{share:.2f}", f"{min(peers) / ours:.2f}×" if peers else ""])
    header = ["Milliseconds a layer", *programs, "Quire's share of the limit", "Ratio"]
    measuring.print_table(header, rows)


def main() -> None:
    parser = measuring.new_parser(__doc__)
    parser.add_argument("--cases", default="", metavar="PREFIX", help="run only these")
    parser.add_argument("--caches", nargs="+", choices=CACHES, default=list(CACHES))
    parser.add_argument("--rounds", type=measuring.positive, default=3)
    arguments = parser.parse_args()
    results, threads = Results(arguments.results), arguments.threads
    programs = {
        QUIRE: {"build": measuring.digest(arguments.quire)},
        "OpenVINO": {"version": ov.get_version()},
    }
    results.add("setup", machine=measuring.machine(), threads=threads, programs=programs)

    def bench(prefix: str) -> list[Record]:
        flags = [f"--cases={prefix}", f"--workers={threads}", "--kv-type=f16", "--json"]
        done = measuring.execute(arguments.quire, "bench", "attention", *flags)
        return [{"command": done.command, **r} for r in measuring.json_lines(done.output)]

    # A first run names the cases. It does not count, as it takes no turns with the plugin.
    for case in bench(arguments.cases):
        for _ in range(arguments.rounds):
            results.add("attention", program=QUIRE, **bench(case["name"])[0])
            for cache in arguments.caches:
                run = time_openvino(Workload(case), cache, threads)
                results.add("attention", program=f"OpenVINO, {cache}", name=case["name"], **run)
                measuring.progress(f"{case['name']} OpenVINO, {cache}: {json.dumps(run)}")
    print_report(results)


if __name__ == "__main__":
    main()
