#include "scheduler/api/openai/request_fields.h"

#include <array>
#include <string_view>

namespace quire::scheduler::openai {
namespace {

using dialect::Alias;
using dialect::Field;
using dialect::IsNeutral;
using dialect::kAll;
using dialect::kChat;
using dialect::kCompletions;
using dialect::kDetokenize;
using dialect::kMessages;
using dialect::kPrompts;
using dialect::kText;
using dialect::kTokenize;
using dialect::Label;
using dialect::Refused;
using dialect::Served;

bool HasNoPenalty(const Json& body) {
  return IsNeutral(body["repeat_penalty"], "1") &&
         IsNeutral(body["repetition_penalty"], "1") &&
         IsNeutral(body["presence_penalty"], "0") &&
         IsNeutral(body["frequency_penalty"], "0");
}

bool HasNoThinkingBudget(const Json& body) {
  return IsNeutral(body["thinking_budget"], "-1") &&
         IsNeutral(body["thinking_token_budget"], "-1") &&
         IsNeutral(body["reasoning_budget"], "-1") &&
         IsNeutral(body["reasoning_budget_tokens"], "-1") &&
         IsNeutral(body["thinking_budget_tokens"], "-1");
}

constexpr std::string_view kUseLark =
    "give structured_outputs.grammar a grammar in Lark's syntax";
constexpr std::string_view kUseEffort = "use reasoning_effort";
constexpr std::string_view kUseKwargs = "use chat_template_kwargs";
constexpr std::string_view kUseTokenIds = "use return_token_ids";
constexpr std::string_view kUseMaxTokens = "use max_tokens";
constexpr std::string_view kNoAdapters = "merge the adapter into the model";
constexpr std::string_view kNoTruncation = "a prompt is never cut short";

// A field that is absent here has no effect, and is reported as ignored. That
// suits those that tune a refused feature (mirostat_tau, dry_base), or another
// server's speed and bookkeeping (cache_prompt, id_slot, stream_interval).
constexpr auto kFields = std::to_array<Field>({
    // OpenAI's. Other servers take -1 for a new seed, and for no limit.
    Served("best_of"),
    Served("echo"),
    Served("frequency_penalty"),
    Served("logit_bias", kCompletions, "[]"),
    Served("logprobs"),
    Served("max_completion_tokens", kCompletions, "-1"),
    Served("max_tokens", kCompletions, "-1"),
    Served("messages", kMessages),
    Served("model", kAll),
    Served("n"),
    Served("parallel_tool_calls", kMessages),
    Served("presence_penalty"),
    Served("prompt", kText | kTokenize),
    Served("reasoning_effort", kMessages),
    Served("response_format", kPrompts),
    Served("seed", kCompletions, "-1"),
    Served("stop", kCompletions, "[]"),
    Served("stream"),
    Served("stream_options"),
    Served("stream_options.include_usage"),
    Served("temperature"),
    Served("tool_choice", kMessages),
    Served("tools", kMessages),
    Served("top_logprobs", kChat),
    Served("top_p"),
    Label("metadata"),
    Label("prompt_cache_key"),
    Label("safety_identifier"),
    Label("user"),
    Refused("audio"),
    Refused("function_call", R"("none")", "use tool_choice"),
    Refused("functions", "[]", "use tools"),
    Refused("modalities", R"(["text"])"),
    Refused("moderation"),
    Refused("prediction"),
    Refused("prompt_cache_options", "{}", "use session_id"),
    Refused("prompt_cache_retention", R"("in_memory")", "use session_id"),
    Refused("service_tier", R"("auto" "default")", "use priority"),
    Refused("store", "false"),
    Refused("stream_options.include_obfuscation", "false"),
    Refused("suffix", R"("")"),
    Refused("verbosity", R"("medium")"),
    Refused("web_search_options"),

    // vLLM's.
    Served("add_generation_prompt", kMessages),
    Served("add_special_tokens", kPrompts),
    Served("allowed_token_ids"),
    Served("cache_salt"),
    Served("chat_template_kwargs", kMessages),
    Served("continue_final_message", kMessages),
    Served("guided_choice"),
    Served("guided_grammar"),
    Served("guided_json", kPrompts),
    Served("guided_regex"),
    Served("ignore_eos"),
    Served("include_reasoning", kChat),
    Served("include_stop_str_in_output"),
    Served("min_p"),
    Served("min_tokens"),
    Served("priority"),
    Served("repetition_penalty"),
    Served("return_token_ids"),
    Served("return_tokens_as_token_ids"),
    Served("session_id"),
    Served("skip_special_tokens", kCompletions | kDetokenize),
    Served("stop_token_ids"),
    Served("stream_options.continuous_usage_stats"),
    Served("structured_outputs", kPrompts, "{}"),
    Served("structured_outputs.choice", kPrompts),
    Served("structured_outputs.grammar", kPrompts),
    Served("structured_outputs.json", kPrompts),
    Served("structured_outputs.json_object", kPrompts),
    Served("structured_outputs.regex", kPrompts),
    Served("tokens", kDetokenize),
    Served("top_k"),
    Alias("thinking_token_budget", "thinking_budget", "-1"),
    Refused("bad_words", "[]", "use logit_bias"),
    Refused("chat_template", "", "start the server with --chat-template"),
    Refused("documents", "[]", kUseKwargs),
    Refused("ec_transfer_params", "{}"),
    Refused("guided_whitespace_pattern"),
    Refused("kv_transfer_params", "{}"),
    Refused("length_penalty", "1"),
    Refused("logits_processors", "[]"),
    Refused("logprob_token_ids", "[]", "use logprobs"),
    Refused("media_io_kwargs", "{}"),
    Refused("mm_payload", R"("tensors")"),
    Refused("mm_processor_kwargs", "{}"),
    Refused("prompt_embeds"),
    Refused("prompt_logprobs", "", "use echo with logprobs"),
    Refused("repetition_detection", "{}"),
    Refused("return_prompt_text", "false", kUseTokenIds),
    Refused("return_token_offsets", "false", "use echo with logprobs"),
    Refused("return_token_strs", "false"),
    Refused("return_weight_versions", "false"),
    Refused("routed_experts_prompt_start", "0"),
    Refused("spaces_between_special_tokens", "true"),
    Refused("structural_tag", "", "use tools"),
    Refused("structured_outputs.disable_additional_properties", "false",
            "set additionalProperties in the schema"),
    Refused("structured_outputs.disable_any_whitespace", "false"),
    Refused("structured_outputs.structural_tag", "", "use tools"),
    Refused("structured_outputs.whitespace_pattern"),
    Refused("truncate_prompt_tokens", "", kNoTruncation),
    Refused("truncation_side", "", kNoTruncation),
    Refused("use_beam_search", "false"),
    Refused("vllm_xargs", "{}"),
    Refused("watermarking", "false"),

    // llama.cpp's.
    Served("json_schema", kPrompts),
    Served("parse_tool_calls", kMessages),
    Alias("add_special", "add_special_tokens", "", kTokenize),
    Alias("n_cmpl", "n"),
    Alias("n_predict", "max_tokens", "-1"),
    Alias("reasoning_budget", "thinking_budget", "-1"),
    Alias("reasoning_budget_tokens", "thinking_budget", "-1"),
    Alias("repeat_penalty", "repetition_penalty"),
    Alias("thinking_budget_tokens", "thinking_budget", "-1"),
    Refused("adaptive_target", "-1"),
    Refused("chat_format"),
    Refused("chat_parser", R"("")"),
    Refused("content", "", "use prompt", kTokenize),
    Refused("dry_multiplier", "0"),
    Refused("dynatemp_range", "0"),
    Refused("generation_prompt", R"("")", "use continue_final_message"),
    Refused("grammar", R"("")", kUseLark),
    Refused("grammar_lazy", "false"),
    Refused("grammar_triggers", "[]"),
    Refused("image_data", "[]"),
    Refused("lora", "[]", kNoAdapters),
    Refused("min_keep", "0 1"),
    Refused("mirostat", "0"),
    Refused("n_discard", "0", kNoTruncation),
    Refused("n_indent", "0"),
    Refused("n_keep", "0 -1", kNoTruncation),
    Refused("n_probs", "0", "use logprobs"),
    Refused("parse_special", "true"),
    Refused("post_sampling_probs", "false"),
    Refused("preserved_tokens", "[]", "use skip_special_tokens"),
    Refused("reasoning_budget_message", R"("")", "", kPrompts,
            HasNoThinkingBudget),
    Refused("reasoning_control", "false"),
    Refused("reasoning_format", R"("auto" "deepseek")"),
    Refused("repeat_last_n", "-1", "penalties have no window", kPrompts,
            HasNoPenalty),
    Refused("response_fields", "[]"),
    Refused("return_tokens", "false", kUseTokenIds),
    Refused("samplers", "", "the order of sampling is fixed"),
    Refused("t_max_predict_ms", "0 -1", kUseMaxTokens),
    Refused("tfs_z", "1"),
    Refused("top_n_sigma", "0 -1"),
    Refused("typical_p", "1"),
    Refused("with_pieces", "false"),
    Refused("xtc_probability", "0"),

    // TGI's, and those of transformers and huggingface_hub that go with them.
    Served("do_sample"),
    Alias("max_new_tokens", "max_tokens", "-1"),
    Alias("min_new_tokens", "min_tokens"),
    Alias("stop_sequences", "stop", "[]"),
    Refused("adapter_id", R"("")", kNoAdapters),
    Refused("decoder_input_details", "false", "use echo with logprobs"),
    Refused("details", "false", "use logprobs"),
    Refused("guideline", R"("")", kUseKwargs, kMessages),
    Refused("inputs", "", "use prompt"),
    Refused("no_repeat_ngram_size", "0"),
    Refused("num_beams", "1"),
    Refused("parameters", "{}", "give its fields beside the prompt"),
    Refused("return_full_text", "false", "use echo"),
    Refused("tool_prompt", R"("")", "use a system message"),
    Refused("top_n_tokens", "0", "use logprobs"),
    Refused("truncate", "", kNoTruncation),
    Refused("watermark", "false"),

    // SGLang's.
    Served("regex", kCompletions, R"("")"),
    Refused("custom_logit_processor"),
    Refused("custom_params", "{}"),
    Refused("ebnf", R"("")", kUseLark),
    Refused("enable_thinking", "", kUseEffort, kMessages),
    Refused("extra_key", "", "use cache_salt"),
    Refused("input_ids", "", "use the prompt of a text completion", kChat),
    Refused("lora_path", R"("")", kNoAdapters),
    Refused("no_stop_trim", "false", "use include_stop_str_in_output"),
    Refused("reasoning", "{}", kUseEffort, kMessages),
    Refused("return_flat_raw_output_top_logprobs", "false"),
    Refused("return_flat_raw_sampling_mask", "false"),
    Refused("return_hidden_states", "false"),
    Refused("return_input_ids_in_sglext", "false", kUseTokenIds),
    Refused("return_output_ids_in_sglext", "false", kUseTokenIds),
    Refused("return_prompt_token_ids", "false", kUseTokenIds),
    Refused("return_routed_experts", "false"),
    Refused("return_sampling_mask", "false"),
    Refused("sampling_logprobs_mode"),
    Refused("separate_reasoning", "true"),
    Refused("session_params", "{}", "use session_id"),
    Refused("stop_regex", "[]", "use stop"),
    Refused("stream_options.include_internal_content", "false"),
    Refused("stream_reasoning", "true"),
    Refused("task", "", "", kChat),
    Refused("thinking", "", kUseEffort, kMessages),

    // Quire's own.
    Served("thinking_budget", kCompletions, "-1"),
});

}  // namespace

const dialect::FieldTable& Fields() {
  static const dialect::FieldTable table(kFields);
  return table;
}

}  // namespace quire::scheduler::openai
