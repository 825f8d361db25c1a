#include "scheduler/api/reply_builder.h"

#include <algorithm>
#include <utility>

#include "scheduler/api/public_ids.h"

namespace quire::scheduler {
namespace {

// The special tokens whose text is one of `format`'s markers, such as <think>.
std::vector<TokenId> SpecialMarkers(const Tokenizer& tokenizer,
                                    const OutputFormat& format) {
  std::vector<TokenId> markers;
  for (const std::string_view marker : MarkersOf(format)) {
    const auto ids = tokenizer.Encode(marker, /*add_special_tokens=*/false);
    if (!ids.ok() || ids->size() != 1) continue;
    const TokenTexts& texts = tokenizer.texts();
    const TokenId id = ids->front();
    if (texts.IsSkipped(id, /*skip_special=*/true) &&
        !texts.IsSkipped(id, /*skip_special=*/false) &&
        texts.Bytes(id, /*is_first=*/false) == marker) {
      markers.push_back(id);
    }
  }
  return markers;
}

}  // namespace

ReplyBuilder::ReplyBuilder(const Tokenizer& tokenizer,
                           const SamplingOptions& options,
                           const TokenRequest& request,
                           const OutputFormat& format,
                           std::span<const std::string> model_stops)
    : texts_(tokenizer.texts()),
      min_tokens_(options.min_tokens.value_or(0)),
      score_only_(options.max_tokens == 0),
      keep_stop_string_(options.include_stop_str_in_output),
      unfinished_(request.num_choices),
      usage_{.prompt_tokens = static_cast<int32_t>(request.prompt.size())} {
  const Detokenizer detokenizer(tokenizer, options.skip_special_tokens,
                                request.prompt);
  std::vector<std::string> all_stops = options.stop;
  all_stops.insert(all_stops.end(), model_stops.begin(), model_stops.end());
  const StopStringFilter stops(all_stops);
  StopStringFilter token_stops(model_stops);
  size_t longest = 0;
  for (const std::string& stop : model_stops)
    longest = std::max(longest, stop.size());
  for (const TokenId token :
       std::span(request.prompt)
           .last(std::min(longest, request.prompt.size()))) {
    CompletesModelStop(token, /*may_stop=*/false, token_stops);
  }
  const bool has_markup = format.syntax != nullptr;
  if (has_markup) markers_ = SpecialMarkers(tokenizer, format);
  choices_.reserve(request.num_choices);
  for (int32_t i = 0; i < request.num_choices; ++i) {
    choices_.push_back({detokenizer, stops, token_stops});
    if (options.text_offsets) choices_.back().offsets.emplace();
    if (has_markup) choices_.back().parser.emplace(format);
  }
  if (options.prompt_logprobs && !request.prompt.empty()) {
    scored_prompt_.assign(request.prompt.begin() + 1, request.prompt.end());
  }
}

void ReplyBuilder::Add(ChoiceOutput& output) {
  if (!output.prompt_logprobs.empty()) {
    pending_.prompt = {std::exchange(scored_prompt_, {}),
                       std::move(output.prompt_logprobs)};
  }
  usage_.cached_tokens = std::max(usage_.cached_tokens, output.cached_tokens);
  Choice& choice = choices_[output.choice];
  ReplyChoice& piece = pending_.Choice(output.choice);
  std::string text;
  bool stopped = !score_only_ && AddTokens(output, piece.tokens, text);
  choice.finished = stopped || output.ending != Ending::kNone;
  if (choice.finished && !stopped) stopped = FlushText(choice, text);
  if (choice.offsets)
    choice.offsets->Release(text, choice.finished, piece.text_offsets);
  Parse(text, choice, piece);
  if (!choice.finished) return;

  if (score_only_ || (!stopped && output.ending == Ending::kLength)) {
    piece.finish_reason = FinishReason::kLength;
    reached_length_limit_ = true;
  } else if (choice.parser && choice.parser->num_tool_calls() > 0) {
    piece.finish_reason = FinishReason::kToolCalls;
  } else {
    piece.finish_reason = FinishReason::kStop;
  }
  if (--unfinished_ == 0) pending_.usage = usage_;
}

Reply ReplyBuilder::Take() { return std::exchange(pending_, {}); }

bool ReplyBuilder::AddTokens(ChoiceOutput& output, ScoredTokens& taken,
                             std::string& text) {
  Choice& choice = choices_[output.choice];
  for (size_t i = 0; i < output.tokens.size(); ++i) {
    ++choice.num_tokens;
    ++usage_.completion_tokens;
    taken.ids.push_back(output.tokens[i]);
    if (!output.logprobs.empty()) {
      taken.logprobs.push_back(std::move(output.logprobs[i]));
    }
    const bool is_stop_token =
        output.ending == Ending::kStopToken && i + 1 == output.tokens.size();
    if (choice.offsets) choice.offsets->StartToken(choice.detokenizer);
    if (is_stop_token) break;
    const std::string characters = DecodeToken(output.tokens[i], choice);
    if (choice.offsets) choice.offsets->AddDecoded(characters);
    if (FilterStops(characters, choice, text)) return true;
    if (CompletesModelStop(output.tokens[i], choice.num_tokens >= min_tokens_,
                           choice.token_stops)) {
      FlushText(choice, text);
      return true;
    }
  }
  return false;
}

bool ReplyBuilder::FlushText(Choice& choice, std::string& text) const {
  std::string characters;
  choice.detokenizer.Flush(characters);
  if (FilterStops(characters, choice, text)) return true;
  if (!keep_stop_string_) choice.stops.Flush(text);
  return false;
}

bool ReplyBuilder::FilterStops(std::string_view characters, Choice& choice,
                               std::string& text) const {
  const bool may_stop = choice.num_tokens >= min_tokens_;
  if (!keep_stop_string_) return choice.stops.Add(characters, may_stop, text);
  // The stop string is kept, so no text is held back. Feeding the filter one
  // byte at a time finds exactly where the text ends.
  std::string ignored;
  for (const char byte : characters) {
    text += byte;
    if (choice.stops.Add({&byte, 1}, may_stop, ignored)) return true;
  }
  return false;
}

bool ReplyBuilder::CompletesModelStop(TokenId token, bool may_stop,
                                      StopStringFilter& token_stops) const {
  std::string ignored;
  return !texts_.IsSkipped(token, /*skip_special=*/false) &&
         token_stops.Add(texts_.Bytes(token, /*is_first=*/false), may_stop,
                         ignored);
}

std::string ReplyBuilder::DecodeToken(TokenId token, Choice& choice) const {
  std::string characters;
  if (std::find(markers_.begin(), markers_.end(), token) == markers_.end()) {
    choice.detokenizer.Add(token, characters);
  } else {
    choice.detokenizer.Flush(characters);
    characters += texts_.Bytes(token, /*is_first=*/false);
  }
  return characters;
}

void ReplyBuilder::Parse(const std::string& text, Choice& choice,
                         ReplyChoice& piece) const {
  if (!choice.parser) {
    piece.text += text;
    return;
  }
  ParsedOutput parsed;
  choice.parser->Add(text, parsed);
  if (choice.finished) choice.parser->Finish(parsed);
  piece.text += parsed.content;
  piece.reasoning += parsed.reasoning;
  for (ToolCallPiece& call : parsed.tool_calls) {
    piece.AddToolCall({.index = call.index,
                       .id = call.name.empty() ? "" : "call_" + RandomId(),
                       .name = std::move(call.name),
                       .arguments = std::move(call.arguments)});
  }
}

}  // namespace quire::scheduler
