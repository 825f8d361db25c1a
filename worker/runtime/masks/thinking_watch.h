#ifndef QUIRE_WORKER_RUNTIME_MASKS_THINKING_WATCH_H_
#define QUIRE_WORKER_RUNTIME_MASKS_THINKING_WATCH_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/step/constraint.h"

namespace quire::worker {

// Follows an output against its thinking budget. Its state depends on the
// tokens alone, and not on which were forced, so that a replay restores it.
class ThinkingWatch {
 public:
  // `budget` must outlive it.
  explicit ThinkingWatch(const ThinkingBudget* budget);

  // `text` is the token's bytes.
  void Consume(TokenId token, std::string_view text);

  // Returns the token to force next, if it is time for one.
  std::optional<TokenId> Due() const;

 private:
  enum class Phase { kOpening, kThinking, kAnswering };

  // Returns the part of `text` that follows the opening.
  std::string_view Open(std::string_view text);
  void Think(std::string_view text);
  bool MayBeClosingByItself() const;

  const ThinkingBudget* budget_;
  Phase phase_;
  size_t opened_ = 0;  // Bytes of `start`.
  int64_t spent_ = 0;  // Tokens of reasoning.
  size_t closed_ = 0;  // Tokens of `closing`.
  std::string tail_;   // The last bytes, in which `end` may have begun.
  std::string unfinished_character_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_MASKS_THINKING_WATCH_H_
