#include "scheduler/api/openai/reply_writer.h"

#include <span>
#include <utility>
#include <variant>

#include "scheduler/api/dialect/errors.h"
#include "scheduler/api/dialect/events.h"
#include "scheduler/api/openai/errors.h"
#include "scheduler/api/text_offsets.h"

namespace quire::scheduler::openai {
namespace {

using dialect::WriteEvent;

constexpr std::string_view kLastEvent = "[DONE]";

// Returns an empty name for a choice that has not finished.
std::string_view NameOf(FinishReason reason) {
  switch (reason) {
    case FinishReason::kNone:
      break;
    case FinishReason::kStop:
      return "stop";
    case FinishReason::kLength:
      return "length";
    case FinishReason::kToolCalls:
      return "tool_calls";
  }
  return "";
}

void WriteStopReason(const StopReason& reason, JsonWriter& json) {
  json.Key("stop_reason");
  if (const auto* text = std::get_if<std::string>(&reason)) {
    json.String(*text);
  } else if (const auto* token = std::get_if<TokenId>(&reason)) {
    json.Integer(*token);
  } else {
    json.Null();
  }
}

void WriteUsage(const Usage& usage, bool with_details, JsonWriter& json) {
  json.Key("usage").OpenObject();
  json.Key("prompt_tokens").Integer(usage.prompt_tokens);
  json.Key("completion_tokens").Integer(usage.completion_tokens);
  json.Key("total_tokens")
      .Integer(int64_t{usage.prompt_tokens} + usage.completion_tokens);
  if (with_details) {
    json.Key("prompt_tokens_details").OpenObject();
    json.Key("cached_tokens").Integer(usage.cached_tokens).CloseObject();
    json.Key("completion_tokens_details").OpenObject();
    json.Key("reasoning_tokens").Integer(usage.reasoning_tokens).CloseObject();
  }
  json.CloseObject();
}

void WriteToolCalls(std::span<const ReplyToolCall> calls, bool stream,
                    JsonWriter& json) {
  json.Key("tool_calls").OpenArray();
  for (const ReplyToolCall& call : calls) {
    const bool is_start = !call.id.empty();
    json.OpenObject();
    if (stream) json.Key("index").Integer(call.index);
    if (is_start) json.Key("id").String(call.id).Key("type").String("function");
    json.Key("function").OpenObject();
    if (is_start) json.Key("name").String(call.name);
    json.Key("arguments").String(call.arguments).CloseObject().CloseObject();
  }
  json.CloseArray();
}

}  // namespace

ReplyWriter::ReplyWriter(const CompletionRequest& request,
                         std::vector<dialect::FieldAlias> aliases,
                         const RequestPath& path)
    : format_(request.format),
      aliases_(std::move(aliases)),
      choices_per_prompt_(request.settings.sampling.n.value_or(1)),
      logprobs_(path, format_.tokens_as_ids),
      id_((format_.chat ? "chatcmpl-" : "cmpl-") + request.settings.public_id),
      prompts_(request.prompts.size()) {}

void ReplyWriter::Accept(size_t prompt, Acceptance acceptance) {
  const int32_t echoed_characters = CountCharacters(acceptance.prompt_text);
  // Only now is the number of choices known to be within its limit.
  prompts_[prompt] = {.acceptance = std::move(acceptance),
                      .echoed_characters = echoed_characters,
                      .choices = std::vector<ChoiceState>(choices_per_prompt_)};
}

std::string ReplyWriter::WriteWhole(std::vector<Reply> replies) {
  std::string body;
  JsonWriter json(body);
  WriteOpening(json, /*with_prompt_ids=*/true);
  for (size_t prompt = 0; prompt < replies.size(); ++prompt) {
    RecordPromptAndUsage(prompt, replies[prompt]);
    for (const ReplyChoice& choice : replies[prompt].choices) {
      WriteChoice(prompt, choice, json);
    }
  }
  WriteUsage(usage_, /*with_details=*/true, json.CloseArray());
  json.CloseObject();
  prompts_.clear();
  return body;
}

void ReplyWriter::WritePiece(size_t prompt, Reply piece, std::string& events) {
  RecordPromptAndUsage(prompt, piece);
  const PromptState& state = prompts_[prompt];
  std::string chunk;
  // Many clients read only a chunk's first choice.
  for (const ReplyChoice& choice : piece.choices) {
    const ChoiceState& progress = state.choices[choice.index];
    chunk.clear();
    JsonWriter json(chunk);
    WriteOpening(json, /*with_prompt_ids=*/!progress.started);
    WriteChoice(prompt, choice, json);
    json.CloseArray();
    if (format_.continuous_usage) {
      WriteUsage({.prompt_tokens =
                      static_cast<int32_t>(state.acceptance.prompt_ids.size()),
                  .completion_tokens = progress.tokens},
                 /*with_details=*/false, json);
    } else if (format_.final_usage) {
      json.Key("usage").Null();
    }
    json.CloseObject();
    WriteEvent(chunk, events);
  }
}

void ReplyWriter::WriteEnd(std::string& events) {
  if (format_.final_usage) {
    std::string chunk;
    JsonWriter json(chunk);
    WriteOpening(json, /*with_prompt_ids=*/false);
    WriteUsage(usage_, /*with_details=*/true, json.CloseArray());
    json.CloseObject();
    WriteEvent(chunk, events);
  }
  WriteEvent(kLastEvent, events);
}

Response ReplyWriter::WriteError(const absl::Status& error) {
  return ErrorResponse(dialect::RenameField(error, aliases_));
}

void ReplyWriter::WriteStreamError(const absl::Status& error,
                                   std::string& events) {
  WriteEvent(WriteError(error).body, events);
  WriteEvent(kLastEvent, events);
}

void ReplyWriter::RecordPromptAndUsage(size_t prompt, Reply& reply) {
  if (!reply.prompt.ids.empty()) {
    prompts_[prompt].scores = std::move(reply.prompt);
  }
  if (!reply.usage) return;
  usage_.prompt_tokens += reply.usage->prompt_tokens;
  usage_.completion_tokens += reply.usage->completion_tokens;
  usage_.cached_tokens += reply.usage->cached_tokens;
  usage_.reasoning_tokens += reply.usage->reasoning_tokens;
}

void ReplyWriter::WriteOpening(JsonWriter& json, bool with_prompt_ids) const {
  const std::string_view chat_object =
      format_.stream ? "chat.completion.chunk" : "chat.completion";
  json.OpenObject().Key("id").String(id_);
  json.Key("object").String(format_.chat ? chat_object : "text_completion");
  json.Key("created").Integer(created_).Key("model").String(format_.model);
  if (format_.chat && format_.token_ids && with_prompt_ids) {
    json.Key("prompt_token_ids").Integers(prompts_[0].acceptance.prompt_ids);
  }
  json.Key("choices").OpenArray();
}

void ReplyWriter::WriteChoice(size_t prompt, const ReplyChoice& choice,
                              JsonWriter& json) {
  PromptState& state = prompts_[prompt];
  ChoiceState& progress = state.choices[choice.index];
  const bool is_first = !std::exchange(progress.started, true);
  progress.tokens += static_cast<int32_t>(choice.tokens.ids.size());

  json.OpenObject().Key("index").Integer(
      static_cast<int64_t>(prompt) * choices_per_prompt_ + choice.index);
  if (format_.chat) {
    WriteMessage(choice, is_first, json);
  } else if (format_.echo && is_first) {
    json.Key("text").String(state.acceptance.prompt_text + choice.text);
  } else {
    json.Key("text").String(choice.text);
  }
  json.Key("logprobs");
  if (!format_.logprobs) {
    json.Null();
  } else if (format_.chat || format_.chat_logprobs) {
    logprobs_.WriteForChat(choice.tokens, json);
  } else {
    WriteTextLogprobs(state, choice, is_first, json);
  }
  json.Key("finish_reason").StringOrNull(NameOf(choice.finish_reason));
  if (choice.finish_reason != FinishReason::kNone) {
    WriteStopReason(choice.stop_reason, json);
  }
  if (format_.token_ids) {
    if (!format_.chat && is_first) {
      json.Key("prompt_token_ids").Integers(state.acceptance.prompt_ids);
    }
    json.Key("token_ids").Integers(choice.tokens.ids);
  }
  json.CloseObject();
}

void ReplyWriter::WriteMessage(const ReplyChoice& choice, bool is_first,
                               JsonWriter& json) const {
  const std::vector<ReplyToolCall>& calls = choice.tool_calls;
  json.Key(format_.stream ? "delta" : "message").OpenObject();
  // The role comes with the first token, because clients measure the time to
  // the first chunk.
  if (is_first) json.Key("role").String("assistant");
  if (format_.reasoning && !choice.reasoning.empty()) {
    // Servers differ in the name, and most clients know only one.
    json.Key("reasoning").String(choice.reasoning);
    json.Key("reasoning_content").String(choice.reasoning);
  }
  if (!choice.text.empty() || (is_first && calls.empty())) {
    json.Key("content").String(choice.text);
  } else if (is_first) {
    json.Key("content").Null();
  }
  if (!calls.empty()) WriteToolCalls(calls, format_.stream, json);
  if (!format_.stream) json.Key("refusal").Null();
  json.CloseObject();
}

void ReplyWriter::WriteTextLogprobs(PromptState& prompt,
                                    const ReplyChoice& choice, bool is_first,
                                    JsonWriter& json) const {
  std::vector<ScoredToken> tokens;
  std::vector<int32_t> offsets;
  if (format_.echo && is_first) {
    tokens.push_back({.id = prompt.acceptance.prompt_ids.front()});
    ListScoredTokens(prompt.scores, tokens);
    offsets = prompt.acceptance.prompt_offsets;
  }
  ScoredTokens& awaiting_offsets =
      prompt.choices[choice.index].awaiting_offsets;
  ListScoredTokens(awaiting_offsets, tokens);
  ListScoredTokens(choice.tokens, tokens);
  for (const int32_t offset : choice.text_offsets) {
    offsets.push_back(prompt.echoed_characters + offset);
  }
  logprobs_.WriteForText(std::span(tokens).first(offsets.size()), offsets,
                         json);

  ScoredTokens rest;
  for (const ScoredToken& token : std::span(tokens).subspan(offsets.size())) {
    rest.ids.push_back(token.id);
    rest.logprobs.push_back(*token.scores);
  }
  awaiting_offsets = std::move(rest);
}

}  // namespace quire::scheduler::openai
