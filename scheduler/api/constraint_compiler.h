#ifndef QUIRE_SCHEDULER_API_CONSTRAINT_COMPILER_H_
#define QUIRE_SCHEDULER_API_CONSTRAINT_COMPILER_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "common/grammar/checker/checker.h"
#include "common/grammar/lru_map.h"
#include "common/task_queue.h"
#include "scheduler/api/caller.h"
#include "scheduler/text/grammar/grammar_builder.h"

namespace quire::scheduler {

// The two parts of a Constraint.
struct CheckedGrammar {
  std::string grammar;
  std::string key;
};

struct ConstraintCompilerOptions {
  size_t cache_bytes = size_t{32} << 20;
  // A grammar that takes longer is slow. A hundred tools take a third of this.
  std::chrono::milliseconds quick_time{100};
};

// Finishes and checks requests' grammars, and remembers each tenant's. It has
// two threads. A grammar that proves slow on the first starts again on the
// second, so it delays only other slow ones. Grammars are pure text, so the
// check needs no model's vocabulary. Thread-safe.
class ConstraintCompiler {
 public:
  using Result = absl::StatusOr<std::shared_ptr<const CheckedGrammar>>;
  using Callback = absl::AnyInvocable<void(Result)>;

  explicit ConstraintCompiler(ConstraintCompilerOptions options = {});
  ~ConstraintCompiler();

  // Hashes the builder on this thread. Calls `done` exactly once, with no lock
  // held: within the call if the grammar is known or has no room to wait, and
  // otherwise on a thread of the compiler's. Its errors are INVALID_ARGUMENT,
  // MemoryLease's, CANCELLED if the client has left, and ShuttingDown.
  void Compile(const std::shared_ptr<Caller>& caller, GrammarBuilder builder,
               Callback done);

  // Fails waiting and later work, and waits for the threads. Idempotent, but
  // only one thread may call it.
  void Close();

 private:
  struct Job;
  struct Lane {
    grammar::Checker checker;  // Only the queue's thread uses it.
    TaskQueue queue;
  };

  void Post(Lane& lane, std::unique_ptr<Job> job);
  Result Run(Lane& lane, const Job& job);

  const std::chrono::milliseconds quick_time_;
  grammar::LruMap<std::shared_ptr<const CheckedGrammar>> cache_;
  std::atomic<bool> closed_ = false;
  Lane slow_;
  Lane quick_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_CONSTRAINT_COMPILER_H_
