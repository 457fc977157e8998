package server

// unsupported lists fields of OpenAI, vLLM and llama-server that would change a reply in a way that is not
// implemented. Each is refused unless it has its neutral value.
//
// A field that only tunes one of these, such as dry_base, is not listed: it does nothing while its feature is off.
// So length_penalty goes with use_beam_search, and spaces_between_special_tokens with skip_special_tokens.
// Hints for speed or bookkeeping, such as cache_prompt, prediction and metadata, are not listed either.
type unsupported []struct {
	field   string
	neutral values
}

// unsupportedInAnswer applies to every route that generates.
var unsupportedInAnswer = unsupported{
	// Sampling
	{"adaptive_target", negative},
	{"dry_multiplier", oneOf(`0`).orWhen("dry_penalty_last_n", oneOf(`0`))},
	{"dynatemp_range", notPositive},
	{"min_keep", oneOf(`0`, `1`)},
	{"mirostat", oneOf(`0`)},
	{"tfs_z", atLeastOne},
	{"top_n_sigma", notPositive},
	{"typ_p", atLeastOne},
	{"typical_p", atLeastOne},
	{"use_beam_search", oneOf(`false`)},
	{"watermarking", oneOf(`false`)},
	{"xtc_probability", notPositive.orWhen("xtc_threshold", aboveHalf)},

	// Constraints
	{"allowed_token_ids", absent},
	{"bad_words", oneOf(`[]`)},
	{"logits_processors", oneOf(`[]`)},
	{"structural_tag", absent},
	{"structured_outputs.structural_tag", absent},

	// Where an answer ends
	{"min_tokens", oneOf(`0`)},
	{"n_indent", oneOf(`0`)},
	{"repetition_detection", oneOf(`{}`)},
	{"t_max_predict_ms", notPositive},

	// What a reply shows
	{"include_stop_str_in_output", oneOf(`false`)},
	{"logprob_token_ids", oneOf(`[]`)},
	{"preserved_tokens", oneOf(`[]`)},
	{"prompt_logprobs", absent},
	{"response_fields", oneOf(`[]`)},
	{"return_prompt_text", oneOf(`false`)},
	{"return_tokens", oneOf(`false`)},
	{"return_weight_versions", oneOf(`false`)},
	{"skip_special_tokens", oneOf(`true`)},
	{"verbose", oneOf(`false`)},

	// Extensions of vLLM
	{"ec_transfer_params", oneOf(`{}`)},
	{"kv_transfer_params", oneOf(`{}`)},
	{"vllm_xargs", oneOf(`{}`)},
}

// unsupportedInChatAnswer applies to the routes that answer a conversation.
var unsupportedInChatAnswer = unsupported{
	{"audio", absent},
	{"echo", oneOf(`false`)},
	{"include_reasoning", oneOf(`true`)},
	{"modalities", oneOf(`["text"]`)},
	{"moderation", absent},
	{"reasoning_format", oneOf(`"auto"`, `"deepseek"`)},
}

// unsupportedInBlocks applies to /v1/responses and /v1/messages, whose replies have no place for these.
var unsupportedInBlocks = unsupported{
	{"logprobs", oneOf(`false`)},
	{"n", oneOf(`1`)},
	{"n_cmpl", oneOf(`1`)},
	{"n_probs", oneOf(`0`)},
	{"return_token_ids", oneOf(`false`)},
}

var unsupportedInResponse = unsupported{
	{"background", oneOf(`false`)},
	{"context_management", oneOf(`[]`)},
	{"conversation", absent},
	{"image", absent},
	{"prompt", absent},
	{"prompt_cache_options", withoutPrewarm},
}

var unsupportedInItem = unsupported{
	{"namespace", oneOf(`""`)},
}

var unsupportedInAnthropic = unsupported{
	{"compaction", absent},
	{"container", absent},
	{"context_management", keepingAll},
	{"mcp_servers", oneOf(`[]`)},
	{"output_config.task_budget", absent},
	{"resumption", absent},
	{"thread", absent},
}

// unsupportedWithLogProbs applies if a request asks for log-probabilities.
var unsupportedWithLogProbs = unsupported{
	{"post_sampling_probs", oneOf(`false`)},
	{"return_tokens_as_token_ids", oneOf(`false`)},
}

// unsupportedWithConstraint applies if a request has a constraint.
var unsupportedWithConstraint = unsupported{
	{"grammar_lazy", oneOf(`false`)},
	{"guided_whitespace_pattern", absent},
	{"structured_outputs.disable_additional_properties", oneOf(`false`)},
	{"structured_outputs.disable_any_whitespace", oneOf(`false`)},
	{"structured_outputs.whitespace_pattern", absent},
}

// unsupportedWithShift applies if the model shifts its context.
var unsupportedWithShift = unsupported{
	{"n_discard", oneOf(`0`)},
	{"n_keep", oneOf(`0`)},
	{"truncation", oneOf(`"auto"`)},
}

// unsupportedInPrompt applies wherever a prompt of either kind is read: in completions, /tokenize and /cache.
var unsupportedInPrompt = unsupported{
	{"functions", oneOf(`[]`)},
	{"image_data", oneOf(`[]`)}, // of older llama-servers, as is system_prompt
	{"lora", unusedAdapters},
	{"prompt_embeds", absent},
	{"suffix", oneOf(`""`)},
	{"system_prompt", oneOf(`""`)},
	{"truncate_prompt_tokens", absent},
}

// unsupportedInText applies to a prompt of text or token ids.
var unsupportedInText = unsupported{
	{"parse_special", oneOf(`true`)},
	{"reasoning_budget_tokens", oneOf(`-1`)},
	{"thinking_budget_tokens", oneOf(`-1`)},
	{"thinking_token_budget", oneOf(`-1`)},
	{"tools", oneOf(`[]`)},
}

// unsupportedInConversation applies to a prompt of messages.
var unsupportedInConversation = unsupported{
	{"add_special", oneOf(`false`)},
	{"add_special_tokens", oneOf(`false`)},
	{"chat_template", absent},
	{"documents", oneOf(`[]`)},
	{"function_call", oneOf(`"none"`, `"auto"`)},
	{"reasoning.context", oneOf(`"auto"`)},
	{"reasoning.exclude", oneOf(`false`)},
	{"reasoning.mode", oneOf(`"standard"`)},
	{"web_search_options", absent},
}

var unsupportedInMessage = unsupported{
	{"audio", absent},
	{"function_call", absent},
	{"refusal", oneOf(`""`)},
	{"task", absent},
	{"tools", oneOf(`[]`)},
}

var unsupportedInTool = unsupported{
	{"defer_loading", oneOf(`false`)},
}

var unsupportedInTokenize = unsupported{
	{"with_pieces", oneOf(`false`)},
}

// unsupportedInTexts applies to the routes that embed and rerank. It has fields of Cohere, Jina, TEI and Voyage too.
var unsupportedInTexts = unsupported{
	{"add_special_tokens", oneOf(`true`)},
	{"chat_template_kwargs", oneOf(`{}`)},
	{"lora", unusedAdapters},
	{"messages", absent},
	{"task", absent},
	{"truncation_direction", oneOf(`"right"`, `"Right"`)},
	{"truncation_side", oneOf(`"right"`)},
}

var unsupportedInEmbeddings = unsupported{
	{"embd_normalize", absent},
	{"embed_dtype", oneOf(`"float32"`)},
	{"endianness", oneOf(`"native"`, `"little"`)},
	{"late_chunking", oneOf(`false`)},
	{"output_dtype", oneOf(`"float"`)},
	{"use_activation", oneOf(`true`)},
}

var unsupportedInRerank = unsupported{
	{"max_chunks_per_doc", oneOf(`1`)},
	{"max_tokens_per_doc", absent},
	{"max_tokens_per_query", absent},
	{"rank_fields", oneOf(`[]`, `["text"]`)},
	{"relevant_spans", absent},
}

var unsupportedInDocument = unsupported{
	{"image", absent},
}

// refuse records an error for the first field of the tables that is present and not neutral.
func (b *body) refuse(tables ...unsupported) {
	for _, table := range tables {
		for _, row := range table {
			if b.has(row.field) && !row.neutral.contain(b, row.field) {
				b.failWith(unsupportedValue, row.field, "is not supported: it must be %s", row.neutral.words)
			}
		}
	}
}
