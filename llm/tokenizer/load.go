package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/quire/quire/llm/internal/modelfile"
)

const (
	tokenizerFile     = "tokenizer.json"
	tiktokenFile      = "tiktoken.model"
	configFile        = "tokenizer_config.json"
	specialTokensFile = "special_tokens_map.json"
	templateFile      = "chat_template.jinja"
	templateJSONFile  = "chat_template.json"
	moreTemplatesDir  = "additional_chat_templates"

	maxFileSize = 100_000_000 // three times Gemma 3's tokenizer.json
)

// Load reads the tokenizer in a model's folder: tokenizer.json and, where they
// exist, tokenizer_config.json, special_tokens_map.json, chat_template.jinja, chat_template.json,
// and default.jinja and tool_use.jinja in additional_chat_templates.
// Kimi's tiktoken.model can stand for tokenizer.json. Without either, the error wraps [fs.ErrNotExist].
//
// A faulty chat template is not an error until [Tokenizer.EncodeChat] needs it.
func Load(dir string) (*Tokenizer, error) {
	path := filepath.Join(dir, tokenizerFile)
	parse := func(text string, _ *config) (*definition, error) { return parseTokenizerJSON(text) }
	text, err := readText(path)
	if errors.Is(err, fs.ErrNotExist) {
		other := filepath.Join(dir, tiktokenFile)
		if ranks, otherErr := readText(other); !errors.Is(otherErr, fs.ErrNotExist) {
			path = other
			parse = parseTiktoken
			text, err = ranks, otherErr
		}
	}
	if err != nil {
		return nil, err
	}
	cfg, err := loadConfig(dir)
	if err != nil {
		return nil, err
	}
	def, err := parse(text, cfg)
	if err != nil {
		return nil, inFile(path, err)
	}
	vocab, err := newVocabulary(def.model.vocab, def.added)
	if err != nil {
		return nil, inFile(path, err)
	}
	if err := cfg.extend(vocab); err != nil {
		return nil, inFile(filepath.Join(dir, configFile), err)
	}
	t, err := def.build(vocab)
	if err != nil {
		return nil, inFile(path, err)
	}
	t.truncatesLeft = strings.EqualFold(cmp.Or(cfg.truncationSide, def.truncation.Direction), "left")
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

// loadTemplate returns the model's chat template, or nil. As in transformers, Jinja files
// replace all the templates in tokenizer_config.json.
func (t *Tokenizer) loadTemplate(dir string, cfg *config) *template {
	usual := t.templateIn(filepath.Join(dir, moreTemplatesDir, "default.jinja"))
	if usual == nil {
		usual = t.templateIn(filepath.Join(dir, templateFile))
	}
	forTools := t.templateIn(filepath.Join(dir, moreTemplatesDir, "tool_use.jinja"))
	if found := paired(usual, forTools); found != nil {
		return found
	}
	if found := t.configTemplate(filepath.Join(dir, configFile), cfg); found != nil {
		return found
	}
	var file config
	path := filepath.Join(dir, templateJSONFile)
	if err := parseOptional(path, file.parse); err != nil {
		return brokenTemplate(err)
	}
	return t.configTemplate(path, &file)
}

// templateIn returns the template in a Jinja file, or nil if there is none.
func (t *Tokenizer) templateIn(path string) *template {
	source, err := readText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return brokenTemplate(err)
	}
	return t.optionalTemplate(path, source)
}

func (t *Tokenizer) configTemplate(path string, cfg *config) *template {
	source, forTools, err := templateSources(cfg.chatTemplate)
	if err != nil {
		return brokenTemplate(inFile(path, err))
	}
	return paired(t.optionalTemplate(path, source), t.optionalTemplate(path, forTools))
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
