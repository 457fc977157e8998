"""The cases on which models are compared."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Case:
    phase: str  # prefill or decode
    tokens: int  # of each sequence
    depth: int = 0
    sequences: int = 1
    shared: bool = False

    @property
    def name(self) -> str:
        sequences = f"{'shared' if self.shared else 'sequences'}={self.sequences}"
        return f"{self.phase}/tokens={self.tokens}/depth={self.depth}/{sequences}"

    @property
    def fill(self) -> int:
        """The tokens to compute before timing can start."""
        return self.depth * (1 if self.shared else self.sequences)

    @property
    def rounds(self) -> int:
        return 3 if self.fill < 2048 else 2

    def for_trial(self) -> "Case":
        """Shortens what takes long, but keeps the shape of each step."""
        tokens = max(self.tokens // 2, 1) if self.phase == "decode" else self.tokens
        return replace(self, tokens=tokens, depth=self.depth // (4 if self.fill > 1024 else 1))

    def shrunk(self, divisor: int) -> "Case":
        return replace(self, tokens=-(-self.tokens // divisor), depth=-(-self.depth // divisor))


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    case: Case
    weights: set[str]  # the types of weights that it runs on


def at_depth(depth: int) -> Case:
    return Case("decode", 32 if depth else 64, depth)


def side_by_side(sequences: int) -> Case:
    return Case("decode", 16, 128, sequences)


ROWS = [
    Row("deep", "Decode at depth 8,192", at_depth(8192), {"Q8_0"}),
    Row("batch", "Decode, 32 sequences at depth 128", side_by_side(32), {"16-bit", "Q8_0"}),
    Row(
        "shared",
        "Decode, 16 sequences sharing 2,048 tokens",
        Case("decode", 16, 2048, 16, shared=True),
        {"16-bit", "Q8_0"},
    ),
    Row("prefill", "Prefill 512", Case("prefill", 512), {"16-bit", "Q4_0"}),
    Row("decode", "Decode", at_depth(0), {"16-bit", "Q8_0", "Q4_0"}),
]

SWEEPS = {
    "depth": [at_depth(depth) for depth in (0, 1024, 2048, 4096, 8192)],
    "sequences": [side_by_side(sequences) for sequences in (1, 2, 4, 8, 16, 32)],
}


def weights_of(file: str) -> str:
    """Reads the type of weights from a name such as model-Q8_0.gguf."""
    kind = file.removesuffix(".gguf").replace(".", "-").rpartition("-")[2].upper()
    return "16-bit" if kind in ("F16", "BF16") else kind
