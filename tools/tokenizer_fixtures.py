"""Write the reference data of llm/tokenizer and llm/internal/jinja.

Trains a small tokenizer in the shape of each model family, and records what
Python's tokenizers and transformers make of a corpus and of some chats. With
--real it also records the ids that two published tokenizers give. With
--converter it also has llama.cpp's converter write each family's vocabulary.gguf.

In variants.json and python.json only the expected values are rewritten: to add a
case, add its "name" and "fields", or its "source", and run this.

    python tools/tokenizer_fixtures.py [--real] [--converter path/to/convert_hf_to_gguf.py]
"""

import argparse
import importlib
import json
import random
import runpy
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

from huggingface_hub import snapshot_download
from jinja2 import TemplateError
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Tokenizer, trainers
from tokenizers.pre_tokenizers import ByteLevel
from transformers import PreTrainedTokenizerFast
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX as QWEN35_WORDS

TESTDATA = Path(__file__).resolve().parents[1] / "llm/tokenizer/testdata"
JINJA_CASES = TESTDATA.parents[1] / "internal/jinja/testdata/python.json"
REAL_MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
MERGES = 200
ARCHITECTURES = {"gemma3": "Gemma3ForCausalLM", "gemma4": "Gemma4ForCausalLM"}
GEMMA4_CONFIG = {
    "head_dim": 2,
    "global_head_dim": 2,
    "num_kv_shared_layers": 0,
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 1.0}},
}

Json = dict[str, Any]
Chat = list[dict[str, str]]

TEXTS = [
    "",
    " ",
    "The quire is a gathering of pages; the pages are then gathered in a book.",
    " It's theirs, I'LL say, and we'Ve won: they'd 'sit' there. It'\u017f odd.",
    "two  spaces,   three,\ttab\t\tand a tail   ",
    "one\ntwo\n\nthree\r\nfour \n \n  five\n",
    "no\u00a0break\u2003em\u3000wide\u2028line\u0085next\u200bzero\ufeff\x1c\x00",
    "In 2024, 1234567 pages cost $89.50, or \u00bd of \u0663\u0664\u0665 \u2167.",
    'func main() {\n\tfor i := range 10 {\n\t\tfmt.Println("page", i)\n\t}\n}\n',
    "def page(n):\n    if n <= 0:\n        return [] # ===> none!!!\n",
    "Café, cafe\u0301, İstanbul, STRAßE, ΟΔΟΣ, \ufb01ne, \uff21\uff22, \u212b",
    "Страницы книги. صفحات الكتاب. किताब के पन्ने। หน้าหนังสือ",
    "书页与书页、本のページ。책의 페이지 \u1112\u1161\u11ab",
    "👩\u200d💻 and 👍🏽, 🇳🇴 ❤\ufe0f \ufffd \U0010ffff",
    "a" + "\u0301\u0323" * 17 + "!",
    "▁marked ▁▁text <0x41> " + "a" * 37,
]


def stage(kind: str, **settings: object) -> Json:
    return {"type": kind, **settings}


def sequence(key: str, *members: Json) -> Json:
    return {"type": "Sequence", key: list(members)}


def byte_level(*, regex: bool) -> Json:
    return stage("ByteLevel", add_prefix_space=False, trim_offsets=False, use_regex=regex)


def split(pattern: Json, behavior: str = "Isolated") -> Json:
    return stage("Split", pattern=pattern, behavior=behavior, invert=False)


def replace(old: str, new: str) -> Json:
    return stage("Replace", pattern={"String": old}, content=new)


def words(digits: str) -> Json:
    """Cut as Llama 3 and Qwen do, which differ in how they group digits."""
    pattern = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
        + digits
        + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    return matches_of(pattern)


def matches_of(pattern: str) -> Json:
    return sequence("pretokenizers", split({"Regex": pattern}), byte_level(regex=False))


def starting_with(bos: str, bos_id: int) -> Json:
    single = [
        {"SpecialToken": {"id": bos, "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    tokens = {bos: {"id": bos, "ids": [bos_id], "tokens": [bos]}}
    return stage("TemplateProcessing", single=single, pair=[], special_tokens=tokens)


def added(content: str, *flags: str) -> Json:
    names = ["special", "normalized", "single_word", "lstrip", "rstrip"]
    return {"content": content} | {name: name in flags for name in names}


def specials(*contents: str) -> list[Json]:
    return [added(content, "special") for content in contents]


@dataclass
class Family:
    """A tokenizer's shape. Its added tokens take the first ids, unless appended."""

    stages: Json
    added: list[Json]
    config: Json = field(default_factory=dict)
    model: Json = field(default_factory=dict)
    appended: list[Json] = field(default_factory=list)
    merges_as_strings: bool = False
    template: str = ""
    template_file: str = "tokenizer_config.json"
    gguf_pre: str = ""  # llama.cpp's name for its stages; none if GGUF cannot express them


def template(name: str) -> str:
    return (TESTDATA / "chats" / f"{name}.jinja").read_text(encoding="utf-8")


BYTE_LEVEL = byte_level(regex=True)
FALLBACK = {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
UNMARK = [replace("▁", " "), stage("ByteFallback"), stage("Fuse")]
UNMARK_AND_STRIP = sequence("decoders", *UNMARK, stage("Strip", content=" ", start=1, stop=0))
SENTENCE_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
FIRST_METASPACE = stage("Metaspace", replacement="▁", prepend_scheme="first", split=False)
TEKKEN_WORDS = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|"
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|"
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

FAMILIES = {
    "gpt2": Family(
        {
            "decoder": BYTE_LEVEL,
            "pre_tokenizer": BYTE_LEVEL,
            "post_processor": BYTE_LEVEL,
        },
        [added("<|endoftext|>", "special", "normalized")],
        merges_as_strings=True,
        gguf_pre="gpt-2",
    ),
    "smollm2": Family(
        {
            "decoder": BYTE_LEVEL,
            "pre_tokenizer": sequence(
                "pretokenizers",
                stage("Digits", individual_digits=True),
                BYTE_LEVEL,
            ),
        },
        specials("<|im_start|>", "<|im_end|>"),
        {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>"},
        merges_as_strings=True,
        template=template("chatml"),
        gguf_pre="smollm",
    ),
    "llama2": Family(
        {
            "normalizer": sequence("normalizers", stage("Prepend", prepend="▁"), replace(" ", "▁")),
            "post_processor": starting_with("<s>", 1),
            "decoder": UNMARK_AND_STRIP,
        },
        specials("<unk>", "<s>", "</s>"),
        SENTENCE_TOKENS,
        FALLBACK,
        merges_as_strings=True,
        template=template("instructions"),
        gguf_pre="default",
    ),
    "llama2-metaspace": Family(
        {
            "pre_tokenizer": FIRST_METASPACE,
            "post_processor": starting_with("<s>", 1),
            "decoder": UNMARK_AND_STRIP,
        },
        [*specials("<unk>", "<s>"), added("</s>", "special", "normalized", "rstrip")],
        SENTENCE_TOKENS,
        FALLBACK,
        template=template("instructions"),
    ),
    "mistral": Family(
        {
            "pre_tokenizer": FIRST_METASPACE,
            "post_processor": starting_with("<s>", 1),
            "decoder": UNMARK_AND_STRIP,
        },
        specials("<unk>", "<s>", "</s>", "[INST]", "[/INST]"),
        SENTENCE_TOKENS,
        FALLBACK,
        template=template("instructions"),
        gguf_pre="default",
    ),
    "tekken": Family(
        {
            "decoder": BYTE_LEVEL,
            "pre_tokenizer": matches_of(TEKKEN_WORDS),
            "post_processor": starting_with("<s>", 1),
        },
        specials("<unk>", "<s>", "</s>"),
        SENTENCE_TOKENS,
        {"ignore_merges": True},
        gguf_pre="tekken",
    ),
    "llama3": Family(
        {
            "decoder": BYTE_LEVEL,
            "pre_tokenizer": words(r"\p{N}{1,3}"),
            "post_processor": sequence("processors", BYTE_LEVEL, starting_with("<|begin|>", 0)),
        },
        specials("<|begin|>"),
        {"bos_token": "<|begin|>", "eos_token": "<|eot|>"},
        {"ignore_merges": True},
        appended=specials("<|start|>", "<|end|>", "<|eot|>"),
        template=template("headers"),
        gguf_pre="llama-bpe",
    ),
    "qwen3": Family(
        {"decoder": BYTE_LEVEL, "normalizer": stage("NFC"), "pre_tokenizer": words(r"\p{N}")},
        [],
        {"bos_token": None, "eos_token": "<|im_end|>"},
        {"continuing_subword_prefix": "", "end_of_word_suffix": ""},
        appended=[*specials("<|im_start|>", "<|im_end|>"), added("<think>"), added("</think>")],
        template=template("thinking"),
        gguf_pre="qwen2",
    ),
    "qwen3.5": Family(
        {
            "decoder": BYTE_LEVEL,
            "normalizer": stage("NFC"),
            "pre_tokenizer": matches_of(QWEN35_WORDS),
        },
        [],
        {"bos_token": None, "eos_token": "<|im_end|>"},
        appended=specials("<|im_end|>"),
        gguf_pre="qwen35",
    ),
    "gemma3": Family(
        {
            "normalizer": replace(" ", "▁"),
            "pre_tokenizer": split({"String": " "}, "MergedWithPrevious"),
            "post_processor": starting_with("<bos>", 1),
            "decoder": sequence("decoders", *UNMARK),
        },
        specials("<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>")
        + [added(text) for text in ["\n", "\n\n", "▁▁", "\t\t"]],
        {"bos_token": "<bos>", "eos_token": "<eos>"},
        FALLBACK,
        template=template("turns"),
        template_file="chat_template.jinja",
        gguf_pre="default",
    ),
    "gemma4": Family(
        {
            "normalizer": replace(" ", "▁"),
            "pre_tokenizer": split({"String": " "}, "MergedWithPrevious"),
            "post_processor": starting_with("<bos>", 1),
            "decoder": sequence("decoders", *UNMARK),
        },
        specials("<eos>", "<bos>", "<unk>", "<turn|>", "<|channel>", "<|tool_response>", '<|"|>'),
        {"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>"},
        FALLBACK,
        gguf_pre="default",
    ),
    "lfm2": Family(
        {
            "decoder": BYTE_LEVEL,
            "pre_tokenizer": words(r"\p{N}{1,3}"),
            "post_processor": sequence(
                "processors", BYTE_LEVEL, starting_with("<|startoftext|>", 0)
            ),
        },
        specials("<|startoftext|>", "<|im_start|>", "<|im_end|>"),
        {"bos_token": "<|startoftext|>", "eos_token": "<|im_end|>"},
        template=template("bos-chatml"),
        template_file="chat_template.jinja",
        gguf_pre="lfm2",
    ),
}

# Each variant replaces some fields of one tiny tokenizer, whose merges join most
# neighbours, so that a cut in the wrong place shows in the ids.
VARIANT_ALPHABET = "ab1-▁ "
VARIANT_TEXTS = [
    "  ab-a--b 11a1 ",
    "-a b▁▁a\n-$b_1-",
    "İAé e\u0301\ufb01½ ☃☃a☃" + "\u0301\u0323" * 16,
    "<x> a <x>b<x>\t<x>  AB ab",
]


def variant_base() -> Json:
    pairs = [[a, b] for a in VARIANT_ALPHABET for b in VARIANT_ALPHABET]
    random.Random(1).shuffle(pairs)
    tokens = ["<unk>", "<x>", *VARIANT_ALPHABET, *"$_2fieéĠ\n\u0301\u0307\u0323"]
    tokens += ["<0xC3>", "<0x41>", "ab-a--b", *(a + b for a, b in pairs)]
    vocab = {token: i for i, token in enumerate(tokens)}
    model = stage("BPE", unk_token="<unk>", vocab=vocab, merges=pairs)
    return {"added_tokens": [], "model": model, "decoder": stage("Fuse")}


def train(family: Family) -> Json:
    """Return the family's tokenizer.json, with merges learned from TEXTS."""
    untrained = family.stages | {"model": stage("BPE", vocab={}, merges=[])}
    tokenizer = Tokenizer.from_str(json.dumps(untrained))
    reserved = [token["content"] for token in family.added]
    corpus = TEXTS
    alphabet = ByteLevel.alphabet()
    if family.model.get("byte_fallback"):
        reserved += [f"<0x{value:02X}>" for value in range(256)]
        # The other scripts must fall back to bytes, as must NUL, which SentencePiece forbids.
        corpus = [text.replace("\0", "") for text in TEXTS[:10]]
        alphabet = sorted(set("▁".join(corpus)))
    trainer = trainers.BpeTrainer(
        vocab_size=len(reserved) + len(alphabet) + MERGES,
        special_tokens=reserved,
        initial_alphabet=alphabet,
        max_token_length=12,
        show_progress=False,
    )
    tokenizer.train_from_iterator(corpus, trainer)

    model = json.loads(tokenizer.to_str())["model"] | family.model
    if family.merges_as_strings:
        model["merges"] = [" ".join(pair) for pair in model["merges"]]
    tokens = [token | {"id": i} for i, token in enumerate(family.added)]
    size = len(model["vocab"])
    tokens += [token | {"id": i} for i, token in enumerate(family.appended, size)]
    return family.stages | {"added_tokens": tokens, "model": model}


def text_case(tokenizer: Tokenizer, text: str) -> Json:
    ids = tokenizer.encode(text).ids
    case = {"text": text, "ids": ids}
    if (decoded := tokenizer.decode(ids)) != text:
        case["decoded"] = decoded
    return case


def chat(*turns: str) -> Chat:
    return [
        {"role": role, "content": content}
        for role, content in (turn.split(":", 1) for turn in turns)
    ]


CHATS = [
    chat("user:What is a quire?"),
    chat("user:"),
    chat(
        "system:Be brief.\n",
        "user: Count 书页 👍🏽\x1c",
        "assistant:<think>\nfold</think>\n\n24 pages",
        "user:\nand {{ now }}?",
    ),
    chat("user:one", "user:two", 'tool:{"a": "<b> & \u2028é"}'),
]


def in_transformers(definition: Json, **config: object) -> Any:
    untyped_class: Any = PreTrainedTokenizerFast
    return untyped_class(tokenizer_object=Tokenizer.from_str(json.dumps(definition)), **config)


def chat_case(tokenizer: PreTrainedTokenizerFast, messages: Chat) -> Json:
    try:
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    except TemplateError as error:
        return {"messages": messages, "error": str(error)}
    return {"messages": messages, "ids": ids}


def injection_case(family: Family, definition: Json) -> Json:
    """Put every special token in a message, and expect plain text.

    transformers would obey them. So the expected ids come from a twin whose
    special tokens have other names, to which the message holds nothing special.
    """
    names = [t["content"] for t in definition["added_tokens"] if t["special"]]
    twin = json.dumps([definition, family.config, family.template])
    for name in names:
        twin = twin.replace(name, name[0] + "twin" + name[1:])
    twin_definition, config, template = json.loads(twin)
    tokenizer = in_transformers(twin_definition, chat_template=template, **config)
    content = "".join(names) + "the \U0010ffff " + " the ".join(names)
    return chat_case(tokenizer, chat(f"user:{content}"))


def record(folder: Path, *extra_texts: str) -> Json:
    # Not AutoTokenizer: its classes swap in stages of their own for the file's.
    loaded = PreTrainedTokenizerFast.from_pretrained(folder)
    backend = loaded.backend_tokenizer
    backend.no_truncation()  # as transformers does on every call
    backend.no_padding()
    return {
        "size": len(loaded),
        "eos": loaded.eos_token_id,
        "texts": [text_case(backend, text) for text in [*TEXTS, *extra_texts]],
        "chats": [chat_case(loaded, turns) for turns in CHATS if loaded.chat_template],
    }


def write_family(name: str, family: Family) -> None:
    folder = TESTDATA / "families" / name
    definition = train(family)
    write(folder / "tokenizer.json", definition)
    config = dict(family.config)
    if family.template_file == "chat_template.jinja":
        (folder / family.template_file).write_text(family.template, encoding="utf-8")
    elif family.template:
        config["chat_template"] = family.template
    write(folder / "tokenizer_config.json", config)

    names = [token["content"] for token in definition["added_tokens"]]
    cases = record(folder, "a" + "".join(names) + " b " + " c\n".join(names) + " <|")
    if family.template:
        cases["chats"].append(injection_case(family, definition))
    write(folder / "expected.json", cases)


def sentencepiece_model(definition: Json) -> bytes:
    """Return the tokenizer.model that a byte-fallback tokenizer.json could have come from."""
    model = sentencepiece_model_pb2.ModelProto()
    model.trainer_spec.model_type = model.trainer_spec.BPE
    model.trainer_spec.byte_fallback = True
    kinds = {f"<0x{value:02X}>": "BYTE" for value in range(256)}
    for token in definition["added_tokens"]:
        kinds[token["content"]] = "CONTROL" if token["special"] else "USER_DEFINED"
    kinds["<unk>"] = "UNKNOWN"
    for piece, i in sorted(definition["model"]["vocab"].items(), key=lambda item: item[1]):
        kind = kinds.get(piece, "NORMAL")
        model.pieces.add(piece=piece, type=kind, score=-i if kind == "NORMAL" else 0)
    return bytes(model.SerializeToString())


def complete_folder(name: str, folder: Path) -> None:
    """Add to a family's files what the converter finds in a published model's folder."""
    definition = read(folder / "tokenizer.json")
    if definition["model"]["byte_fallback"]:
        (folder / "tokenizer.model").write_bytes(sentencepiece_model(definition))
    tokens = {str(token.pop("id")): token for token in definition["added_tokens"]}
    more = {"added_tokens_decoder": tokens, "tokenizer_class": "PreTrainedTokenizerFast"}
    write(folder / "tokenizer_config.json", read(folder / "tokenizer_config.json") | more)
    sizes = ["hidden_size", "intermediate_size", "num_hidden_layers", "sliding_window"]
    config = dict.fromkeys(sizes, 2) | {
        "architectures": [ARCHITECTURES.get(name, "LlamaForCausalLM")],
        "num_attention_heads": 1,
        "vocab_size": read(folder / "expected.json")["size"] + 3,  # padded, as is common
    }
    write(folder / "config.json", config | (GEMMA4_CONFIG if name == "gemma4" else {}))


def convert(converter: Path, folder: Path, outfile: Path, pre: str) -> None:
    """Have llama.cpp's converter write the vocabulary of a model's folder."""
    sys.path[1:1] = [str(converter.parent), str(converter.parent / "gguf-py")]
    base = importlib.import_module("conversion.base").TextModel
    arguments = [str(folder), "--vocab-only", f"--outfile={outfile}"]
    with (
        # The converter knows only published tokenizers, by a checksum.
        mock.patch.object(base, "get_vocab_base_pre", return_value=pre),
        mock.patch.object(sys, "argv", [str(converter), *arguments]),
    ):
        runpy.run_path(str(converter), run_name="__main__")


def write_gguf(converter: Path, name: str, pre: str) -> None:
    source = TESTDATA / "families" / name
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(source, Path(scratch) / name))
        complete_folder(name, folder)
        convert(converter, folder, source / "vocabulary.gguf", pre)


def refresh_variants() -> None:
    base = variant_base()
    document = read(TESTDATA / "variants.json")
    for case in document["variants"]:
        fields = case["fields"]
        model = base["model"] | fields.get("model", {})
        tokenizer = Tokenizer.from_str(json.dumps(base | fields | {"model": model}))
        case["texts"] = [text_case(tokenizer, text) for text in VARIANT_TEXTS]
    write(TESTDATA / "tiny.json", base)
    write(TESTDATA / "variants.json", document)


def refresh_jinja() -> None:
    """Record what each template gives, or null where Python fails."""
    tokenizer = in_transformers(variant_base())
    document = read(JINJA_CASES)
    for case in document["templates"]:
        try:
            case["text"] = tokenizer.apply_chat_template(
                chat("user:hi"), chat_template=case["source"], tokenize=False
            )
        except (TemplateError, TypeError, ValueError, ZeroDivisionError):
            case["text"] = None
    write(JINJA_CASES, document)


# JSON is kept as text, so that Go reads the spellings that Python read.
TOOLS = [
    """{"type": "function", "function": {"name": "bind", "description": " Binds <a> & 书. ",
    "parameters": {"type": "object", "required": ["title"], "properties": {
      "title": {"type": "string", "enum": ["it's", "a \\"b\\"\\n"], "default": null},
      "items": {"type": "array", "items": {"type": ["integer", "null"]}},
      "pages": {"type": "integer", "minimum": -0, "maximum": 18446744073709551615},
      "width": {"type": "number", "default": 1.0, "examples": [1e5, 1E16, 0.00001, 1234567.50]},
      "sewn": {"type": "boolean", "default": true}}}}}""",
    '{"function": {"name": "rest", "parameters": {}}, "type": "function"}',
]
ARGUMENTS = r"""{"title": "12", "width": 2.0, "pages": 24, "sewn": false, "items": [1, null],
    "note": "it's \"\u00e9\ud83d\ude00\"\n\\\u00a0", "cover": {"z": 1e-7, "a": {}}, "by": null}"""


def tool_chats() -> list[Json]:
    """Return chats with the fields of Go's Chat."""
    question = {"Role": "user", "Content": "Bind it."}
    bind = {"ID": "call00001", "Name": "bind", "Arguments": ARGUMENTS}
    rest = {"ID": "call00002", "Name": "rest", "Arguments": ""}
    one_call = [
        {"Role": "system", "Content": "Be brief."},
        question | {"Name": "Ann"},
        {"Role": "assistant", "Content": "", "Reasoning": "Fold first.\n", "ToolCalls": [bind]},
        {"Role": "tool", "Content": '{"ok": "é"}', "ToolCallID": "call00001"},
    ]
    two_calls = [
        question,
        {"Role": "assistant", "Content": "At once.", "ToolCalls": [bind, rest]},
        {"Role": "tool", "Content": "bound", "ToolCallID": "call00001", "Name": "bind"},
        {"Role": "tool", "Content": "", "ToolCallID": "call00002"},
        {"Role": "assistant", "Content": "<think>\nSo.\n</think>\n\nDone."},
        {"Role": "user", "Content": "Thanks."},
    ]
    return [
        {"Messages": [question], "Variables": {"enable_thinking": False}},
        {"Messages": one_call, "Tools": TOOLS, "Variables": {"enable_thinking": True}},
        {"Messages": two_calls, "Tools": TOOLS[1:]},
    ]


def as_from_a_server(message: Json) -> Json:
    """Return a message as vLLM hands it to transformers."""
    keys = {"Role": "role", "Content": "content", "Name": "name"}
    keys |= {"Reasoning": "reasoning_content", "ToolCallID": "tool_call_id"}
    converted = {theirs: message[ours] for ours, theirs in keys.items() if ours in message}
    for call in message.get("ToolCalls", []):
        function = {"name": call["Name"], "arguments": json.loads(call["Arguments"] or "{}")}
        entry = {"id": call["ID"], "type": "function", "function": function}
        converted.setdefault("tool_calls", []).append(entry)
    return converted


def render_tool_chat(tokenizer: Any, source: str, case: Json) -> str:
    text = tokenizer.apply_chat_template(
        [as_from_a_server(message) for message in case["Messages"]],
        tools=[json.loads(tool) for tool in case.get("Tools", [])] or None,
        chat_template=source,
        tokenize=False,
        **{"add_generation_prompt": True} | case.get("Variables", {}),
    )
    return str(text)


def write_tool_chats() -> None:
    tokenizer = in_transformers(variant_base())
    chats = tool_chats()
    renderings = [
        {"template": name, "chat": i, "text": render_tool_chat(tokenizer, template(name), case)}
        for name in ["tools", "tools-xml", "tools-python", "tools-bare"]
        for i, case in enumerate(chats)
    ]
    write(TESTDATA / "chats/expected.json", {"chats": chats, "renderings": renderings})


def write_real(name: str) -> None:
    folder = Path(snapshot_download(name, allow_patterns=["tokenizer*.json"]))
    cases = record(folder, "a<|endoftext|> b")
    write(TESTDATA / "real" / f"{name.split('/')[1]}.json", cases)


def read(path: Path) -> Json:
    return dict(json.loads(path.read_text(encoding="utf-8")))


def write(path: Path, document: Json) -> None:
    """Write one field, or one item of a list of objects, to a line."""

    def compact(value: object) -> str:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    def lines(value: object) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n" + ",\n".join(map(compact, value)) + "\n]"
        return compact(value)

    fields = ",\n".join(f"{compact(k)}:{lines(v)}" for k, v in document.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{\n" + fields + "\n}\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", action="store_true", help="needs the network")
    parser.add_argument("--converter", type=Path, help="llama.cpp's convert_hf_to_gguf.py")
    options = parser.parse_args()
    for name, family in FAMILIES.items():
        write_family(name, family)
        if options.converter and family.gguf_pre:
            write_gguf(options.converter, name, family.gguf_pre)
    refresh_variants()
    refresh_jinja()
    write_tool_chats()
    for name in REAL_MODELS if options.real else []:
        write_real(name)


if __name__ == "__main__":
    main()
