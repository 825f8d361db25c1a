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

void AppendRuns(ReplyChoice& from, ReplyChoice& to) {
  std::string_view text = from.text;
  std::string_view reasoning = from.reasoning;
  auto call = from.tool_calls.begin();
  for (const auto [kind, size] : from.order) {
    if (kind == Kind::kText) {
      to.AddText(text.substr(0, size));
      text.remove_prefix(size);
    } else if (kind == Kind::kReasoning) {
      to.AddReasoning(reasoning.substr(0, size));
      reasoning.remove_prefix(size);
    } else {
      for (size_t i = 0; i < size; ++i) to.AddToolCall(std::move(*call++));
    }
  }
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
           chat->kwargs.MemoryBytes() + TextBytes(chat->tool_choice.names);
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
    AppendRuns(piece, choice);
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
