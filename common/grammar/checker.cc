#include "common/grammar/checker.h"

#include <cstddef>

#include "common/grammar/matcher.h"
#include "common/status.h"

namespace quire::grammar {
namespace {

constexpr size_t kVerdictBytes = size_t{1} << 20;
constexpr size_t kBytesPerEntry = 200;

}  // namespace

Checker::Checker(GrammarVocabulary tokens, int32_t vocab_size)
    : vocabulary_(Vocabulary::Create(tokens, vocab_size)),
      verdicts_(kVerdictBytes) {}

std::optional<absl::Status> Checker::Find(std::string_view key) {
  return verdicts_.Find(key);
}

absl::Status Checker::Check(std::string_view key, const std::string& grammar) {
  if (std::optional<absl::Status> verdict = Find(key)) return *verdict;
  if (!vocabulary_.ok()) return Internal("{}", MessageOf(vocabulary_.status()));
  absl::Status verdict = Matcher::Compile(*vocabulary_, grammar).status();
  verdicts_.Insert(key, verdict,
                   kBytesPerEntry + key.size() + verdict.message().size());
  return verdict;
}

}  // namespace quire::grammar
