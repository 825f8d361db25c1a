#ifndef QUIRE_COMMON_GRAMMAR_CHECKER_H_
#define QUIRE_COMMON_GRAMMAR_CHECKER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/grammar/lru_map.h"
#include "common/grammar/vocabulary.h"
#include "common/step/constraint.h"

namespace quire::grammar {

// Decides whether rank 0 may be given a client's grammar, and remembers the
// latest verdicts. Thread-safe.
class Checker {
 public:
  // Cheap: the tokens are indexed when the first grammar comes.
  Checker(GrammarVocabulary tokens, int32_t vocab_size);

  // The verdict on `key`, if it is remembered. Never waits for a compilation.
  std::optional<absl::Status> Find(std::string_view key);

  // Compiles `grammar`, unless `key` is remembered. InvalidArgument says what
  // is wrong with the grammar. Any other error is the server's own.
  absl::Status Check(std::string_view key, const std::string& grammar);

 private:
  const absl::StatusOr<Vocabulary> vocabulary_;
  LruMap<absl::Status> verdicts_;
};

}  // namespace quire::grammar

#endif  // QUIRE_COMMON_GRAMMAR_CHECKER_H_
