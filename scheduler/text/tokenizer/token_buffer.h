#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKEN_BUFFER_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKEN_BUFFER_H_

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "common/status.h"
#include "common/step/ids.h"
#include "common/work_meter.h"

namespace quire::scheduler {

// The tokens of a text, as the stages find them. An error ends the encoding.
class TokenBuffer {
 public:
  TokenBuffer(size_t max_tokens, WorkMeter& meter)
      : max_tokens_(max_tokens), charge_(meter) {}

  absl::Status Add(TokenId token) {
    QUIRE_RETURN_IF_ERROR(MakeRoom(1));
    ids_.push_back(token);
    return Expect(0);
  }

  // Must be called before `count` ids are appended directly.
  absl::Status MakeRoom(size_t count) {
    QUIRE_RETURN_IF_ERROR(charge_.meter().Spend(count));
    return charge_.MakeRoom(ids_, count);
  }
  std::vector<TokenId>& ids() { return ids_; }

  bool HasRoomFor(size_t count) const {
    return ids_.size() + count <= max_tokens_;
  }

  // Says that the ids so far are final, and that at least `count` will follow.
  // Fails if that makes too many.
  absl::Status Expect(size_t count) {
    if (HasRoomFor(count)) return absl::OkStatus();
    at_least_ = ids_.size() + count;
    return absl::OutOfRangeError("too many tokens");
  }
  // How many tokens were certain when Expect failed, or else 0.
  size_t at_least() const { return at_least_; }

 private:
  const size_t max_tokens_;
  MemoryCharge charge_;
  std::vector<TokenId> ids_;
  size_t at_least_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKEN_BUFFER_H_
