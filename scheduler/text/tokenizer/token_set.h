#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKEN_SET_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKEN_SET_H_

#include <cstddef>
#include <vector>

#include "common/step/ids.h"

namespace quire::scheduler {

// A set of token ids. It is a bitmap because every merge looks a token up.
class TokenSet {
 public:
  void insert(TokenId token) {
    if (static_cast<size_t>(token) >= bits_.size()) bits_.resize(token + 1);
    bits_[token] = true;
  }

  bool contains(TokenId token) const {
    return static_cast<size_t>(token) < bits_.size() && bits_[token];
  }

 private:
  std::vector<bool> bits_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKEN_SET_H_
