package hub

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/modelfile"
	"github.com/quire/quire/llm/internal/settings"
)

// checkUnfetched decides whether a snapshot can stand in for the hub, although some optional files were neither
// fetched nor marked absent. A model that embeds or reranks is refused if one of those could change its results, since
// nobody would see that they are wrong. It returns the files that any other model should be warned of.
func (s snapshot) checkUnfetched(unfetched []string) (warnOf []string, err error) {
	listed, hasList := s.listedFiles()
	if hasList {
		unfetched = slices.DeleteFunc(slices.Clone(unfetched), func(file string) bool { return listed[file] == nil })
	}
	encoder := s.isEncoder()
	pools := encoder || s.has(modelfile.ModulesFile) || listed[modelfile.ModulesFile] != nil
	var needed []string
	for _, file := range unfetched {
		switch {
		case pools && decidesPooledResults(file, encoder):
			needed = append(needed, file)
		case !pools && (hasList || file == generationFile): // Most models have that file, and lack the others.
			warnOf = append(warnOf, file)
		}
	}
	if len(needed) > 0 {
		return nil, fmt.Errorf("it never fetched %s, which the model may have and which would change its vectors or "+
			"scores. Open the model once with the hub in reach, or if you know the copy is complete, open %s",
			strings.Join(needed, ", "), s.dir)
	}
	return warnOf, nil
}

// decidesPooledResults reports whether a model that embeds or reranks would load without an optional file, and give
// other results. Loading itself refuses a model whose modules lack their files.
func decidesPooledResults(file string, encoder bool) bool {
	switch file {
	case modelfile.ModulesFile, modelfile.SentenceConfigFile, tokenizerConfigFile:
		return true
	case templateFile:
		return !encoder
	}
	return slices.Contains(modelfile.TransformerConfigFiles, file)
}

// isEncoder leaves any fault in config.json for loading to report.
func (s snapshot) isEncoder() bool {
	config, err := settings.Read(filepath.Join(s.dir, configFile))
	return err == nil && slices.Contains(modelfile.EncoderTypes, settings.Get(config, "model_type", ""))
}

// listedFiles returns all of the commit's files, if Python's snapshot_download has left a list of them.
func (s snapshot) listedFiles() (_ map[string]json.RawMessage, found bool) {
	var tree struct {
		Version int `json:"format_version"`
		Files   map[string]json.RawMessage
	}
	text, err := modelfile.ReadText(s.treeFile, maxListingSize)
	if err == nil {
		err = json.Unmarshal(text, &tree)
	}
	return tree.Files, err == nil && tree.Version == 1 && len(tree.Files) > 0
}
