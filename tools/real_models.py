"""Writes llm/testdata/real/: transformers' results for two published models.

Usage: python tools/real_models.py
"""

from transformers import AutoTokenizer

import reference
from sample_text import TEXT

MODELS = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
}
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
RAW_PROMPT_TOKENS = 12
TOP_TOKENS = 10


def write(name: str, hub_name: str) -> None:
    model = reference.load(hub_name)
    tokenizer = AutoTokenizer.from_pretrained(hub_name)
    tokens = tokenizer.encode(TEXT)[: reference.TEXT_TOKENS]
    assert len(tokens) == reference.TEXT_TOKENS, f"the text has only {len(tokens)} tokens"
    if tokenizer.chat_template:
        prompt = tokenizer.apply_chat_template(
            QUESTION, add_generation_prompt=True, return_dict=False
        )
    else:
        prompt = tokens[:RAW_PROMPT_TOKENS]

    table = reference.log_softmax(model, tokens)
    top = table[-1].topk(TOP_TOKENS)
    greedy = reference.greedy(model, prompt, tokenizer.eos_token_id)
    reference.write_expected(
        reference.TESTDATA / "real" / f"{name}.json",
        {
            "model": hub_name,
            "tokens": tokens,
            "logprobs": reference.logprobs(table, tokens),
            "top": list(zip(top.indices.tolist(), reference.rounded(top.values), strict=True)),
            "prompt": prompt,
            "greedy": greedy,
        },
    )
    print(f"{name}: {tokenizer.decode(greedy)!r}")


if __name__ == "__main__":
    for name, hub_name in MODELS.items():
        write(name, hub_name)
