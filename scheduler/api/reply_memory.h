#ifndef QUIRE_SCHEDULER_API_REPLY_MEMORY_H_
#define QUIRE_SCHEDULER_API_REPLY_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "scheduler/api/caller.h"
#include "scheduler/api/generation.h"
#include "scheduler/core/request.h"
#include "scheduler/text/output/tool_set.h"
#include "scheduler/text/tokenizer/token_texts.h"

namespace quire::scheduler {

// Counts the memory of one request from its admission until its reply has been
// encoded: its state in the engine, its output, and the room to write that in
// the costliest of the protocols. Not thread-safe.
class ReplyMemory {
 public:
  // INVALID_ARGUMENT if the replies to `num_prompts` prompts with these
  // settings could not be reserved even on an idle server.
  static absl::Status CheckList(const std::shared_ptr<Caller>& caller,
                                const GenerationRequest& settings,
                                size_t num_prompts, int32_t max_length);

  // `texts` must outlive this object.
  ReplyMemory(std::shared_ptr<Caller> caller, const TokenTexts& texts);

  // Reserves what `request` is likely to need, so that it is refused now and
  // not after its work. `resolved` is what the engine will get.
  absl::Status Reserve(const GenerationRequest& request,
                       const TokenRequest& resolved, size_t prompt_text_bytes,
                       int32_t max_length);

  // These count what the request will keep beside what Reserve knew of.
  absl::Status KeepTools(const ToolSet& tools, int32_t choices);
  absl::Status KeepConstraint(size_t bytes);

  // Counts `output`. After an error, the request must end.
  absl::Status Add(const ChoiceOutput& output);

  // Tells `piece`, which holds what was added since the last call, its size.
  // The last piece takes the lease along.
  void Attach(Reply& piece);

 private:
  absl::Status Keep(size_t bytes, std::string_view what);
  size_t SpelledBytes(TokenId token) const;
  size_t SpelledBytes(std::span<const TokenId> tokens) const;
  size_t AlternativesBytes(std::span<const PositionLogprobs> positions) const;

  const TokenTexts& texts_;
  const std::shared_ptr<MemoryLease> lease_;
  size_t prompt_copies_ = 1;  // How often the reply gives the prompt's scores.
  size_t kept_ = 0;           // Until the request ends.
  size_t pending_ = 0;        // Until the next piece.
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_REPLY_MEMORY_H_
