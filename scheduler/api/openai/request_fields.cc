#include "scheduler/api/openai/request_fields.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "common/text.h"
#include "common/utf8.h"

namespace quire::scheduler::openai {
namespace {

// Sets of endpoints.
constexpr int kText = static_cast<int>(Endpoint::kText);
constexpr int kChat = static_cast<int>(Endpoint::kChat);
constexpr int kTokenize = static_cast<int>(Endpoint::kTokenize);
constexpr int kDetokenize = static_cast<int>(Endpoint::kDetokenize);
constexpr int kCompletions = kText | kChat;
constexpr int kMessages = kChat | kTokenize;
constexpr int kPrompts = kCompletions | kTokenize;
constexpr int kAll = kPrompts | kDetokenize;

constexpr size_t kMaxIgnored = 1024;
constexpr size_t kMaxNameBytes = 256;
// More than any setting that could be accepted takes as a tree.
constexpr size_t kMaxSettingBytes = size_t{256} << 10;

enum class Treatment { kServe, kLabel, kRefuse };

struct Field {
  std::string_view name;
  Treatment treatment;
  int endpoints;  // Other endpoints ignore the field.
  // The values that mean the same as no field, as JSON texts with spaces
  // between.
  std::string_view neutral;
  std::string_view served_as;  // Quire's name for it.
  std::string_view advice;     // For a refusal.
  // Whether the rest of the body leaves a refused field without effect.
  bool (*is_moot)(const Json& body) = nullptr;
};

constexpr Field Served(std::string_view name, int endpoints = kCompletions,
                       std::string_view unset = "") {
  return {name, Treatment::kServe, endpoints, unset, name};
}

constexpr Field Alias(std::string_view name, std::string_view served_as,
                      std::string_view unset = "",
                      int endpoints = kCompletions) {
  return {name, Treatment::kServe, endpoints, unset, served_as};
}

// A label says who asks or why. It is dropped without being reported.
constexpr Field Label(std::string_view name) {
  return {name, Treatment::kLabel, kAll};
}

constexpr Field Refused(std::string_view name, std::string_view neutral = "",
                        std::string_view advice = "", int endpoints = kPrompts,
                        bool (*is_moot)(const Json&) = nullptr) {
  return {name, Treatment::kRefuse, endpoints, neutral, "", advice, is_moot};
}

// JSON text in which 1.0 is 1 and an object has no null fields. Values that are
// too large to be settings are all alike, and are not copied.
std::string Canonical(const Json& value) {
  if (const auto whole = value.WholeNumber()) return std::to_string(*whole);
  if (value.MemoryBytes() > kMaxSettingBytes) return "too large";
  if (value.object() == nullptr) return value.Dump();
  Json::Object fields = *value.object();
  std::erase_if(fields,
                [](const auto& field) { return field.second.is_null(); });
  return Json(std::move(fields)).Dump();
}

// A list of one stands for its element, as in `stop`.
std::string CanonicalSetting(const Json& value) {
  const Json::Array* list = value.array();
  return Canonical(list != nullptr && list->size() == 1 ? list->front()
                                                        : value);
}

bool IsNeutral(const Json& value, std::string_view neutral) {
  if (value.is_null()) return true;
  if (neutral.empty()) return false;
  const std::vector<std::string_view> values = SplitAt(neutral, " ");
  return std::find(values.begin(), values.end(), Canonical(value)) !=
         values.end();
}

bool HasNoPenalty(const Json& body) {
  return IsNeutral(body["repeat_penalty"], "1") &&
         IsNeutral(body["repetition_penalty"], "1") &&
         IsNeutral(body["presence_penalty"], "0") &&
         IsNeutral(body["frequency_penalty"], "0");
}

constexpr std::string_view kUnconstrained = "output cannot be constrained";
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
    Served("parallel_tool_calls", kChat),
    Served("presence_penalty"),
    Served("prompt", kText | kTokenize),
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
    Refused("reasoning_effort", "", kUseKwargs),
    Refused("response_format", R"({"type":"text"} {})", kUnconstrained),
    Refused("service_tier", R"("auto" "default")", "use priority"),
    Refused("store", "false"),
    Refused("stream_options.include_obfuscation", "false"),
    Refused("suffix", R"("")"),
    Refused("verbosity", R"("medium")"),
    Refused("web_search_options"),

    // vLLM's.
    Served("add_generation_prompt", kMessages),
    Served("add_special_tokens", kPrompts),
    Served("cache_salt"),
    Served("chat_template_kwargs", kMessages),
    Served("continue_final_message", kMessages),
    Served("ignore_eos"),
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
    Served("tokens", kDetokenize),
    Served("top_k"),
    Refused("allowed_token_ids", "", "use logit_bias"),
    Refused("bad_words", "[]", "use logit_bias"),
    Refused("chat_template", "", "start the server with --chat-template"),
    Refused("documents", "[]", kUseKwargs),
    Refused("ec_transfer_params", "{}"),
    Refused("guided_choice", "", kUnconstrained),
    Refused("guided_grammar", "", kUnconstrained),
    Refused("guided_json", "", kUnconstrained),
    Refused("guided_regex", "", kUnconstrained),
    Refused("include_reasoning", "true"),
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
    Refused("structural_tag", "", kUnconstrained),
    Refused("structured_outputs", "{}", kUnconstrained),
    Refused("thinking_token_budget", "-1", kUseMaxTokens),
    Refused("truncate_prompt_tokens", "", kNoTruncation),
    Refused("truncation_side", "", kNoTruncation),
    Refused("use_beam_search", "false"),
    Refused("vllm_xargs", "{}"),
    Refused("watermarking", "false"),

    // llama.cpp's.
    Served("parse_tool_calls", kChat),
    Alias("add_special", "add_special_tokens", "", kTokenize),
    Alias("n_cmpl", "n"),
    Alias("n_predict", "max_tokens", "-1"),
    Alias("repeat_penalty", "repetition_penalty"),
    Refused("adaptive_target", "-1"),
    Refused("chat_format"),
    Refused("chat_parser", R"("")"),
    Refused("content", "", "use prompt", kTokenize),
    Refused("dry_multiplier", "0"),
    Refused("dynatemp_range", "0"),
    Refused("generation_prompt", R"("")", "use continue_final_message"),
    Refused("grammar", R"("")", kUnconstrained),
    Refused("grammar_lazy", "false", kUnconstrained),
    Refused("grammar_triggers", "[]", kUnconstrained),
    Refused("image_data", "[]"),
    Refused("json_schema", "", kUnconstrained),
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
    Refused("reasoning_budget", "-1", kUseMaxTokens),
    Refused("reasoning_budget_tokens", "-1", kUseMaxTokens),
    Refused("reasoning_control", "false"),
    Refused("reasoning_format", R"("auto" "deepseek")"),
    Refused("repeat_last_n", "-1", "penalties have no window", kPrompts,
            HasNoPenalty),
    Refused("response_fields", "[]"),
    Refused("return_tokens", "false", kUseTokenIds),
    Refused("samplers", "", "the order of sampling is fixed"),
    Refused("t_max_predict_ms", "0 -1", kUseMaxTokens),
    Refused("tfs_z", "1"),
    Refused("thinking_budget_tokens", "-1", kUseMaxTokens),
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
    Refused("custom_logit_processor"),
    Refused("custom_params", "{}"),
    Refused("ebnf", R"("")", kUnconstrained),
    Refused("enable_thinking", "", kUseKwargs, kMessages),
    Refused("extra_key", "", "use cache_salt"),
    Refused("input_ids", "", "use the prompt of a text completion", kChat),
    Refused("lora_path", R"("")", kNoAdapters),
    Refused("no_stop_trim", "false", "use include_stop_str_in_output"),
    Refused("reasoning", "{}", kUseKwargs, kMessages),
    Refused("regex", R"("")", kUnconstrained),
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
    Refused("thinking", "", kUseKwargs, kMessages),
});

// Returns the table's entry for `name`, or nullptr.
const Field* Find(std::string_view name) {
  static const std::vector<Field> sorted = [] {
    std::vector<Field> fields(kFields.begin(), kFields.end());
    std::ranges::sort(fields, {}, &Field::name);
    return fields;
  }();
  const auto found = std::ranges::lower_bound(sorted, name, {}, &Field::name);
  return found != sorted.end() && found->name == name ? &*found : nullptr;
}

bool AsksForUnlimitedLength(const Json& body) {
  return std::ranges::any_of(*body.object(), [](const auto& entry) {
    const Field* const field = Find(entry.first);
    return field != nullptr &&
           (field->served_as == "max_tokens" ||
            field->served_as == "max_completion_tokens") &&
           Canonical(entry.second) == "-1";
  });
}

absl::Status RefusalOf(const Field& field) {
  std::string problem = "is not supported";
  if (!field.neutral.empty()) {
    problem.append(" except as ").append(SplitAt(field.neutral, " ").front());
  }
  if (!field.advice.empty()) problem.append(": ").append(field.advice);
  return InvalidField(field.name, "{}", problem);
}

// Drops the fields of `object` that are not served, and returns the table's
// entry for each that stays. `prefix` is the object's path in the body.
absl::StatusOr<std::vector<const Field*>> KeepServed(
    Json& object, std::string_view prefix, Endpoint endpoint,
    std::vector<std::string>& ignored) {
  std::vector<const Field*> served;
  std::vector<Json*> values;
  for (auto& [key, value] : *object.object()) {
    if (value.is_null()) continue;
    std::string name =
        std::string(prefix) +
        key.substr(0, WellFormedPrefixSize(
                          std::string_view(key).substr(0, kMaxNameBytes)));
    // A dot in a key must not pass for nesting.
    const Field* const field =
        key.find('.') == std::string::npos ? Find(name) : nullptr;
    if (field == nullptr ||
        (field->endpoints & static_cast<int>(endpoint)) == 0) {
      if (ignored.size() < kMaxIgnored) ignored.push_back(std::move(name));
    } else if (IsNeutral(value, field->neutral)) {
      continue;
    } else if (field->treatment == Treatment::kServe) {
      served.push_back(field);
      values.push_back(&value);
    } else if (field->treatment == Treatment::kRefuse &&
               (field->is_moot == nullptr || !field->is_moot(object))) {
      return RefusalOf(*field);
    }
  }
  Json::Object kept;
  for (size_t i = 0; i < served.size(); ++i) {
    kept.emplace_back(served[i]->name.substr(prefix.size()),
                      std::move(*values[i]));
  }
  object = std::move(kept);
  return served;
}

}  // namespace

absl::StatusOr<ServedFields> SelectFields(Json body, Endpoint endpoint) {
  ServedFields result = {.body = std::move(body)};
  result.unlimited_length = AsksForUnlimitedLength(result.body);
  QUIRE_ASSIGN_OR_RETURN(const std::vector<const Field*> served,
                         KeepServed(result.body, "", endpoint, result.ignored));
  if (Json* options = result.body.Find("stream_options");
      options != nullptr && options->object() != nullptr) {
    QUIRE_RETURN_IF_ERROR(
        KeepServed(*options, "stream_options.", endpoint, result.ignored)
            .status());
  }
  for (const Field* const field : served) {
    if (field->served_as == field->name) continue;
    Json value = result.body.Remove(field->name);
    // Front ends send a setting under several names, to suit any server.
    if (const Json& rival = result.body[field->served_as]; rival.is_null()) {
      result.body.Set(field->served_as, std::move(value));
      result.aliases.push_back({field->name, field->served_as});
    } else if (CanonicalSetting(rival) != CanonicalSetting(value)) {
      return InvalidField(
          field->name,
          "is another name for {}, which is given with a different value",
          field->served_as);
    }
  }
  return result;
}

}  // namespace quire::scheduler::openai
