package source

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/internal/weights"
)

// folder is the Source for config.json and safetensors files.
type folder struct{ *files }

func openFolder(path string, modelTypes []string) (Source, error) {
	const configName = "config.json"
	config, err := settings.Read(filepath.Join(path, configName))
	if err != nil {
		return nil, err
	}
	modelType := settings.Get(config, "model_type", "")
	if !slices.Contains(modelTypes, modelType) {
		config.Refuse("model_type", "the architectures implemented are %v", modelTypes)
	}
	quantization := weights.ReadQuantization(config)
	config.Only("is_causal", true)
	if config.Err() != nil {
		return nil, config.Err()
	}

	f, err := openFiles(path, configName)
	if err != nil {
		return nil, err
	}
	if err := f.checkpoint.JoinScales(quantization); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	f.config = Config{
		Path: path, ModelType: modelType, Architecture: modelType, Settings: config, Extras: Extras{RoPEGain: 1},
	}
	return folder{f}, nil
}

func (f folder) Has(name string) bool { return f.checkpoint.Has(name) }

func (f folder) HasBias(_ string, declared bool) bool { return declared }

func (f folder) Skip(names ...string) {
	for _, name := range names {
		f.used[name] = true
	}
}

func (f folder) Tensor(name string, shape ...int) (weights.Tensor, error) {
	return f.use(name, shape...)
}

func (f folder) Parts(name string, fusion weights.Fusion, rowShape ...int) ([]weights.Tensor, error) {
	return unfuse(f, name, fusion, rowShape)
}
