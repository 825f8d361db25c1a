#ifndef QUIRE_WORKER_RUNTIME_MASKS_GRAMMAR_HOST_H_
#define QUIRE_WORKER_RUNTIME_MASKS_GRAMMAR_HOST_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/grammar/matcher_cache.h"
#include "common/step/constraint.h"
#include "common/task_queue.h"
#include "kernels/cpu/thread_pool.h"

namespace quire::worker {

// One model's tokens, and the grammars that were compiled for them.
// Thread-safe.
class Grammars {
 public:
  // Cheap. The lengths of `tokens` must add up to their bytes.
  Grammars(GrammarVocabulary tokens, int32_t vocab_size);

  // Indexes the tokens for llguidance, the first time. That is slow.
  const absl::Status& Index();

  // Returns a matcher if that takes no more than a copy.
  std::optional<grammar::Matcher> Find(const Constraint& constraint);
  absl::StatusOr<grammar::Matcher> Compile(const Constraint& constraint);

  std::string_view TextOf(TokenId token) const;
  const GrammarVocabulary& tokens() const { return tokens_; }
  int32_t vocab_size() const { return vocab_size_; }

 private:
  const GrammarVocabulary tokens_;
  const int32_t vocab_size_;
  std::vector<size_t> offsets_;

  std::once_flag indexing_;
  absl::Status index_status_;
  std::optional<grammar::MatcherCache> cache_;
  std::atomic<bool> has_cache_ = false;
};

// What rank 0 keeps for masks from one epoch to the next, so that a recovery
// neither repeats their work nor waits for it. Only the step thread uses it.
class GrammarHost {
 public:
  // `threads` is how many the host can spare, if the back end has none to lend.
  explicit GrammarHost(int threads) : threads_(threads) {}

  // Begins to index the tokens, unless they are the same as before.
  void SetVocabulary(GrammarVocabulary tokens, int32_t vocab_size);
  // Null until then.
  const std::shared_ptr<Grammars>& grammars() const { return grammars_; }

  // For work that no step should wait for. They are apart, so that a new
  // grammar does not queue behind costly masks.
  TaskQueue& compiler() { return compiler_; }
  TaskQueue& slow_lane() { return slow_lane_; }
  // For a step's ordinary masks.
  kernels::ThreadPool& pool();

 private:
  const int threads_;
  std::shared_ptr<Grammars> grammars_;
  TaskQueue compiler_;
  TaskQueue slow_lane_;
  std::optional<kernels::ThreadPool> pool_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_MASKS_GRAMMAR_HOST_H_
