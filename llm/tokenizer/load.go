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
	usualTemplateFile = "default.jinja"
	toolsTemplateFile = "tool_use.jinja"

	maxFileSize = 100_000_000 // three times Gemma 3's tokenizer.json
)

// Load reads the tokenizer in a model's folder: tokenizer.json and, where they
// exist, tokenizer_config.json, special_tokens_map.json, chat_template.jinja, chat_template.json,
// and default.jinja and tool_use.jinja in additional_chat_templates.
// Kimi's tiktoken.model can stand for tokenizer.json. Without either, the error wraps [fs.ErrNotExist].
//
// A faulty chat template is not an error until [Tokenizer.EncodeChat] needs it.
func Load(dir string) (*Tokenizer, error) { return folder{dir, readText}.load() }

// folder is a model's folder, and a way to read its files.
type folder struct {
	dir  string
	read func(path string) (string, error)
}

func (f folder) load() (*Tokenizer, error) {
	path := filepath.Join(f.dir, tokenizerFile)
	parse := func(text string, _ *config) (*definition, error) { return parseTokenizerJSON(text) }
	text, err := f.read(path)
	if errors.Is(err, fs.ErrNotExist) {
		other := filepath.Join(f.dir, tiktokenFile)
		if ranks, otherErr := f.read(other); !errors.Is(otherErr, fs.ErrNotExist) {
			path = other
			parse = parseTiktoken
			text, err = ranks, otherErr
		}
	}
	if err != nil {
		return nil, err
	}
	cfg, err := f.loadConfig()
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
		return nil, inFile(filepath.Join(f.dir, configFile), err)
	}
	t, err := def.build(vocab)
	if err != nil {
		return nil, inFile(path, err)
	}
	t.truncatesLeft = strings.EqualFold(cmp.Or(cfg.truncationSide, def.truncation.Direction), "left")
	t.named = cfg.tokenNames()
	t.template = t.loadTemplate(f, cfg)
	t.origin = origin{Path: f.dir}
	return t, nil
}

func (f folder) loadConfig() (*config, error) {
	cfg := new(config)
	if err := f.parseOptional(filepath.Join(f.dir, configFile), cfg.parse); err != nil {
		return nil, err
	}
	if cfg.added != nil { // this field replaced the older file, which transformers then leaves unread
		return cfg, nil
	}
	return cfg, f.parseOptional(filepath.Join(f.dir, specialTokensFile), cfg.parse)
}

// loadTemplate returns the model's chat template, or nil. As in transformers, Jinja files
// replace all the templates in tokenizer_config.json.
func (t *Tokenizer) loadTemplate(f folder, cfg *config) *template {
	usual := t.templateIn(f, filepath.Join(f.dir, moreTemplatesDir, usualTemplateFile))
	if usual == nil {
		usual = t.templateIn(f, filepath.Join(f.dir, templateFile))
	}
	forTools := t.templateIn(f, filepath.Join(f.dir, moreTemplatesDir, toolsTemplateFile))
	if found := paired(usual, forTools); found != nil {
		return found
	}
	if found := t.configTemplate(filepath.Join(f.dir, configFile), cfg); found != nil {
		return found
	}
	var file config
	path := filepath.Join(f.dir, templateJSONFile)
	if err := f.parseOptional(path, file.parse); err != nil {
		return brokenTemplate(err)
	}
	return t.configTemplate(path, &file)
}

// templateIn returns the template in a Jinja file, or nil if there is none.
func (t *Tokenizer) templateIn(f folder, path string) *template {
	source, err := f.read(path)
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
func (f folder) parseOptional(path string, parse func(text string) error) error {
	text, err := f.read(path)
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
