package httpsoak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quire/quire/soak/tiny"
)

const embeddingRoute, rerankRoute = "/v1/embeddings", "/v1/rerank"

const (
	encoderContext = 512
	// encoderBytes is the budget of each encoder's cache, and what its weights take: one huge page.
	encoderBytes = 2 << 20
)

// writeEncoders writes a tiny BERT that embeds and one that reranks, and returns the flags that serve them.
func (s *soak) writeEncoders() (flags []string, err error) {
	for task, architecture := range map[string]string{
		"embedding": "BertModel", "rerank": "BertForSequenceClassification",
	} {
		weights := encoderWeights()
		if task == "rerank" {
			weights.AddLayer("pooler.dense", tiny.Hidden, tiny.Hidden)
			weights.AddLayer("classifier", 1, tiny.Hidden)
		}
		dir := filepath.Join(s.dir, task)
		if err := tiny.WriteFolder(dir, encoderFiles(architecture), weights.Tensors); err != nil {
			return nil, err
		}
		flags = append(flags, fmt.Sprintf("--%s-model=%s", task, dir),
			fmt.Sprintf("--%s-cache-memory=%d", task, encoderBytes))
	}
	return flags, nil
}

func encoderFiles(architecture string) map[string]object {
	tokenizer := tiny.Tokenizer()
	tokenizer["post_processor"] = object{
		"type": "BertProcessing", "cls": []any{"<|im_start|>", 1}, "sep": []any{"<|im_end|>", 2},
	}
	return map[string]object{
		"tokenizer.json": tokenizer,
		"config.json": {
			"model_type": "bert", "architectures": []string{architecture}, "vocab_size": tiny.Vocabulary,
			"max_position_embeddings": encoderContext, "num_hidden_layers": 1, "num_attention_heads": tiny.Heads,
			"hidden_size": tiny.Hidden, "intermediate_size": tiny.Inner,
		},
	}
}

func encoderWeights() *tiny.RandomWeights {
	w := tiny.NewRandomWeights()
	w.Add("embeddings.word_embeddings.weight", tiny.Vocabulary, tiny.Hidden)
	w.Add("embeddings.position_embeddings.weight", encoderContext, tiny.Hidden)
	w.Add("embeddings.token_type_embeddings.weight", 2, tiny.Hidden)
	w.AddLayer("embeddings.LayerNorm", tiny.Hidden)
	const layer = "encoder.layer.0."
	for _, name := range []string{"self.query", "self.key", "self.value", "output.dense"} {
		w.AddLayer(layer+"attention."+name, tiny.Hidden, tiny.Hidden)
	}
	w.AddLayer(layer+"attention.output.LayerNorm", tiny.Hidden)
	w.AddLayer(layer+"intermediate.dense", tiny.Inner, tiny.Hidden)
	w.AddLayer(layer+"output.dense", tiny.Hidden, tiny.Inner)
	w.AddLayer(layer+"output.LayerNorm", tiny.Hidden)
	return w
}

// texts sends the most texts that a request may have, texts of megabytes, and a query that grows every document.
func texts(f *flooder) action {
	many := slices.Repeat([]string{"a b"}, 2048)
	huge := words(f.random, 8_000_000)
	send := f.sendAny(
		f.post(embeddingRoute, object{"input": many}),
		f.post(embeddingRoute, object{"input": huge, "truncate": true}),
		f.post(embeddingRoute, object{"input": slices.Repeat([][]int{make([]int, 500)}, 2048)}),
		f.post(rerankRoute, object{"query": strings.Repeat("1", 500), "documents": many, "truncate": true}),
		f.post(rerankRoute, object{
			"query": "a", "documents": []string{huge}, "truncate": true, "return_documents": true,
		}),
	)
	return func(ctx context.Context, client int, random *rand.Rand) error {
		if client%4 == 0 {
			return send(ctx, client, random)
		}
		return f.send(ctx, f.post(embeddingRoute, object{"input": words(random, 1+random.IntN(500))}))
	}
}
