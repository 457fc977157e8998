package tokenizer

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"

	"github.com/quire/quire/llm/internal/gguf"
)

// origin says what a tokenizer was made from.
type origin struct {
	Path     string
	GGUF     bool
	Template string // of WithTemplate
}

// packed is the content of an origin.
type packed struct {
	Files    map[string]string // by their names in the folder
	Metadata gguf.Metadata
	Template string
}

// Pack reads the tokenizer's files again, and returns what Unpack needs of them on a machine that lacks
// them. The format may change with any release.
func (t *Tokenizer) Pack() ([]byte, error) {
	p := packed{Template: t.origin.Template}
	var err error
	if t.origin.GGUF {
		p.Metadata, err = tokenizerKeys(t.origin.Path)
	} else {
		p.Files, err = tokenizerFiles(t.origin.Path)
	}
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	w, _ := gzip.NewWriterLevel(&data, gzip.BestSpeed) // The level is valid.
	if err := gob.NewEncoder(w).Encode(p); err != nil {
		return nil, err
	}
	err = w.Close()
	return bytes.Clone(data.Bytes()), err
}

func tokenizerKeys(path string) (gguf.Metadata, error) {
	file, err := readHeader(path)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(file.Metadata, func(key string, value any) bool {
		_, nested := value.([]any)
		return nested || !strings.HasPrefix(key, "tokenizer.") && !strings.HasPrefix(key, "general.")
	})
	return file.Metadata, nil
}

func tokenizerFiles(dir string) (map[string]string, error) {
	files := map[string]string{}
	for _, name := range []string{
		tokenizerFile, tiktokenFile, configFile, specialTokensFile, templateFile, templateJSONFile,
		moreTemplatesDir + "/" + usualTemplateFile, moreTemplatesDir + "/" + toolsTemplateFile,
	} {
		if text, err := readText(filepath.Join(dir, name)); err == nil { // Load has reported or deferred any fault.
			files[name] = text
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s no longer has the tokenizer's files", dir)
	}
	return files, nil
}

// Unpack returns the tokenizer that Pack was called on.
func Unpack(data []byte) (t *Tokenizer, err error) {
	var p packed
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		err = gob.NewDecoder(r).Decode(&p)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("it is no packed tokenizer: %w", err)
	case p.Metadata != nil:
		t, err = fromMetadata("the GGUF file", p.Metadata)
	default:
		t, err = folder{read: p.read}.load()
	}
	if err != nil || p.Template == "" {
		return t, err
	}
	return t.WithTemplate("the configuration", p.Template)
}

func (p *packed) read(path string) (string, error) {
	text, found := p.Files[filepath.ToSlash(path)]
	if !found {
		return "", fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return text, nil
}

// Digest is the same for tokenizers whose ids stand for the same tokens, and that have the same chat template.
func (t *Tokenizer) Digest() [sha256.Size]byte {
	hash := sha256.New()
	for id := range int32(t.Size()) {
		_, _ = fmt.Fprintf(hash, "%q %t", t.Piece(id), t.IsSpecial(id))
	}
	_, _ = fmt.Fprintf(hash, "%q", t.Template())
	return [sha256.Size]byte(hash.Sum(nil))
}
