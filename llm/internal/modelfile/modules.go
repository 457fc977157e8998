package modelfile

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
)

// The files that sentence-transformers adds to a model's folder.
const (
	ModulesFile        = "modules.json"
	SentenceConfigFile = "config_sentence_transformers.json"
)

// TransformerConfigFiles may hold the settings of the first module. The first that exists counts.
var TransformerConfigFiles = []string{
	"sentence_bert_config.json", "sentence_roberta_config.json", "sentence_xlm-roberta_config.json",
}

// EncoderTypes are the model types that embed or rerank even without those files.
var EncoderTypes = []string{"bert", "roberta", "xlm-roberta"}

const (
	maxModulesSize = 1 << 20
	maxModules     = 16
)

// Module is one stage of a sentence-transformers model.
type Module struct {
	Path string // of its folder, within the model's
	Type string // its class in Python
}

// Class returns the last part of Type, which has stayed the same while the library's packages have moved.
// For a class from outside the library it returns all of Type.
func (m Module) Class() string {
	if !strings.HasPrefix(m.Type, "sentence_transformers.") {
		return m.Type
	}
	return m.Type[strings.LastIndexByte(m.Type, '.')+1:]
}

// ReadModules reads a modules.json.
func ReadModules(path string) (modules []Module, err error) {
	text, err := ReadText(path, maxModulesSize)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &modules); err != nil {
		return nil, fmt.Errorf("%s is not a list of modules: %w", path, err)
	}
	if len(modules) == 0 || len(modules) > maxModules {
		return nil, fmt.Errorf("%s has %d modules, but must have 1 to %d", path, len(modules), maxModules)
	}
	for _, m := range modules {
		if m.Path != "" && !filepath.IsLocal(m.Path) {
			return nil, fmt.Errorf("%s: the module in %q lies outside the folder", path, m.Path)
		}
	}
	return modules, nil
}
