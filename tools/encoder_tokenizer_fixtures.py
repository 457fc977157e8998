"""Write the reference data of llm/tokenizer for encoders.

Makes a small WordPiece tokenizer in the shape of BERT's and a small Unigram one in that of
XLM-RoBERTa's, and records what Python's tokenizers and transformers make of texts and pairs.
With --converter it also has llama.cpp's converter write each one's vocabulary.gguf.

    python tools/encoder_tokenizer_fixtures.py [--converter path/to/convert_hf_to_gguf.py]
"""

import argparse
import io
import itertools
import json
import shutil
import tempfile
from pathlib import Path

from sentencepiece import SentencePieceTrainer, sentencepiece_model_pb2
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from tokenizer_fixtures import TESTDATA, TEXTS, Json, convert, read, record, write

CORPUS = [text.replace("\0", "") for text in TEXTS[:13]]
RUNS = [" ".join(letter * size for size in range(1, 12)) for letter in "aeo.0"]
# Characters that BERT classes as Unicode 8 did, an ideograph that it overlooks, and a long word.
BERT_TEXT = (
    "a\u2e43a a\u166da a\u08e2a a\u1734a a\u1885a a\U0002b820a " + "a" * 100 + " " + "a" * 101
)
# Clusters that start with a key, and are short or long.
CHARSMAP_TEXT = "\uff21\u0301 \uff21\u0301\u0323 e\u0301 a\r\nb \u200b\ufb01 \uff1cs\uff1e"
REPLACEMENTS = {
    "\t": " ",
    "\n": " ",
    "\r": " ",
    "\x1c": "",
    "\u00a0": " ",
    "\u00bd": "1/2",
    "\u200b": " ",
    "\ufb01": "fi",
    "\uff1c": "<",
    "\uff1e": ">",
    "\uff21": "A",
    "e\u0301": "\u00e9",
}


def bert() -> tuple[Tokenizer, Json]:
    names = {f"{role}_token": f"[{role.upper()}]" for role in ["pad", "unk", "cls", "sep", "mask"]}
    normalizer = normalizers.BertNormalizer()
    cutter = pre_tokenizers.BertPreTokenizer()
    text = normalizer.normalize_str(" ".join(CORPUS[:11]) + " 书 \u2e43 \u166d")
    pieces = set()
    for word, _ in cutter.pre_tokenize_str(text):
        pieces |= {word[0], word[:4], "##" + (word[4:7] or "s")}
        pieces |= {"##" + letter for letter in word[1:]}
    vocab = {token: i for i, token in enumerate([*names.values(), *sorted(pieces)])}
    tokenizer = Tokenizer(models.WordPiece(vocab, unk_token="[UNK]"))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = cutter
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[(token, vocab[token]) for token in ["[CLS]", "[SEP]"]],
    )
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.enable_truncation(8)  # Neither may have an effect.
    tokenizer.enable_padding(length=8)
    return tokenizer, names


def train_sentencepiece() -> tuple[list[tuple[str, float]], bytes]:
    """Return scored pieces, and REPLACEMENTS as SentencePiece compiles them."""

    def code_points(text: str) -> str:
        return " ".join(f"{ord(character):X}" for character in text)

    written = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        rules = Path(scratch) / "rules.tsv"
        lines = [f"{code_points(old)}\t{code_points(new)}\n" for old, new in REPLACEMENTS.items()]
        rules.write_text("".join(lines), encoding="utf-8")
        SentencePieceTrainer.train(
            sentence_iterator=iter([*CORPUS[:11], *RUNS]),
            model_writer=written,
            vocab_size=160,
            hard_vocab_limit=False,
            normalization_rule_tsv=str(rules),
            num_threads=1,
            minloglevel=2,
        )
    model = sentencepiece_model_pb2.ModelProto.FromString(written.getvalue())
    pieces = [(piece.piece, piece.score) for piece in model.pieces[3:]]
    return pieces, model.normalizer_spec.precompiled_charsmap


def xlm_roberta() -> tuple[Tokenizer, Json]:
    names = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    pieces, charsmap = train_sentencepiece()
    tokenizer = Tokenizer(models.Unigram([(token, 0.0) for token in names.values()] + pieces, 3))
    tokenizer.normalizer = normalizers.Precompiled(charsmap)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.decoder = decoders.Metaspace()
    # The converter takes these for add_dummy_prefix and remove_extra_whitespaces.
    return tokenizer, names | {"add_prefix_space": True, "clean_up_tokenization_spaces": True}


def input_cases(folder: Path) -> list[Json]:
    """Truncate single texts and pairs, with room for an even and for an odd number of tokens."""
    texts = [" ".join("abcdefghijklmn"[:count]) for count in [0, 2, 12, 14]]
    cases = []
    for side in ["right", "left"]:
        tokenizer = PreTrainedTokenizerFast.from_pretrained(folder, truncation_side=side)
        for first, second, limit in itertools.product(texts[1:], [None, *texts], [10, 11]):
            if side == "left" and first != texts[2]:
                continue
            batch = tokenizer(
                [first],
                None if second is None else [second],
                truncation=True,
                max_length=limit,
                return_token_type_ids=True,
            )
            case = {"first": first, "second": second, "limit": limit, "side": side}
            cases.append(case | {"ids": batch["input_ids"][0], "types": batch["token_type_ids"][0]})
    return cases


def write_encoder(folder: Path, tokenizer: Tokenizer, config: Json) -> None:
    names = [token for name, token in config.items() if name.endswith("_token")]
    tokenizer.add_special_tokens(names)
    write(folder / "tokenizer.json", json.loads(tokenizer.to_str()))
    write(folder / "tokenizer_config.json", config | {"tokenizer_class": "PreTrainedTokenizerFast"})
    cases = record(folder, "a" + " b".join(names), BERT_TEXT, CHARSMAP_TEXT, *RUNS)
    write(folder / "expected.json", cases | {"inputs": input_cases(folder)})


def write_gguf(converter: Path, source: Path, architecture: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(source, Path(scratch) / source.name))
        config = dict.fromkeys(["hidden_size", "intermediate_size", "num_hidden_layers"], 2) | {
            "architectures": [architecture],
            "num_attention_heads": 1,
            "vocab_size": read(folder / "expected.json")["size"] + 3,
        }
        write(folder / "config.json", config)
        convert(converter, folder, source / "vocabulary.gguf", "bert-bge")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--converter", type=Path, help="llama.cpp's convert_hf_to_gguf.py")
    options = parser.parse_args()
    for name, make, architecture in [
        ("bert", bert, "BertModel"),
        ("xlm-roberta", xlm_roberta, "XLMRobertaModel"),
    ]:
        folder = TESTDATA / "families" / name
        write_encoder(folder, *make())
        if options.converter:
            write_gguf(options.converter, folder, architecture)


if __name__ == "__main__":
    main()
