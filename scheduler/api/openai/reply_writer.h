#ifndef QUIRE_SCHEDULER_API_OPENAI_REPLY_WRITER_H_
#define QUIRE_SCHEDULER_API_OPENAI_REPLY_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/api/dialect/job.h"
#include "scheduler/api/dialect/json_writer.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/openai/logprobs.h"
#include "scheduler/api/openai/requests.h"

namespace quire::scheduler::openai {

// Writes the replies to one request's prompts as OpenAI's completion or chat
// completion. Choice `i` of prompt `p` has index `p * n + i`. Not thread-safe.
class ReplyWriter final : public dialect::Writer {
 public:
  // `path` must outlive the writer. Errors cite fields by their `aliases`.
  ReplyWriter(const CompletionRequest& request,
              std::vector<dialect::FieldAlias> aliases,
              const RequestPath& path);

  void Accept(size_t prompt, Acceptance acceptance) override;
  // Also frees the prompts.
  std::string WriteWhole(std::vector<Reply> replies) override;
  // A piece becomes one event per choice.
  void WritePiece(size_t prompt, Reply piece, std::string& events) override;
  void WriteEnd(std::string& events) override;
  Response WriteError(const absl::Status& error) override;
  void WriteStreamError(const absl::Status& error,
                        std::string& events) override;

 private:
  struct ChoiceState {
    bool started = false;
    int32_t tokens = 0;
    // In a text completion, the tokens whose text offsets have not yet come.
    ScoredTokens awaiting_offsets;
  };

  struct PromptState {
    Acceptance acceptance;
    int32_t echoed_characters = 0;
    ScoredTokens scores;  // For every prompt token but the first.
    std::vector<ChoiceState> choices;
  };

  void RecordPromptAndUsage(size_t prompt, Reply& reply);
  // Writes everything up to the opening bracket of "choices".
  void WriteOpening(JsonWriter& json, bool with_prompt_ids) const;
  void WriteChoice(size_t prompt, const ReplyChoice& choice, JsonWriter& json);
  void WriteMessage(const ReplyChoice& choice, bool is_first,
                    JsonWriter& json) const;
  void WriteTextLogprobs(PromptState& prompt, const ReplyChoice& choice,
                         bool is_first, JsonWriter& json) const;

  const ReplyFormat format_;
  const std::vector<dialect::FieldAlias> aliases_;
  const int64_t created_ = std::time(nullptr);
  const int32_t choices_per_prompt_;
  const LogprobsWriter logprobs_;
  const std::string id_;
  std::vector<PromptState> prompts_;
  Usage usage_;  // Of the prompts whose last piece has been written.
};

}  // namespace quire::scheduler::openai

#endif  // QUIRE_SCHEDULER_API_OPENAI_REPLY_WRITER_H_
