package source

// ggufBERT stands for RoBERTa and XLM-RoBERTa too, since the converter drops the positions that they skip.
var ggufBERT = ggufArchitecture{
	modelType: "bert", translate: (*translation).bert,
	stems: map[string]string{
		"embeddings.word_embeddings": "token_embd", "embeddings.position_embeddings": "position_embd",
		"embeddings.token_type_embeddings": "token_types", "embeddings.LayerNorm": "token_embd_norm",
		"attention.self.query": "attn_q", "attention.self.key": "attn_k", "attention.self.value": "attn_v",
		"attention.output.dense": "attn_output", "attention.output.LayerNorm": "attn_output_norm",
		"intermediate.dense": "ffn_up", "output.dense": "ffn_down", "output.LayerNorm": "layer_output_norm",
		"classifier.dense": "cls",
	},
}

func (t *translation) bert() {
	t.Set("num_hidden_layers", t.layerCount, "block_count")
	t.size("max_position_embeddings", "context_length", 0)
	t.size("intermediate_size", "feed_forward_length", 0)
	t.positive("layer_norm_eps", "attention.layer_norm_epsilon", 0)
	hidden := t.size("hidden_size", "embedding_length", 0)
	heads := t.size("num_attention_heads", "attention.head_count", 0)
	t.header.Only("attention.head_count_kv", float64(heads))
	t.header.Only("attention.key_length", float64(hidden/heads))
	t.header.Only("attention.value_length", float64(hidden/heads))
	t.file.mayFuse("attn_qkv", []string{"attn_q", "attn_k", "attn_v"}, hidden, hidden, hidden)

	types, err := t.file.checkpoint.Tensor("token_types.weight")
	t.Fail(err)
	t.Set("type_vocab_size", types.Len()/hidden, "embedding_length") // A single row may have lost its axis.
}
