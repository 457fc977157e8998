package tokenizer

import (
	"fmt"
	"io/fs"

	"github.com/quire/quire/llm/internal/gguf"
)

const (
	ggufPrefix      = "tokenizer.ggml."
	ggufTemplateKey = "tokenizer.chat_template"
)

// LoadGGUF reads the tokenizer and the chat templates in a GGUF file's metadata.
// If the file has no tokenizer, the error wraps [fs.ErrNotExist].
//
// The file does not list the stages, so they are those of the tokenizer.json
// that files of its kind are converted from.
func LoadGGUF(path string) (*Tokenizer, error) {
	file, err := readHeader(path)
	if err != nil {
		return nil, err
	}
	return fromMetadata(file.Path, file.Metadata)
}

func readHeader(path string) (*gguf.File, error) {
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	return file, file.Close()
}

func fromMetadata(path string, metadata gguf.Metadata) (*Tokenizer, error) {
	t, err := fromGGUF(&ggufKeys{metadata: metadata})
	if err != nil {
		return nil, inFile(path, err)
	}
	t.template = t.ggufTemplate(path, metadata)
	t.origin = origin{Path: path, GGUF: true}
	return t, nil
}

// ggufKeys reads the keys under ggufPrefix, and keeps the first error.
type ggufKeys struct {
	metadata gguf.Metadata
	err      error
}

func (k *ggufKeys) fail(err error) {
	if k.err == nil {
		k.err = err
	}
}

func ggufKey[T gguf.Value](k *ggufKeys, name string, absent T) T {
	value, err := gguf.GetOr(k.metadata, ggufPrefix+name, absent)
	k.fail(err)
	return value
}

// noTokenizerError is an [fs.ErrNotExist] that does not claim that the file is missing.
type noTokenizerError struct{}

func (noTokenizerError) Error() string { return "the file holds no tokenizer" }
func (noTokenizerError) Unwrap() error { return fs.ErrNotExist }

// ggufKind is what a name in tokenizer.ggml.model stands for.
type ggufKind struct {
	define     func(*ggufKeys, *ggufVocabulary) (*definition, frame)
	usualRoles map[string]string                          // tokens that have a role even if the file names none
	respell    func(token string, tokenType int64) string // back to tokenizer.json's spelling; may be nil
}

var (
	pieceRoles = map[string]string{"unk": "<unk>", "bos": "<s>", "eos": "</s>"}
	bertRoles  = map[string]string{"unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "pad": "[PAD]", "mask": "[MASK]"}

	ggufKinds = map[string]ggufKind{
		"gpt2":   {define: defineByteLevel},
		"llama":  {define: defineSentencePiece, usualRoles: pieceRoles},
		"gemma4": {define: defineGemma4},
		"t5":     {define: defineUnigram, usualRoles: pieceRoles},
		"bert":   {define: defineWordPiece, usualRoles: bertRoles, respell: respellWordPiece},
	}
)

func fromGGUF(k *ggufKeys) (*Tokenizer, error) {
	name := ggufKey(k, "model", "none")
	if (name == "llama" || name == "gpt2") && ggufKey(k, "pre", "") == "gemma4" {
		name = "gemma4" // as Ollama's converter writes it, and llama.cpp's for other architectures
	}
	kind, known := ggufKinds[name]
	switch {
	case k.err != nil:
		return nil, k.err
	case name == "none" || name == "no_vocab":
		return nil, noTokenizerError{}
	case !known:
		return nil, unsupported(ggufPrefix+"model", name)
	}
	v := readGGUFVocabulary(k, kind)
	if k.err != nil {
		return nil, k.err
	}
	def, frame := kind.define(k, v)
	turnEnds := v.turnEnds(k)
	if k.err != nil {
		return nil, k.err
	}
	vocab, err := newVocabulary(v.ids, v.added())
	if err != nil {
		return nil, err
	}
	t, err := def.build(vocab)
	if err != nil {
		return nil, err
	}
	t.frame = frame
	t.named = v.tokenNames()
	t.turnEnds = turnEnds
	return t, nil
}

// bpeNormalizer returns the normalizers that the file of a BPE model asks for, and then the usual one of its kind.
func bpeNormalizer(k *ggufKeys, usuallyNFC bool, usual *component) *component {
	all := &component{Type: "Sequence"}
	if ggufKey(k, "normalizer.nfc", usuallyNFC) {
		all.Normalizers = append(all.Normalizers, &component{Type: "NFC"})
	}
	if ggufKey(k, "normalizer.lowercase", false) {
		all.Normalizers = append(all.Normalizers, &component{Type: "Lowercase"})
	}
	for _, name := range []string{"normalizer.strip_accents", "remove_extra_whitespaces"} {
		if ggufKey(k, name, false) {
			k.fail(unsupported(ggufPrefix+name, true))
		}
	}
	all.Normalizers = append(all.Normalizers, usual)
	return all
}

// ggufTemplate returns the chat template, or nil.
func (t *Tokenizer) ggufTemplate(path string, metadata gguf.Metadata) *template {
	source, err := gguf.GetOr(metadata, ggufTemplateKey, "")
	if err != nil {
		return brokenTemplate(inFile(path, err))
	}
	forTools, err := gguf.GetOr(metadata, ggufTemplateKey+".tool_use", "")
	if _, named := metadata[ggufTemplateKey+"s"]; named && source == "" && forTools == "" {
		err = fmt.Errorf("there are named chat templates, but no %s", ggufTemplateKey)
	}
	if err != nil {
		return brokenTemplate(inFile(path, err))
	}
	return paired(t.optionalTemplate(path, source), t.optionalTemplate(path, forTools))
}
