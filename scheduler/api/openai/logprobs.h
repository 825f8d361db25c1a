#ifndef QUIRE_SCHEDULER_API_OPENAI_LOGPROBS_H_
#define QUIRE_SCHEDULER_API_OPENAI_LOGPROBS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/step/ids.h"
#include "common/step/plan.h"
#include "scheduler/api/dialect/json_writer.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/request_path.h"

namespace quire::scheduler::openai {

using dialect::JsonWriter;

struct ScoredToken {
  TokenId id = 0;
  const PositionLogprobs* scores = nullptr;  // Null for a prompt's first token.
};

// Adds views of `tokens` to `list`.
void ListScoredTokens(const ScoredTokens& tokens,
                      std::vector<ScoredToken>& list);

// Writes the value of a choice's "logprobs".
class LogprobsWriter {
 public:
  // With `tokens_as_ids`, a token is named "token_id:42" and not by its text.
  LogprobsWriter(const RequestPath& path, bool tokens_as_ids)
      : path_(path), tokens_as_ids_(tokens_as_ids) {}

  // Writes parallel lists. `text_offsets` has one entry per token.
  void WriteForText(std::span<const ScoredToken> tokens,
                    std::span<const int32_t> text_offsets,
                    JsonWriter& json) const;

  void WriteForChat(const ScoredTokens& tokens, JsonWriter& json) const;
  // Writes a chat's object for each token, into a list that is open.
  void WriteEntries(const ScoredTokens& tokens, JsonWriter& json) const;

 private:
  std::string NameForText(TokenId token) const;
  void WriteTopForText(const ScoredToken& token, JsonWriter& json) const;
  void WriteFieldsForChat(TokenLogprob entry, JsonWriter& json) const;

  const RequestPath& path_;  // Spells the tokens.
  bool tokens_as_ids_;
};

}  // namespace quire::scheduler::openai

#endif  // QUIRE_SCHEDULER_API_OPENAI_LOGPROBS_H_
