package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/modelfile"
	"github.com/quire/quire/llm/internal/settings"
)

// pipelineReader reads the files of sentence-transformers, in the formats of its versions 2 to 6.
type pipelineReader struct {
	Pipeline
	config Config
	files  []*settings.Object // those read so far, each with its first fault
}

func folderPipeline(config Config) Pipeline {
	r := &pipelineReader{config: config, Pipeline: Pipeline{Task: Generation}}
	modules, err := modelfile.ReadModules(filepath.Join(config.Path, modelfile.ModulesFile))
	switch {
	case err == nil:
		r.readModules(modules)
	case !errors.Is(err, fs.ErrNotExist):
		r.fail(err)
	case config.IsEncoder():
		r.readBareEncoder()
	}
	if r.Task != Generation && r.MaxLength == 0 {
		r.readTokenizerLength()
	}
	for _, file := range r.files {
		r.fail(file.Err())
	}
	return r.Pipeline
}

func (r *pipelineReader) fail(err error) { r.config.Settings.Fail(err) }

// optional reads a file of settings. A missing one reads as empty.
func (r *pipelineReader) optional(path ...string) (_ *settings.Object, found bool) {
	name := filepath.Join(r.config.Path, filepath.Join(path...))
	file, err := settings.Read(name)
	if err != nil {
		file = settings.FromHeader(name, "", nil)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		r.fail(err)
	}
	r.files = append(r.files, file)
	return file, err == nil
}

// configOf reads a module's settings, which must be there.
func (r *pipelineReader) configOf(m modelfile.Module) *settings.Object {
	file, found := r.optional(m.Path, "config.json")
	if !found {
		r.failModules("lists a %s module, but %s is missing", m.Class(), filepath.Join(m.Path, "config.json"))
	}
	return file
}

func (r *pipelineReader) failModules(format string, args ...any) {
	r.fail(fmt.Errorf("%s %s", filepath.Join(r.config.Path, modelfile.ModulesFile), fmt.Sprintf(format, args...)))
}

// readBareEncoder gives a folder without modules what sentence-transformers would.
func (r *pipelineReader) readBareEncoder() {
	architectures := settings.Get[[]string](r.config.Settings, "architectures", nil)
	if len(architectures) > 0 && strings.HasSuffix(architectures[0], "ForSequenceClassification") {
		r.Task = Reranking
		r.Pooling = []string{PoolFirst}
		r.readActivation(r.config.Settings.Inner("sentence_transformers"))
	} else {
		r.Task = Embedding
		r.Pooling = []string{PoolMean}
	}
	r.PoolsPrompt = true
}

func (r *pipelineReader) readModules(modules []modelfile.Module) {
	if first := modules[0]; first.Class() != "Transformer" || filepath.Clean(first.Path) != "." {
		r.failModules("begins with %q in %q, but only a Transformer in the model's own folder is implemented",
			first.Type, first.Path)
		return
	}
	if !r.config.IsEncoder() { // Code of its own may have its tokens see both ways.
		r.config.Settings.Only("auto_map")
		r.config.Settings.Only("use_bidirectional_attention", false)
	}
	general, _ := r.optional(modelfile.SentenceConfigFile)
	general.Only("model_type", "SentenceTransformer", "CrossEncoder")
	r.readPrompts(general)
	transformer := r.transformerConfig()
	r.readInput(transformer)
	r.PoolsPrompt = true
	if settings.Get(general, "model_type", "") == "CrossEncoder" {
		r.readReranker(transformer, modules[1:])
		r.readActivation(general)
		return
	}
	transformer.Only("transformer_task", "feature-extraction")
	r.readEmbedder(modules[1:])
	if general.Has("truncate_dim") {
		r.Dimensions = general.Size("truncate_dim", 0)
	}
}

func (r *pipelineReader) readPrompts(general *settings.Object) {
	r.Prompts = settings.Get[map[string]string](general, "prompts", nil)
	r.DefaultPrompt = settings.Get(general, "default_prompt_name", "")
	if _, known := r.Prompts[r.DefaultPrompt]; r.DefaultPrompt != "" && !known {
		general.Refuse("default_prompt_name", "the prompts are %q", slices.Sorted(maps.Keys(r.Prompts)))
	}
}

func (r *pipelineReader) transformerConfig() (file *settings.Object) {
	for _, name := range modelfile.TransformerConfigFiles {
		var found bool
		file, found = r.optional(name)
		if found {
			break
		}
	}
	return file
}

// readInput reads the settings of the Transformer module.
func (r *pipelineReader) readInput(file *settings.Object) {
	if file.Has("max_seq_length") {
		r.MaxLength = file.Size("max_seq_length", 0)
	}
	r.Lowercase = settings.Get(file, "do_lower_case", false)

	modalities := file.Inner("modality_config")
	r.Chat = modalities.Has("message")
	modalities.Inner("message").Only("format", "flat")
	for _, name := range []string{"text", "message"} {
		modalities.Inner(name).Only("method", "forward")
		modalities.Inner(name).Only("method_output_name", "last_hidden_state", "logits")
	}
	modalities.RefuseUnread()
	file.Only("module_output_name", "token_embeddings", "scores", "causal_logits")

	processing := file.Inner("processing_kwargs")
	r.Variables = map[string]json.RawMessage{"add_generation_prompt": json.RawMessage("false")}
	maps.Copy(r.Variables, settings.Get[map[string]json.RawMessage](processing, "chat_template", nil))
	for _, key := range []string{"chat_template", "continue_final_message", "max_length", "restore_suffix"} {
		processing.Inner("chat_template").Only(key)
	}
	processing.RefuseUnread()

	for _, key := range []string{"model_args", "tokenizer_args", "config_args"} {
		file.Inner(key).RefuseUnread()
	}
	skipKeys(file, "transformer_task", "unpad_inputs") // The caller checks the task.
	file.RefuseUnread()
}

// skipKeys keeps keys from being refused as unread.
func skipKeys(file *settings.Object, keys ...string) {
	for _, key := range keys {
		settings.Get[any](file, key, nil)
	}
}

// readTokenizerLength reads the length that newer versions keep with the tokenizer. Without one that says 1e30.
func (r *pipelineReader) readTokenizerLength() {
	file, _ := r.optional("tokenizer_config.json")
	if length := settings.Get(file, "model_max_length", 0.0); length >= 1 && length <= 1<<24 {
		r.MaxLength = int(length)
	}
}

func (r *pipelineReader) readEmbedder(modules []modelfile.Module) {
	r.Task = Embedding
	if len(modules) == 0 || modules[0].Class() != "Pooling" {
		r.failModules("has no Pooling module after its Transformer, but only such an embedder is implemented")
		return
	}
	r.readPooling(r.configOf(modules[0]))
	for _, m := range modules[1:] {
		switch m.Class() {
		case "Dense":
			r.readDense(m)
		case "Normalize":
			if m.Path != "" {
				file, _ := r.optional(m.Path, "config.json")
				onlyOnVectors(file)
			}
			r.Modules = append(r.Modules, Module{})
		case "Dropout": // It acts only in training.
		default:
			r.failModules("has a module of type %q, but only Dense and Normalize are implemented after Pooling", m.Type)
		}
	}
}

// poolingModes pairs each mode with its key in the older format, in the order in which their results are joined.
var poolingModes = []struct{ mode, olderKey string }{
	{PoolFirst, "pooling_mode_cls_token"},
	{PoolMax, "pooling_mode_max_tokens"},
	{PoolMean, "pooling_mode_mean_tokens"},
	{PoolMeanSqrt, "pooling_mode_mean_sqrt_len_tokens"},
	{PoolWeightedMean, "pooling_mode_weightedmean_tokens"},
	{PoolLast, "pooling_mode_lasttoken"},
}

func (r *pipelineReader) readPooling(file *settings.Object) {
	const key = "pooling_mode"
	var known []string
	for _, each := range poolingModes {
		known = append(known, each.mode)
		if settings.Get(file, each.olderKey, false) {
			r.Pooling = append(r.Pooling, each.mode)
		}
	}
	if mode, single := settings.Get[any](file, key, nil).(string); single {
		r.Pooling = []string{mode}
	} else {
		r.Pooling = settings.Get(file, key, r.Pooling)
	}
	if len(r.Pooling) == 0 {
		r.Pooling = []string{PoolMean}
	}
	unknown := func(mode string) bool { return !slices.Contains(known, mode) }
	if len(r.Pooling) > len(known) || slices.ContainsFunc(r.Pooling, unknown) {
		file.Refuse(key, "the modes implemented are %v", known)
	}
	r.PoolsPrompt = settings.Get(file, "include_prompt", true)
	skipKeys(file, "word_embedding_dimension", "embedding_dimension") // The network decides the width.
	file.RefuseUnread()
}

func (r *pipelineReader) readDense(m modelfile.Module) {
	file := r.configOf(m)
	r.Modules = append(r.Modules, Module{
		Dir: filepath.Join(r.config.Path, m.Path), In: file.Size("in_features", 0), Out: file.Size("out_features", 0),
		Bias: settings.Get(file, "bias", true), Residual: settings.Get(file, "use_residual", false),
		Activation: activation(file, "activation_function", "Tanh", "Identity", "ReLU", "GELU", "Sigmoid"),
	})
	onlyOnVectors(file)
}

// onlyOnVectors refuses a module that acts on anything but the pooled vector, or has settings that were not read.
func onlyOnVectors(file *settings.Object) {
	file.Only("module_input_name", "sentence_embedding")
	file.Only("module_output_name", "sentence_embedding")
	file.RefuseUnread()
}

// activation returns the class in torch.nn that a key names. The first of those implemented is the default.
func activation(file *settings.Object, key string, implemented ...string) string {
	path := settings.Get(file, key, "torch.nn."+implemented[0])
	class := path[strings.LastIndexByte(path, '.')+1:]
	if !strings.HasPrefix(path, "torch.nn.") || !slices.Contains(implemented, class) {
		file.Refuse(key, "the activations implemented are %v of torch.nn", implemented)
	}
	return class
}

func (r *pipelineReader) readReranker(transformer *settings.Object, modules []modelfile.Module) {
	r.Task = Reranking
	switch {
	case r.config.IsEncoder() && len(modules) == 0:
		transformer.Only("transformer_task", "sequence-classification")
		r.Pooling = []string{PoolFirst}
	case !r.config.IsEncoder() && len(modules) == 1 && modules[0].Class() == "LogitScore":
		transformer.Only("transformer_task", "text-generation")
		r.Pooling = []string{PoolLast}
		r.readAnswers(r.configOf(modules[0]))
	default:
		r.failModules("has modules that are not implemented: " +
			"a reranker is an encoder alone, or a decoder and a LogitScore module")
	}
}

func (r *pipelineReader) readAnswers(file *settings.Object) {
	vocabulary := r.config.Settings.Size("vocab_size", 0)
	for _, key := range []string{"true_token_id", "false_token_id"} {
		id := settings.Get(file, key, -1)
		if id >= 0 && id < vocabulary {
			r.Answers = append(r.Answers, id)
		} else if key == "true_token_id" || file.Has(key) {
			file.Refuse(key, "it must be one of the %d tokens", vocabulary)
		}
	}
	file.Only("module_input_name", "causal_logits")
	file.RefuseUnread()
}

// readActivation reads a reranker's activation from a file, or else from where older versions keep it.
func (r *pipelineReader) readActivation(file *settings.Object) {
	key := "activation_fn"
	if !file.Has(key) {
		file = r.config.Settings.Inner("sentence_transformers")
	}
	if !file.Has(key) {
		file, key = r.config.Settings, "sbert_ce_default_activation_function"
	}
	r.Sigmoid = activation(file, key, "Sigmoid", "Identity") == "Sigmoid"
}
