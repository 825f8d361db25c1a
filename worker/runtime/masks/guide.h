#ifndef QUIRE_WORKER_RUNTIME_MASKS_GUIDE_H_
#define QUIRE_WORKER_RUNTIME_MASKS_GUIDE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "common/grammar/matcher.h"
#include "common/step/constraint.h"
#include "worker/runtime/masks/grammar_host.h"
#include "worker/runtime/masks/thinking_watch.h"

namespace quire::worker {

// A request's constraint, checked and ready for its choices to share.
struct Rules {
  // `grammars` may be null.
  static absl::StatusOr<std::shared_ptr<const Rules>> Create(
      std::shared_ptr<const Constraint> constraint,
      std::shared_ptr<Grammars> grammars, int32_t vocab_size);

  bool has_grammar() const { return !constraint->grammar.empty(); }

  std::shared_ptr<const Constraint> constraint;
  std::shared_ptr<Grammars> grammars;
  std::vector<uint32_t> allowed;  // `allowed_tokens`, as a mask.
};

// Follows one sequence's output, and works out the mask of its next token. That
// depends on the rules and the output alone. Not thread-safe.
class Guide {
 public:
  Guide(std::shared_ptr<const Rules> rules,
        std::span<const TokenId> stop_tokens, std::span<const TokenId> output);

  // Takes its matcher from the cache, if that has one.
  void FindMatcher();
  bool lacks_matcher() const {
    return status_.ok() && rules_->has_grammar() && !matcher_;
  }
  // Compiles the grammar, if it still lacks its matcher.
  void CompileMatcher();

  void Append(TokenId token);
  // Catches up with the output. It must not lack its matcher.
  void Update();
  bool up_to_date() const { return up_to_date_ || !status_.ok(); }

  // An error is final, and is InvalidArgument if the request is at fault.
  const absl::Status& status() const { return status_; }
  // Valid if it is up to date and has no error. It allows some token.
  std::span<const uint32_t> mask() const { return mask_; }
  std::span<const TokenId> output() const { return output_; }
  const Rules& rules() const { return *rules_; }

 private:
  absl::Status Consume(TokenId token);
  absl::Status FillMask();
  absl::Status FillGrammarMask();

  std::shared_ptr<const Rules> rules_;
  std::vector<TokenId> silent_stops_;  // The stop tokens that add no text.
  std::optional<grammar::Matcher> matcher_;
  std::optional<ThinkingWatch> thinking_;

  std::vector<TokenId> output_;
  size_t consumed_ = 0;
  bool up_to_date_ = false;
  std::vector<uint32_t> mask_;
  absl::Status status_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_MASKS_GUIDE_H_
