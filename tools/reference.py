"""What transformers computes for a model, in the form that the Go tests read."""

import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedModel

TESTDATA = Path(__file__).resolve().parent.parent / "llm" / "testdata"

TEXT_TOKENS = 300  # crosses the 256-token segments of the attention kernels
GREEDY_TOKENS = 20
BEAMS, BEAM_TOKENS = 3, 12
DECIMALS = 6


def load(model: str | Path) -> PreTrainedModel:
    """Loads a folder or hub name, to compute in float32 from the weights as stored."""
    loaded, report = AutoModelForCausalLM.from_pretrained(
        model,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    assert not report["missing_keys"], f"{model} lacks {report['missing_keys']}"
    return loaded.eval()


def log_softmax(model: PreTrainedModel, tokens: list[int]) -> torch.Tensor:
    """Returns, for each token, the log-probabilities of what follows it."""
    with torch.inference_mode():
        return model(torch.tensor([tokens])).logits[0].log_softmax(-1)


def logprobs(table: torch.Tensor, tokens: list[int]) -> list[float]:
    """Picks log p(tokens[i+1] | tokens[..i]) for every i from log_softmax's table."""
    return rounded(table[range(len(tokens) - 1), tokens[1:]])


def greedy(model: PreTrainedModel, prompt: list[int], eos: int) -> list[int]:
    """Continues the prompt, up to and including eos, ignoring the model's sampling defaults."""
    generated: list[int] = []
    while len(generated) < GREEDY_TOKENS and eos not in generated:
        generated.append(int(log_softmax(model, prompt + generated)[-1].argmax()))
    return generated


def beams(model: PreTrainedModel, prompt: list[int], eos: int) -> dict[str, Any]:
    """Continues the prompt by beam search. Each sequence runs up to and including eos."""
    result = model.generate(
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt), dtype=torch.long),
        num_beams=BEAMS,
        num_return_sequences=BEAMS,
        do_sample=False,
        max_new_tokens=BEAM_TOKENS,
        eos_token_id=eos,
        pad_token_id=eos,
        return_dict_in_generate=True,
        output_scores=True,
    )
    padded = result.sequences[:, len(prompt) :].tolist()
    sequences = [ids[: ids.index(eos) + 1] if eos in ids else ids for ids in padded]
    return {"eos": eos, "sequences": sequences, "scores": rounded(result.sequences_scores)}


def rounded(values: torch.Tensor) -> list[float]:
    return [round(value, DECIMALS) for value in values.tolist()]


def write_expected(path: Path, fields: dict[str, Any]) -> None:
    """Writes JSON with one field per line, which keeps files and diffs short."""
    lines = (f'  "{key}": {json.dumps(value, allow_nan=False)}' for key, value in fields.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
