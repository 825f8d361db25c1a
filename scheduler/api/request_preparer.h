#ifndef QUIRE_SCHEDULER_API_REQUEST_PREPARER_H_
#define QUIRE_SCHEDULER_API_REQUEST_PREPARER_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "scheduler/api/caller.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/output_constrainer.h"
#include "scheduler/api/prompt_encoder.h"
#include "scheduler/api/reply_builder.h"
#include "scheduler/api/reply_memory.h"
#include "scheduler/api/request_record.h"
#include "scheduler/api/sampling_options.h"
#include "scheduler/core/request.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {

class Metrics;

struct RequestPathOptions {
  GenerationDefaults defaults;
  // Each may be null, and otherwise must outlive the RequestPath.
  const ChatTemplate* chat_template = nullptr;
  Metrics* metrics = nullptr;
  bool trust_chat_text = false;  // See PromptEncoder.
  // Whether the engine acts on `session_id` and on `priority`. A request that
  // sets one that the engine would ignore is refused.
  bool has_sessions = true;
  bool has_priorities = true;
};

// What the engine is to get, and what will make a reply of its output.
struct PreparedRequest {
  TokenRequest tokens;
  ReplyBuilder builder;
  ReplyMemory memory;
  Acceptance acceptance;
  std::optional<ConstraintDraft> constraint;  // Not yet in `tokens`.
};

// INVALID_ARGUMENT for an id that is too long.
absl::Status CheckSessionId(const std::string& session_id);

// Validates, renders and tokenizes requests. Immutable, and so thread-safe.
class RequestPreparer {
 public:
  // `tokenizer` must outlive this object.
  RequestPreparer(const Tokenizer& tokenizer, RequestPathOptions options);

  // Makes the checks that are cheap enough for any thread.
  absl::Status CheckExtensions(const GenerationRequest& request) const;

  // Its time grows with the input. `record` learns the request's size, even if
  // the request is then refused for it.
  absl::StatusOr<PreparedRequest> Prepare(RequestId id,
                                          GenerationRequest request,
                                          const std::shared_ptr<Caller>& caller,
                                          const StepLimits& limits,
                                          RequestRecord& record) const;

  const PromptEncoder& encoder() const { return encoder_; }
  const OutputConstrainer& constrainer() const { return constrainer_; }

 private:
  ReplyRules RulesOf(const OutputFormat& format, bool has_grammar) const;
  // `text` is what `ids` were encoded from, if `has_text`.
  absl::StatusOr<Acceptance> AcceptanceOf(
      const GenerationRequest& request, const std::vector<TokenId>& ids,
      bool has_text, std::string text,
      const std::shared_ptr<Caller>& caller) const;

  const Tokenizer& tokenizer_;
  const RequestPathOptions options_;
  const PromptEncoder encoder_;
  const OutputConstrainer constrainer_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_REQUEST_PREPARER_H_
