#include "common/grammar/matcher_cache.h"

#include <cstddef>
#include <utility>

#include "common/status.h"

namespace quire::grammar {
namespace {

constexpr size_t kCapacityBytes = size_t{128} << 20;

// llguidance does not say how much memory a matcher holds.
size_t EstimateBytes(const std::string& grammar) {
  return (size_t{256} << 10) + 64 * grammar.size();
}

}  // namespace

MatcherCache::MatcherCache(Vocabulary vocabulary)
    : vocabulary_(std::move(vocabulary)), compiled_(kCapacityBytes) {}

std::optional<Matcher> MatcherCache::Find(std::string_view key) {
  const auto found = compiled_.Find(key);
  if (!found) return std::nullopt;
  return (*found)->Clone();
}

absl::StatusOr<Matcher> MatcherCache::Get(std::string_view key,
                                          const std::string& grammar) {
  if (std::optional<Matcher> found = Find(key)) return *std::move(found);
  QUIRE_ASSIGN_OR_RETURN(Matcher matcher,
                         Matcher::Compile(vocabulary_, grammar));
  compiled_.Insert(key, std::make_shared<const Matcher>(matcher.Clone()),
                   EstimateBytes(grammar));
  return matcher;
}

}  // namespace quire::grammar
