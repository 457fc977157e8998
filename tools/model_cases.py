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
        return 3 if self.fill < 4096 else 2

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
    shape: str = ""  # of its model with random weights, if it does not run on the files given

    def runs_on(self, file: str) -> bool:
        shape = next((shape for shape in SLICES if file.startswith(shape)), "")
        return shape == self.shape and weights_of(file) in self.weights


SLICES = EXPERTS, DELTA, LATENT = (
    "qwen3-30b-a3b-slice",
    "qwen3.5-0.8b-slice",
    "deepseek-v2-lite-slice",
)
PREFILL, DECODE = Case("prefill", 512), Case("decode", 64)
DEEP_PREFILL, DEEP_DECODE = Case("prefill", 512, 8192), Case("decode", 32, 8192)
SHARED = Case("decode", 16, 2048, 16, shared=True)

ROWS = [
    Row("deep", "Decode at depth 8,192", DEEP_DECODE, {"Q8_0"}),
    Row("batch", "Decode, 32 sequences at depth 128", Case("decode", 16, 128, 32), {"Q8_0"}),
    Row("shared", "Decode, 16 sequences sharing 2,048 tokens", SHARED, {"Q8_0"}),
    Row("prefill", "Prefill 512", PREFILL, {"F16", "BF16", "Q8_0", "Q4_0"}),
    Row("decode", "Decode", DECODE, {"F16", "BF16", "Q8_0", "Q4_0"}),
    Row("experts", "Decode", DECODE, {"Q4_0"}, EXPERTS),
    Row("experts", "Decode, 16 sequences", Case("decode", 16, 128, 16), {"Q4_0"}, EXPERTS),
    Row("experts", "Prefill 512", PREFILL, {"Q4_0"}, EXPERTS),
    Row("delta", "Decode at depth 8,192", DEEP_DECODE, {"Q4_0"}, DELTA),
    Row("delta", "Prefill 512 at depth 8,192", DEEP_PREFILL, {"Q4_0"}, DELTA),
    Row("latent", "Decode at depth 8,192", DEEP_DECODE, {"Q4_0"}, LATENT),
    Row("latent", "Prefill 512 at depth 8,192", DEEP_PREFILL, {"Q4_0"}, LATENT),
]


def weights_of(file: str) -> str:
    """Reads the type of weights from a name such as model-Q8_0.gguf."""
    return file.removesuffix(".gguf").replace(".", "-").rpartition("-")[2].upper()
