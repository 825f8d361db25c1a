#include "scheduler/api/reply_builder.h"

#include <algorithm>
#include <utility>

#include "common/utf8.h"
#include "scheduler/api/public_ids.h"

namespace quire::scheduler {
namespace {

template <typename T>
bool Contains(const std::vector<T>& values, const T& value) {
  return std::ranges::find(values, value) != values.end();
}

}  // namespace

ReplyBuilder::ReplyBuilder(const Tokenizer& tokenizer,
                           const SamplingOptions& options,
                           const TokenRequest& request, ReplyRules rules)
    : texts_(tokenizer.texts()),
      min_tokens_(options.min_tokens.value_or(0)),
      score_only_(options.max_tokens == 0),
      keep_stop_string_(options.include_stop_str_in_output),
      has_calls_and_stops_(
          rules.format.tools != nullptr &&
          !(options.stop.empty() && rules.model_stops.empty())),
      syntax_(rules.format.syntax),
      shown_tokens_(std::move(rules.shown_tokens)),
      own_stops_(options.stop),
      own_stop_tokens_(options.stop_token_ids),
      unfinished_(request.num_choices),
      usage_{.prompt_tokens = static_cast<int32_t>(request.prompt.size())} {
  const std::span<const std::string> model_stops = rules.model_stops;
  Detokenizer detokenizer(tokenizer, options.skip_special_tokens,
                          request.prompt);
  if (rules.has_grammar) detokenizer.KeepLeadingSpace();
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
  choices_.reserve(request.num_choices);
  for (int32_t i = 0; i < request.num_choices; ++i) {
    choices_.push_back({detokenizer, stops, token_stops});
    if (options.text_offsets) choices_.back().offsets.emplace();
    if (syntax_ != nullptr) choices_.back().parser.emplace(rules.format);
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
  bool stopped = !score_only_ && AddTokens(output, piece);
  if (!stopped && !choice.stop_token && output.ending == Ending::kNone) return;

  choice.finished = true;
  std::string text;
  if (!stopped) stopped = FlushText(choice, text);
  Release(text, choice, piece);
  piece.stop_reason = StopReasonOf(choice);
  if (score_only_ ||
      (!stopped && !choice.stop_token && output.ending == Ending::kLength)) {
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

bool ReplyBuilder::AddTokens(ChoiceOutput& output, ReplyChoice& piece) {
  Choice& choice = choices_[output.choice];
  const auto in_reasoning = [&] {
    return choice.parser && choice.parser->in_reasoning();
  };
  for (size_t i = 0; i < output.tokens.size(); ++i) {
    ++choice.num_tokens;
    ++usage_.completion_tokens;
    piece.tokens.ids.push_back(output.tokens[i]);
    if (!output.logprobs.empty()) {
      piece.tokens.logprobs.push_back(std::move(output.logprobs[i]));
    }
    const TokenId token = output.tokens[i];
    if (choice.offsets) choice.offsets->StartToken(choice.detokenizer);
    if ((output.ending == Ending::kStopToken &&
         i + 1 == output.tokens.size()) ||
        IsOwnStopToken(token, choice)) {
      choice.stop_token = token;
      break;
    }
    const bool was_reasoning = in_reasoning();
    const bool stopped = AddToken(token, choice, piece);
    if (was_reasoning || in_reasoning()) ++usage_.reasoning_tokens;
    if (stopped) return true;
    // It may have closed the call that kept it from stopping the choice.
    if (IsOwnStopToken(token, choice)) {
      choice.stop_token = token;
      break;
    }
  }
  return false;
}

bool ReplyBuilder::AddToken(TokenId token, Choice& choice,
                            ReplyChoice& piece) const {
  const std::string characters = DecodeToken(token, choice);
  if (choice.offsets) choice.offsets->AddDecoded(characters);
  std::string_view rest = characters;
  std::string text;
  bool stopped = false;
  // One token may open or close a call, and then have a stop string.
  while (has_calls_and_stops_ && !stopped && !rest.empty()) {
    const size_t size = CharacterSize(rest.front());
    stopped = FilterStops(rest.substr(0, size), choice, text);
    Release(std::exchange(text, {}), choice, piece);
    rest.remove_prefix(size);
  }
  stopped = stopped || FilterStops(rest, choice, text);
  if (!stopped &&
      CompletesModelStop(token, MayStop(choice), choice.token_stops)) {
    FlushText(choice, text);
    stopped = true;
  }
  Release(text, choice, piece);
  return stopped;
}

// A stop never cuts a tool call, which would then not parse.
bool ReplyBuilder::MayStop(const Choice& choice) const {
  return choice.num_tokens >= min_tokens_ &&
         !(choice.parser && choice.parser->in_call());
}

bool ReplyBuilder::IsOwnStopToken(TokenId token, const Choice& choice) const {
  return Contains(own_stop_tokens_, token) && choice.num_tokens > min_tokens_ &&
         MayStop(choice);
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
  const bool may_stop = MayStop(choice);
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
  if (!Contains(shown_tokens_, token)) {
    choice.detokenizer.Add(token, characters);
  } else {
    choice.detokenizer.Flush(characters);
    characters += texts_.Bytes(token, /*is_first=*/false);
  }
  return characters;
}

void ReplyBuilder::Release(const std::string& text, Choice& choice,
                           ReplyChoice& piece) const {
  if (choice.offsets) {
    choice.offsets->Release(text, choice.finished, piece.text_offsets);
  }
  if (!choice.parser) return piece.AddText(text);
  ParsedOutput parsed;
  choice.parser->Add(text, parsed);
  if (choice.finished) choice.parser->Finish(parsed);
  // One token's text ends a call, then has other text, and then starts calls.
  auto call = parsed.tool_calls.begin();
  const auto add_call = [&] {
    piece.AddToolCall(
        {.index = call->index,
         .id = call->name.empty() ? "" : MakeCallId(*syntax_, RandomBits()),
         .name = std::move(call->name),
         .arguments = std::move(call->arguments)});
    ++call;
  };
  if (call != parsed.tool_calls.end() && call->name.empty()) add_call();
  piece.AddReasoning(parsed.reasoning);
  piece.AddText(parsed.content);
  while (call != parsed.tool_calls.end()) add_call();
}

StopReason ReplyBuilder::StopReasonOf(const Choice& choice) const {
  if (Contains(own_stops_, choice.stops.found())) return choice.stops.found();
  const std::optional<TokenId> stop_token = choice.stop_token;
  if (stop_token && Contains(own_stop_tokens_, *stop_token)) return *stop_token;
  return {};
}

}  // namespace quire::scheduler
