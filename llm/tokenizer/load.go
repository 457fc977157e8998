package tokenizer

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/quire/quire/llm/internal/modelfile"
)

const (
	tokenizerFile     = "tokenizer.json"
	configFile        = "tokenizer_config.json"
	specialTokensFile = "special_tokens_map.json"
	templateFile      = "chat_template.jinja"
	templateJSONFile  = "chat_template.json"

	maxFileSize = 100_000_000 // three times Gemma 3's tokenizer.json
)

// Load reads the tokenizer in a model's folder: tokenizer.json and, where they
// exist, tokenizer_config.json, special_tokens_map.json, chat_template.jinja and
// chat_template.json. Without tokenizer.json, the error wraps [fs.ErrNotExist].
//
// A faulty chat template is not an error until [Tokenizer.EncodeChat] needs it.
func Load(dir string) (*Tokenizer, error) {
	path := filepath.Join(dir, tokenizerFile)
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	def, err := parseTokenizerJSON(text)
	if err != nil {
		return nil, inFile(path, err)
	}
	vocab, err := newVocabulary(def.model.vocab, def.added)
	if err != nil {
		return nil, inFile(path, err)
	}
	cfg, err := loadConfig(dir)
	if err != nil {
		return nil, err
	}
	if err := cfg.extend(vocab); err != nil {
		return nil, inFile(filepath.Join(dir, configFile), err)
	}
	t, err := def.build(vocab)
	if err != nil {
		return nil, inFile(path, err)
	}
	t.named = cfg.tokenNames()
	t.template = t.loadTemplate(dir, cfg)
	return t, nil
}

func loadConfig(dir string) (*config, error) {
	cfg := new(config)
	if err := parseOptional(filepath.Join(dir, configFile), cfg.parse); err != nil {
		return nil, err
	}
	if cfg.added != nil { // this field replaced the older file, which transformers then leaves unread
		return cfg, nil
	}
	return cfg, parseOptional(filepath.Join(dir, specialTokensFile), cfg.parse)
}

// loadTemplate returns the first chat template among the three places for one, or nil.
func (t *Tokenizer) loadTemplate(dir string, cfg *config) *template {
	var forTools string
	path := filepath.Join(dir, templateFile)
	source, err := readText(path)
	if errors.Is(err, fs.ErrNotExist) {
		path = filepath.Join(dir, configFile)
		source, forTools, err = templateSources(cfg.chatTemplate)
		err = inFile(path, err)
	}
	if source == "" && err == nil {
		path = filepath.Join(dir, templateJSONFile)
		err = parseOptional(path, func(text string) (err error) {
			var file config
			if err = file.parse(text); err == nil {
				source, forTools, err = templateSources(file.chatTemplate)
			}
			return err
		})
	}
	if err != nil {
		return brokenTemplate(err)
	}
	return t.newTemplates(path, source, forTools)
}

// newTemplates returns a model's template, with the one for tools if it has that too, or nil.
func (t *Tokenizer) newTemplates(path, source, forTools string) *template {
	if source == "" {
		return nil
	}
	found := t.newTemplate(path, source)
	if forTools != "" {
		found.forTools = t.newTemplate(path, forTools)
	}
	return found
}

// parseOptional calls parse on a file's text, if the file exists.
func parseOptional(path string, parse func(text string) error) error {
	text, err := readText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return inFile(path, parse(text))
}

// readText returns a UTF-8 file's text without its byte order mark.
func readText(path string) (string, error) {
	data, err := modelfile.ReadText(path, maxFileSize)
	if err != nil {
		return "", err
	}
	text := string(data)
	if partialLength(text) > 0 {
		return "", fmt.Errorf("%s: cut short after %d bytes, inside a character", path, len(text))
	}
	return text, inFile(path, checkUTF8(text))
}

// inFile names the file that an error, if there is one, is about.
func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}
