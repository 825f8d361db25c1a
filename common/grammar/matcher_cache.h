#ifndef QUIRE_COMMON_GRAMMAR_MATCHER_CACHE_H_
#define QUIRE_COMMON_GRAMMAR_MATCHER_CACHE_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/grammar/lru_map.h"
#include "common/grammar/matcher.h"
#include "common/grammar/vocabulary.h"

namespace quire::grammar {

// Keeps the latest compiled grammars, within a bound on their memory. Each
// caller gets a matcher of its own, at the start of the grammar, and the same
// whether or not that was cached. Thread-safe.
class MatcherCache {
 public:
  explicit MatcherCache(Vocabulary vocabulary);

  // Never compiles, and never waits for a thread that does.
  std::optional<Matcher> Find(std::string_view key);

  // Compiles it, and waits for that, if `key` is not cached.
  absl::StatusOr<Matcher> Get(std::string_view key, const std::string& grammar);

  const Vocabulary& vocabulary() const { return vocabulary_; }

 private:
  const Vocabulary vocabulary_;
  LruMap<std::shared_ptr<const Matcher>> compiled_;
};

}  // namespace quire::grammar

#endif  // QUIRE_COMMON_GRAMMAR_MATCHER_CACHE_H_
