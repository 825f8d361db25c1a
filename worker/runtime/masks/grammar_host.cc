#include "worker/runtime/masks/grammar_host.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/status.h"

namespace quire::worker {
namespace {

// A step's masks take these threads less time than a GPU's forward pass.
constexpr int kMaxMaskThreads = 8;

}  // namespace

Grammars::Grammars(GrammarVocabulary tokens, int32_t vocab_size)
    : tokens_(std::move(tokens)),
      vocab_size_(vocab_size),
      offsets_(tokens_.lengths.size()) {
  std::exclusive_scan(tokens_.lengths.begin(), tokens_.lengths.end(),
                      offsets_.begin(), size_t{0});
}

const absl::Status& Grammars::Index() {
  std::call_once(indexing_, [this] {
    auto vocabulary = grammar::Vocabulary::Create(tokens_, vocab_size_);
    if (!vocabulary.ok()) {
      index_status_ = Internal("{}", MessageOf(vocabulary.status()));
      return;
    }
    cache_.emplace(*std::move(vocabulary));
    has_cache_ = true;
  });
  return index_status_;
}

std::optional<grammar::Matcher> Grammars::Find(const Constraint& constraint) {
  if (!has_cache_) return std::nullopt;
  return cache_->Find(constraint.grammar_key);
}

absl::StatusOr<grammar::Matcher> Grammars::Compile(
    const Constraint& constraint) {
  QUIRE_RETURN_IF_ERROR(Index());
  return cache_->Get(constraint.grammar_key, constraint.grammar);
}

std::string_view Grammars::TextOf(TokenId token) const {
  if (token >= std::ssize(offsets_)) return {};
  return std::string_view(tokens_.bytes)
      .substr(offsets_[token], tokens_.lengths[token]);
}

void GrammarHost::SetVocabulary(GrammarVocabulary tokens, int32_t vocab_size) {
  if (grammars_ != nullptr && grammars_->vocab_size() == vocab_size &&
      grammars_->tokens() == tokens) {
    return;
  }
  grammars_ = std::make_shared<Grammars>(std::move(tokens), vocab_size);
  compiler_.Post([grammars = grammars_](const absl::Status& open) {
    // Each request that has a grammar will report an error.
    if (open.ok()) grammars->Index().IgnoreError();
  });
}

kernels::ThreadPool& GrammarHost::pool() {
  if (!pool_) pool_.emplace(std::min(threads_, kMaxMaskThreads));
  return *pool_;
}

}  // namespace quire::worker
