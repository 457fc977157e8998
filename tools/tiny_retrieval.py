"""Writes llm/testdata/retrieval/: tiny seeded embedders and rerankers, their GGUF files by
llama.cpp's converter, and sentence-transformers' results for them and for published models.

Usage: python tools/tiny_retrieval.py path/to/convert_hf_to_gguf.py [name ...]
"""

import importlib
import io
import json
import runpy
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import sentencepiece
import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tokenizers import ByteLevelBPETokenizer, processors

import reference
from sample_text import TEXT
from tiny_models import CHAT_TEMPLATE

Settings = dict[str, Any]

ROOT = reference.TESTDATA / "retrieval"
HIDDEN, LENGTH = 20, 280  # The length crosses the 256-token segments of the attention kernels.
QUERY = "What did Thomas count?"
TEXTS = [
    "Ink",
    "He counted 217 quires, of which 12 were damp.",
    "Die Bücher WURDEN gezählt; 僧侣数了书。",
    "",
    "A <pad> is a special token in some models.",
    TEXT[:420],
    TEXT * 2,  # too long for every model
]
INSTRUCTION = "Instruct: Find the passage that answers the question\nQuery:"
RERANK_PROMPT = "Does it answer the question?"
RERANK_TEMPLATE = (
    "<|im_start|>system\n{prompt}<|im_end|>\n<|im_start|>user\nQ: {query}\nD: {document}"
    "<|im_end|>\n<|im_start|>assistant\n"
)
PUBLISHED = {
    "all-minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "ms-marco": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "e5-small": "intfloat/e5-small-v2",
    "multilingual-minilm": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "roberta": "FacebookAI/roberta-base",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
}
PUBLISHED_VALUES = 48  # of each vector, which keeps the files small


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=2) + "\n")


def edit_json(path: Path, **changes: object) -> None:
    write_json(path, json.loads(path.read_text()) | changes)


def wordpiece(*, lowercase: bool) -> Any:
    letters = sorted(set(TEXT.lower()) - set(" \n"))
    words = [word for word, _ in Counter(TEXT.lower().split()).most_common(60) if word.isalpha()]
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens = dict.fromkeys([*specials, *letters, *words, *(f"##{letter}" for letter in letters)])
    vocabulary = {token: number for number, token in enumerate(tokens)}
    return transformers.BertTokenizer(vocab=vocabulary, do_lower_case=lowercase)


def unigram(folder: Path) -> Any:
    """Leaves sentencepiece's own file in the folder too, which the converter reads."""
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT.splitlines()),
        model_writer=trained,
        vocab_size=150,
        normalization_rule_name="identity",
        num_threads=1,
        minloglevel=2,
    )
    (folder / "sentencepiece.bpe.model").write_bytes(trained.getvalue())
    return transformers.XLMRobertaTokenizer.from_pretrained(folder)


def byte_level(specials: list[str], post_processor: Any = None, **named: str) -> Any:
    trained = ByteLevelBPETokenizer()
    corpus = [TEXT, *["yes", "no"] * 100]
    trained.train_from_iterator(corpus, 330, special_tokens=specials, show_progress=False)
    if post_processor:
        trained.post_processor = post_processor
    return transformers.PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer, **named)


def save_network(folder: Path, kind: Any, tokenizer: Any, **settings: Any) -> None:
    """Saves random weights under which attention is sharp, and every bias and gain matters."""
    shape = {"hidden_size": HIDDEN, "intermediate_size": 27, "num_hidden_layers": 2}
    config = kind.config_class(vocab_size=len(tokenizer), **shape, **settings)
    network = kind(config)
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, 0, 0.2)
        elif parameter.dim() == 1:
            torch.nn.init.normal_(parameter, 1, 0.25)
        else:
            torch.nn.init.normal_(parameter, 0, 1.4 / HIDDEN**0.5)
    network.save_pretrained(folder)
    tokenizer.model_max_length = LENGTH
    tokenizer.save_pretrained(folder)


def save_encoder(folder: Path, kind: Any, tokenizer: Any, **settings: Any) -> None:
    usual = {"num_attention_heads": 2, "max_position_embeddings": 300, "layer_norm_eps": 0.03}
    save_network(folder, kind, tokenizer, **usual, **settings)


def save_qwen(folder: Path, kind: Any, tokenizer: Any, *, tied: bool = True) -> None:
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 6}
    save_network(
        folder, kind, tokenizer, **heads, max_position_embeddings=512, tie_word_embeddings=tied
    )


def save_older_modules(folder: Path, pooling: str) -> None:
    """Spells the files as sentence-transformers did before version 5.4."""
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    listed = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(paths.items())
    ]
    write_json(folder / "modules.json", listed)
    modes = {
        f"pooling_mode_{mode}": mode == pooling
        for mode in ("cls_token", "mean_tokens", "max_tokens", "lasttoken")
    }
    write_json(folder / "1_Pooling" / "config.json", {"word_embedding_dimension": HIDDEN, **modes})


def bert(folder: Path) -> None:
    save_encoder(folder, transformers.BertModel, wordpiece(lowercase=True))
    save_older_modules(folder, "mean_tokens")
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 270})
    tensors = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor.clone()
        for name, tensor in load_file(folder / "model.safetensors").items()
    }
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def bert_modules(folder: Path) -> None:
    """Has every way to pool, and every option of the modules."""
    save_encoder(folder, transformers.BertModel, wordpiece(lowercase=False), hidden_act="gelu_new")
    modes = modules.Pooling.POOLING_MODES
    chain = [
        modules.Transformer(str(folder)),
        modules.Pooling(HIDDEN, modes, include_prompt=False),
        modules.Dense(len(modes) * HIDDEN, 17, False, torch.nn.GELU(), use_residual=True),
        modules.Normalize(),
        modules.Dense(17, 17, use_residual=True),
        modules.Dense(17, 17, activation_function=torch.nn.ReLU(), use_residual=True),
        modules.Dense(17, 17, activation_function=torch.nn.Sigmoid(), use_residual=True),
        modules.Dropout(),
        modules.Dense(17, 16, activation_function=torch.nn.Identity()),
    ]
    prompts = {"query": "Question: ", "passage": "The text: "}
    whole = SentenceTransformer(
        modules=chain, prompts=prompts, default_prompt_name="passage", truncate_dim=15
    )
    whole.save(str(folder), create_model_card=False)
    edit_json(folder / "sentence_bert_config.json", do_lower_case=True)


def bert_reranker(folder: Path) -> None:
    kind = transformers.BertForSequenceClassification
    save_encoder(folder, kind, wordpiece(lowercase=True), num_labels=1)
    identity = "torch.nn.modules.linear.Identity"
    edit_json(folder / "config.json", sbert_ce_default_activation_function=identity)


def xlm_roberta(folder: Path) -> None:
    save_encoder(folder, transformers.XLMRobertaModel, unigram(folder), type_vocab_size=1)
    save_older_modules(folder, "cls_token")


def roberta_reranker(folder: Path) -> None:
    frame = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    named = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "sep_token": "</s>"}
    tokenizer = byte_level(["<s>", "<pad>", "</s>"], frame, cls_token="<s>", **named)
    kind = transformers.RobertaForSequenceClassification
    save_encoder(folder, kind, tokenizer, num_labels=1, type_vocab_size=1)
    CrossEncoder(str(folder)).save(str(folder), create_model_card=False)


def qwen_tokenizer(post_processor: Any = None) -> Any:
    specials = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    return byte_level(specials, post_processor, eos_token=specials[0], pad_token=specials[0])


def qwen3(folder: Path) -> None:
    end = "<|endoftext|>"
    frame = processors.TemplateProcessing(f"$A {end}", f"$A $B {end}", [(end, 0)])
    save_qwen(folder, transformers.Qwen3Model, qwen_tokenizer(frame))
    edit_json(folder / "config.json", architectures=["Qwen3ForCausalLM"])  # as it is published
    save_older_modules(folder, "lasttoken")
    prompts = {"query": INSTRUCTION, "document": ""}
    write_json(folder / "config_sentence_transformers.json", {"prompts": prompts})


def qwen3_chat(folder: Path) -> None:
    """Has a chat template, which newer versions of sentence-transformers send texts through."""
    tokenizer = qwen_tokenizer()
    tokenizer.chat_template = CHAT_TEMPLATE
    save_qwen(folder, transformers.Qwen3Model, tokenizer)
    opening = {"chat_template": {"add_generation_prompt": True}}
    network = modules.Transformer(str(folder), processing_kwargs=opening)
    assert "message" in network.modality_config
    chain = [network, modules.Pooling(HIDDEN, "lasttoken")]
    whole = SentenceTransformer(modules=chain, prompts={"query": "Find it."})
    whole.save(str(folder), create_model_card=False)


def qwen3_reranker(folder: Path, *, tied: bool = True) -> None:
    def content(role: str) -> str:
        return "{{ (messages | selectattr('role', 'eq', '" + role + "') | first).content }}"

    tokenizer = qwen_tokenizer()
    parts = {"query": content("query"), "document": content("document")}
    prompt = "{{ messages[0].content if messages[0].role == 'system' else 'Judge.' }}"
    tokenizer.chat_template = RERANK_TEMPLATE.format(prompt=prompt, **parts) + "\n"
    save_qwen(folder, transformers.Qwen3ForCausalLM, tokenizer, tied=tied)
    whole = CrossEncoder(str(folder), prompts={"query": RERANK_PROMPT}, default_prompt_name="query")
    whole.save(str(folder), create_model_card=False)


def qwen3_reranker_untied(folder: Path) -> None:
    """Has an output layer of its own, and scores by the bare logit for yes."""
    qwen3_reranker(folder, tied=False)
    edit_json(folder / "1_LogitScore" / "config.json", false_token_id=None)
    identity = "torch.nn.modules.linear.Identity"
    edit_json(folder / "config_sentence_transformers.json", activation_fn=identity)


BUILDERS: dict[str, Callable[[Path], None]] = {
    "bert": bert,
    "bert-modules": bert_modules,
    "bert-reranker": bert_reranker,
    "xlm-roberta": xlm_roberta,
    "roberta-reranker": roberta_reranker,
    "qwen3": qwen3,
    "qwen3-chat": qwen3_chat,
    "qwen3-reranker": qwen3_reranker,
    "qwen3-reranker-untied": qwen3_reranker_untied,
}
# GGUF has no place for what these test.
UNCONVERTED = ("bert-modules", "qwen3-chat", "qwen3-reranker-untied")


def convert(converter: Path, folder: Path) -> None:
    base = importlib.import_module("conversion.base").TextModel
    write = base.write
    ours = RERANK_TEMPLATE.format(prompt=RERANK_PROMPT, query="{query}", document="{document}")

    def write_tiny(model: Any) -> None:
        model.get_vocab_base_pre = lambda _: "gpt-2"  # It knows tokenizers by checksum.
        add = model.gguf_writer.add_chat_template

        def add_ours(value: Any) -> None:  # in place of the published rerankers' template
            add([{"name": "rerank", "template": ours}] if isinstance(value, list) else value)

        model.gguf_writer.add_chat_template = add_ours
        write(model)

    arguments = [str(folder), "--outtype=f32", f"--outfile={folder / 'model.gguf'}"]
    with (
        mock.patch.object(base, "write", write_tiny),
        mock.patch.object(sys, "argv", [str(converter), *arguments]),
    ):
        runpy.run_path(str(converter), run_name="__main__")


def results(model: str, *, reranks: bool, values: int | None = None) -> Settings:
    """Takes each text alone, so that no padding is involved."""
    fields: Settings = {"texts": TEXTS}
    if reranks:
        reranker = CrossEncoder(model)
        pairs = [(QUERY, text) for text in TEXTS]
        scores = reranker.predict(pairs, batch_size=1, convert_to_tensor=True)
        return fields | {
            "length": reranker.max_seq_length,
            "query": QUERY,
            "scores": reference.rounded(scores),
        }
    embedder = SentenceTransformer(model)
    fields["length"] = embedder.max_seq_length
    for key, encode in (("vectors", embedder.encode), ("queries", embedder.encode_query)):
        if key == "vectors" or embedder.prompts.get("query"):
            vectors = encode(TEXTS, batch_size=1, convert_to_tensor=True)
            fields[key] = [reference.rounded(vector[:values]) for vector in vectors]
    return fields


def write_tiny(converter: Path, name: str) -> None:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / name  # The converter knows Qwen's rerankers by this name.
        folder.mkdir()
        BUILDERS[name](folder)
        expected = results(str(folder), reranks="reranker" in name)
        reference.write_expected(folder / "expected.json", expected)
        if name not in UNCONVERTED:
            convert(converter, folder)
        tokenizer = folder / "tokenizer.json"
        tokenizer.write_text(json.dumps(json.loads(tokenizer.read_text()), ensure_ascii=False))
        shutil.rmtree(ROOT / name, ignore_errors=True)
        unread = shutil.ignore_patterns("*.model", "generation_config.json")
        shutil.copytree(folder, ROOT / name, ignore=unread)


def write_published(name: str) -> None:
    hub_name = PUBLISHED[name]
    expected = results(hub_name, reranks="cross-encoder" in hub_name, values=PUBLISHED_VALUES)
    reference.write_expected(ROOT / "real" / f"{name}.json", {"model": hub_name} | expected)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    converter = Path(sys.argv[1]).resolve()
    sys.path[1:1] = [str(converter.parent), str(converter.parent / "gguf-py")]
    for name in sys.argv[2:] or [*BUILDERS, *(f"real/{name}" for name in PUBLISHED)]:
        if name.startswith("real/"):
            write_published(name.removeprefix("real/"))
        else:
            write_tiny(converter, name)
