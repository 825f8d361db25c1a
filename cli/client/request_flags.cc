#include "cli/client/request_flags.h"

#include <utility>

#include "cli/output.h"
#include "common/status.h"
#include "common/utf8.h"
#include "fmt/core.h"

namespace quire::cli {
namespace {

v1::Sampling ToSampling(const SamplingFlags& flags) {
  v1::Sampling sampling;
  const auto copy = [&sampling](const auto& value, auto setter) {
    if (value) (sampling.*setter)(*value);
  };
  copy(flags.max_tokens, &v1::Sampling::set_max_tokens);
  copy(flags.min_tokens, &v1::Sampling::set_min_tokens);
  copy(flags.temperature, &v1::Sampling::set_temperature);
  copy(flags.top_k, &v1::Sampling::set_top_k);
  copy(flags.top_p, &v1::Sampling::set_top_p);
  copy(flags.min_p, &v1::Sampling::set_min_p);
  copy(flags.repetition_penalty, &v1::Sampling::set_repetition_penalty);
  copy(flags.presence_penalty, &v1::Sampling::set_presence_penalty);
  copy(flags.frequency_penalty, &v1::Sampling::set_frequency_penalty);
  copy(flags.seed, &v1::Sampling::set_seed);
  copy(flags.thinking_budget, &v1::Sampling::set_thinking_budget);
  for (const std::string& text : flags.stop) sampling.add_stop(text);
  sampling.set_ignore_eos(flags.ignore_eos);
  return sampling;
}

Flag ReasoningEffortFlag(std::string* effort) {
  Flag flag = ChoiceFlag(
      "--reasoning-effort", "How much to think, from none to max",
      {"none", "minimal", "low", "medium", "high", "xhigh", "max"}, effort);
  flag.value_name = "LEVEL";
  return flag;
}

}  // namespace

FlagGroup FlagsOf(SamplingFlags* flags) {
  return {
      "Sampling",
      {NumberFlag({"--max-tokens", "Most tokens in the answer", 1, INT32_MAX},
                  &flags->max_tokens),
       NumberFlag({"--min-tokens", "Fewest tokens in the answer", 0, INT32_MAX},
                  &flags->min_tokens),
       NumberFlag({"--temperature", "0 is greedy", 0, 1000},
                  &flags->temperature),
       NumberFlag(
           {"--top-k", "Keep this many tokens; 0 keeps all", -1, INT32_MAX},
           &flags->top_k),
       NumberFlag({"--top-p", "Keep this much of the probability", 0, 1},
                  &flags->top_p),
       NumberFlag(
           {"--min-p", "Keep tokens this likely, relative to the best", 0, 1},
           &flags->min_p),
       NumberFlag({"--repetition-penalty", "1 is none", 0.001, 1000},
                  &flags->repetition_penalty),
       NumberFlag({"--presence-penalty", "0 is none", -2, 2},
                  &flags->presence_penalty),
       NumberFlag({"--frequency-penalty", "0 is none", -2, 2},
                  &flags->frequency_penalty),
       NumberFlag({"--seed", "Makes the answer repeatable", -0x1p63, 0x1p63},
                  &flags->seed),
       Utf8Only(ListFlag("--stop", "TEXT",
                         "End before this text; may be repeated",
                         &flags->stop)),
       SwitchFlag("--ignore-eos", "Go on past the model's end token",
                  &flags->ignore_eos),
       ReasoningEffortFlag(&flags->reasoning_effort),
       NumberFlag(
           {"--thinking-budget", "Most tokens of reasoning", 0, INT32_MAX},
           &flags->thinking_budget)}};
}

absl::StatusOr<v1::GenerateRequest> SettingsOf(const SamplingFlags& sampling,
                                               const OutputFlags& output) {
  v1::GenerateRequest request;
  *request.mutable_sampling() = ToSampling(sampling);
  if (!sampling.reasoning_effort.empty()) {
    request.mutable_chat()->set_reasoning_effort(sampling.reasoning_effort);
  }
  QUIRE_ASSIGN_OR_RETURN(auto structured, LoadStructuredOutput(output));
  if (structured) *request.mutable_structured_output() = *std::move(structured);
  return request;
}

Flag RawFlag(PromptStyle* style) {
  Flag flag = SwitchFlag("--raw", "Use no chat template", &style->raw);
  flag.excludes = {"--system", "--reasoning-effort"};
  return flag;
}

Flag SystemFlag(std::string* system) {
  return Utf8Only(TextFlag("--system", "TEXT", "A system prompt", system));
}

Flag Utf8Only(Flag flag) {
  return Validated(std::move(flag), "text in UTF-8", IsUtf8);
}

bool NeedsRawPrompt(const PromptStyle& style,
                    const v1::GetStatusResponse& server) {
  // A faulty template is no reason to fall back to raw text, which a chat model
  // answers badly. The server refuses the chat instead, and says why.
  if (style.raw || server.has_chat_template() ||
      !server.chat_template_error().empty()) {
    return style.raw;
  }
  PrintNote(fmt::format(
      "{} has no chat template, so it continues the text as with --raw{}",
      server.model(),
      style.system.empty() ? "" : ", with the system prompt before it"));
  return true;
}

std::string RawPrompt(std::string_view prompt, const PromptStyle& style) {
  return fmt::format("{}{}{}", style.system, style.system.empty() ? "" : "\n\n",
                     prompt);
}

void AddMessage(std::string_view role, std::string_view content,
                v1::Chat* chat) {
  v1::ChatMessage& message = *chat->add_messages();
  message.set_role(std::string(role));
  message.set_content(std::string(content));
}

}  // namespace quire::cli
