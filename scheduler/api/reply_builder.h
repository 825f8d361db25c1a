#ifndef QUIRE_SCHEDULER_API_REPLY_BUILDER_H_
#define QUIRE_SCHEDULER_API_REPLY_BUILDER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/api/generation.h"
#include "scheduler/api/text_offsets.h"
#include "scheduler/core/request.h"
#include "scheduler/text/output/detokenizer.h"
#include "scheduler/text/output/output_parser.h"
#include "scheduler/text/output/stop_strings.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {

// What a ReplyBuilder needs to know, beside the request.
struct ReplyRules {
  OutputFormat format;
  // Special tokens that give their text, even if special tokens are skipped.
  std::vector<TokenId> shown_tokens;
  std::span<const std::string> model_stops;  // The model's own stop strings.
  // Whether the text must be exactly the bytes that a grammar has matched.
  bool has_grammar = false;
};

// Turns the engine's output for one request into its reply: tokens become text,
// which is cut at a stop string and then parsed. A choice ends with the token
// that completes a stop string, however many more the engine makes. The
// tokenizer must outlive the builder. Not thread-safe.
class ReplyBuilder {
 public:
  // `request` was resolved from `options`.
  ReplyBuilder(const Tokenizer& tokenizer, const SamplingOptions& options,
               const TokenRequest& request, ReplyRules rules);

  bool HasFinished(int32_t choice) const { return choices_[choice].finished; }
  bool done() const { return unfinished_ == 0; }
  // Whether any choice has ended with kLength.
  bool reached_length_limit() const { return reached_length_limit_; }
  const Usage& usage() const { return usage_; }

  // Adds `output` to the reply, moving its logprobs out. Its choice must be
  // unfinished, and it must not be a failure or a cancellation.
  void Add(ChoiceOutput& output);

  // Returns what has been added since the last call.
  Reply Take();

 private:
  struct Choice {
    Detokenizer detokenizer;
    StopStringFilter stops;
    // Matches the model's stop strings against the raw bytes of every token. As
    // in transformers, a match may include special tokens and start in the
    // prompt.
    StopStringFilter token_stops;
    std::optional<OutputOffsets> offsets;  // If asked for.
    std::optional<OutputParser> parser;    // If there is markup to look for.
    int32_t num_tokens = 0;
    std::optional<TokenId> stop_token;  // The one that ended it, if any.
    bool finished = false;
  };

  // These return whether a stop string ended the choice. The last two append to
  // `text`.
  bool AddTokens(ChoiceOutput& output, ReplyChoice& piece);
  bool AddToken(TokenId token, Choice& choice, ReplyChoice& piece) const;
  bool FlushText(Choice& choice, std::string& text) const;
  bool FilterStops(std::string_view characters, Choice& choice,
                   std::string& text) const;

  // Whether `token` completes one of the model's stop strings.
  bool CompletesModelStop(TokenId token, bool may_stop,
                          StopStringFilter& token_stops) const;
  std::string DecodeToken(TokenId token, Choice& choice) const;
  bool MayStop(const Choice& choice) const;
  // Whether the choice stops at `token`, which the engine has let pass.
  bool IsOwnStopToken(TokenId token, const Choice& choice) const;
  // Adds to `piece` the text that has passed the stop strings.
  void Release(const std::string& text, Choice& choice,
               ReplyChoice& piece) const;
  StopReason StopReasonOf(const Choice& choice) const;

  const TokenTexts& texts_;
  // The request's own minimum. The model's default minimum delays stop tokens
  // but not stop strings, so it is not used here.
  int32_t min_tokens_;
  // With `max_tokens` 0 the engine still generates one token, which is dropped.
  bool score_only_;
  bool keep_stop_string_;
  bool has_calls_and_stops_;
  const ToolFormat* syntax_;  // Null for plain text.
  std::vector<TokenId> shown_tokens_;
  // Only the request's own stops are reported as the reason.
  std::vector<std::string> own_stops_;
  std::vector<TokenId> own_stop_tokens_;
  std::vector<Choice> choices_;
  int32_t unfinished_;
  bool reached_length_limit_ = false;
  std::vector<TokenId> scored_prompt_;  // Held until its logprobs arrive.
  Usage usage_;
  Reply pending_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_REPLY_BUILDER_H_
