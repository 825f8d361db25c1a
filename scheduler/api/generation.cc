#include "scheduler/api/generation.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace quire::scheduler {
namespace {

void AppendTokens(ScoredTokens& from, ScoredTokens& to) {
  to.ids.insert(to.ids.end(), from.ids.begin(), from.ids.end());
  std::move(from.logprobs.begin(), from.logprobs.end(),
            std::back_inserter(to.logprobs));
}

using Kind = ReplyChoice::Run::Kind;

void AddRun(Kind kind, size_t size, std::vector<ReplyChoice::Run>& order) {
  if (size == 0) return;
  if (order.empty() || order.back().kind != kind) order.push_back({kind});
  order.back().size += size;
}

size_t TextBytes(const std::vector<std::string>& texts) {
  size_t bytes = texts.size() * sizeof(std::string);
  for (const std::string& text : texts) bytes += text.size();
  return bytes;
}

size_t ShapeBytes(const OutputShape& shape) {
  struct Measure {
    size_t operator()(const OutputShape::JsonSchema& rule) const {
      return rule.schema.MemoryBytes();
    }
    size_t operator()(const OutputShape::Regex& rule) const {
      return rule.pattern.size();
    }
    size_t operator()(const OutputShape::Choice& rule) const {
      return TextBytes(rule.texts);
    }
    size_t operator()(const OutputShape::Lark& rule) const {
      return rule.grammar.size();
    }
  };
  return std::visit(Measure(), shape.rule);
}

}  // namespace

size_t InputBytes(const Prompt& prompt) {
  if (const auto* text = std::get_if<std::string>(&prompt)) return text->size();
  if (const auto* chat = std::get_if<ChatPrompt>(&prompt)) {
    return chat->messages.MemoryBytes() + chat->tools.MemoryBytes() +
           chat->kwargs.MemoryBytes() + TextBytes(chat->tool_choice.names) +
           (chat->answer_schema ? chat->answer_schema->MemoryBytes() : 0);
  }
  return std::get<std::vector<TokenId>>(prompt).size() * sizeof(TokenId);
}

size_t InputBytes(const GenerationRequest& request) {
  const SamplingOptions& options = request.sampling;
  size_t bytes = InputBytes(request.prompt) + TextBytes(options.stop);
  if (options.allowed_token_ids) {
    bytes += options.allowed_token_ids->size() * sizeof(TokenId);
  }
  if (request.shape) bytes += ShapeBytes(*request.shape);
  return bytes + options.logit_bias.size() * sizeof(LogitBias) +
         options.stop_token_ids.size() * sizeof(TokenId);
}

std::shared_ptr<const Json> AnswerSchemaOf(
    const std::shared_ptr<const OutputShape>& shape) {
  if (!shape) return nullptr;
  const auto* json = std::get_if<OutputShape::JsonSchema>(&shape->rule);
  if (json == nullptr) return nullptr;
  return {shape, &json->schema};
}

void ReplyChoice::AddText(std::string_view more) {
  text += more;
  AddRun(Kind::kText, more.size(), order);
}

void ReplyChoice::AddReasoning(std::string_view more) {
  reasoning += more;
  AddRun(Kind::kReasoning, more.size(), order);
}

void ReplyChoice::AddToolCall(ReplyToolCall call) {
  if (!tool_calls.empty() && tool_calls.back().index == call.index) {
    tool_calls.back().arguments += call.arguments;
  } else {
    tool_calls.push_back(std::move(call));
    AddRun(Kind::kCalls, 1, order);
  }
}

void ReplyChoice::ForEachPart(
    absl::FunctionRef<void(Run::Kind, std::string_view)> on_text,
    absl::FunctionRef<void(const ReplyToolCall&)> on_call) const {
  std::string_view unread_text = text;
  std::string_view unread_reasoning = reasoning;
  auto call = tool_calls.begin();
  for (const auto [kind, size] : order) {
    if (kind == Kind::kCalls) {
      for (size_t i = 0; i < size; ++i) on_call(*call++);
      continue;
    }
    std::string_view& unread =
        kind == Kind::kText ? unread_text : unread_reasoning;
    on_text(kind, unread.substr(0, size));
    unread.remove_prefix(size);
  }
}

ReplyChoice& Reply::Choice(int32_t index) {
  const auto place = std::partition_point(
      choices.begin(), choices.end(),
      [index](const ReplyChoice& choice) { return choice.index < index; });
  if (place != choices.end() && place->index == index) return *place;
  return *choices.insert(place, {.index = index});
}

void Reply::Append(Reply next) {
  for (ReplyChoice& piece : next.choices) {
    ReplyChoice& choice = Choice(piece.index);
    piece.ForEachPart(
        [&](Kind kind, std::string_view text) {
          kind == Kind::kText ? choice.AddText(text)
                              : choice.AddReasoning(text);
        },
        [&](const ReplyToolCall& call) { choice.AddToolCall(call); });
    AppendTokens(piece.tokens, choice.tokens);
    choice.text_offsets.insert(choice.text_offsets.end(),
                               piece.text_offsets.begin(),
                               piece.text_offsets.end());
    choice.finish_reason = piece.finish_reason;
    choice.stop_reason = std::move(piece.stop_reason);
  }
  AppendTokens(next.prompt, prompt);
  usage = next.usage;
  memory_bytes += next.memory_bytes;
  memory = std::move(next.memory);
}

}  // namespace quire::scheduler
