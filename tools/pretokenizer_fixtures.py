"""Write the reference data for the patterns that llm/tokenizer must know by itself.

Records in pretokenizers.json how some texts are cut into words under each name of
tokenizer.ggml.pre, with the patterns in llama.cpp's source run by Python's tokenizers. To add a
name, add it to any "names" there, and run this. Also writes a small tiktoken.model in the shape of
Kimi's, with the ids that tiktoken gives.

    python tools/pretokenizer_fixtures.py path/to/llama.cpp/src/llama-vocab.cpp
"""

import argparse
import base64
import json
import re
from pathlib import Path

import tiktoken
from tokenizers import Regex
from tokenizers.pre_tokenizers import Sequence, Split
from transformers.convert_slow_tokenizer import bytes_to_unicode

from tokenizer_fixtures import FAMILIES, TESTDATA, TEXTS, read, train, write

SAMPLES = [
    "It's I'LL camelCase HTTPServer we'Ve",
    "a1234567 89.50 (x)+=y_z `q` .net",
    "a/\n/b;\n\n  c \r\n\td   ",
    "书页abc、かなカナ책의！é किताब ㄅა",
]
KIMI_WORDS = "|".join(
    [
        r"[\p{Han}]+",
        *(
            r"[^\r\n\p{L}\p{N}]?"
            + r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
            + capitals
            + r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
            + others
            + r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
            for capitals, others in [("*", "+"), ("+", "*")]
        ),
        r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    ]
)


def patterns_of(source: str, name: str) -> list[str]:
    """Find the type that llama.cpp gives to a name, and then the patterns of that type."""
    if name == "kimi-k2":  # llama.cpp has code in the place of this pattern
        return [KIMI_WORDS]
    code = re.sub(r"^\s*//.*", "", source, flags=re.MULTILINE)
    [kind] = re.findall(rf'tokenizer_pre == "{re.escape(name)}"[^{{;]*{{\s*pre_type = (\w+);', code)
    case = code[code.index(f"case {kind}:") :]
    literals = re.findall(r'"(?:\\.|[^"\\])*"', case[: case.index("break;")])
    return [json.loads(literal) for literal in literals]


def words_of(patterns: list[str]) -> list[list[str]]:
    cutter = Sequence([Split(Regex(pattern), "isolated") for pattern in patterns])
    return [[word for word, _ in cutter.pre_tokenize_str(text)] for text in SAMPLES]


def refresh_words(source: str) -> None:
    path = TESTDATA / "pretokenizers.json"
    names_by_words: dict[str, list[str]] = {}
    for name in sorted(name for kind in read(path)["kinds"] for name in kind["names"]):
        words = words_of(patterns_of(source, name))
        names_by_words.setdefault(json.dumps(words), []).append(name)
    kinds = [{"names": names, "words": json.loads(key)} for key, names in names_by_words.items()]
    write(path, {"kinds": kinds})


def write_kimi() -> None:
    """Take the tokens that GPT-2's pattern gives, many of which span the cuts of Kimi's."""
    byte_of = {character: value for value, character in bytes_to_unicode().items()}
    vocab = train(FAMILIES["gpt2"])["model"]["vocab"]
    tokens = [bytes(map(byte_of.__getitem__, token)) for token in sorted(vocab, key=vocab.get)[1:]]
    ranks = {token: rank for rank, token in enumerate(tokens)}
    names = {len(ranks): "[BOS]", len(ranks) + 2: "<|im_end|>", len(ranks) + 257: "[PAD]"}
    special = {
        names.get(i, f"<|reserved_token_{i}|>"): i for i in range(len(ranks), max(names) + 1)
    }
    encoding = tiktoken.Encoding(
        "kimi", pat_str=KIMI_WORDS, mergeable_ranks=ranks, special_tokens=special
    )

    folder = TESTDATA / "families" / "kimi"
    added = {str(i): {"content": name, "special": True} for i, name in names.items()}
    config = {"tokenizer_class": "TikTokenTokenizer", "eos_token": "<|im_end|>"}
    write(folder / "tokenizer_config.json", config | {"added_tokens_decoder": added})
    lines = [f"{base64.b64encode(token).decode()} {rank}\n" for token, rank in ranks.items()]
    (folder / "tiktoken.model").write_text("".join(lines), encoding="utf-8")
    cases = [{"text": text, "ids": encoding.encode(text)} for text in [*TEXTS, *SAMPLES]]
    marked = f"[BOS]a<|reserved_token_{len(ranks) + 1}|>b<|im_end|>[PAD]"
    ids = encoding.encode(marked, allowed_special="all")
    cases.append({"text": marked, "ids": ids, "decoded": "ab"})
    expected = {"size": encoding.n_vocab, "eos": special["<|im_end|>"], "texts": cases}
    write(folder / "expected.json", expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="llama.cpp's llama-vocab.cpp")
    refresh_words(parser.parse_args().source.read_text(encoding="utf-8"))
    write_kimi()


if __name__ == "__main__":
    main()
