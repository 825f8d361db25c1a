#ifndef QUIRE_SCHEDULER_API_MEMORY_BUDGET_H_
#define QUIRE_SCHEDULER_API_MEMORY_BUDGET_H_

#include <cstdint>
#include <map>
#include <unordered_map>

#include "common/client_id.h"
#include "common/mutex.h"

namespace quire::scheduler {

// Counts all the memory that the scheduler holds for clients. Use it through
// Caller and MemoryLease. Thread-safe.
//
// Memory cannot be taken back, so shares are kept by dynamic thresholds, as in
// a switch's packet buffer: a tenant may hold seven times what it leaves free,
// and so may a connection within its tenant and a request within its
// connection. The more one holds, the sooner it is refused, and a newcomer
// finds room. Past three times what a tenant leaves free, only those of its
// connections that hold under a megabyte get more.
class MemoryBudget {
 public:
  // What one request holds. Only the budget touches the counts.
  struct Account {
    const ClientId client;
    int64_t bytes = 0;
    int64_t overdraft = 0;  // What Grow has given it that did not fit.
  };

  enum class Verdict { kFits, kNotNow, kNever };

  explicit MemoryBudget(int64_t limit) : limit_(limit) {}

  // What is already held stays, even above the new limit.
  void SetLimit(int64_t limit);
  int64_t limit() const;
  int64_t used() const;
  // The most that a request could hold with the server to itself.
  int64_t max_request_bytes() const;

  // Counts `bytes` more, if they fit.
  Verdict Take(Account& account, int64_t bytes);
  // As Take, for a request that is under way, and whose work a refusal would
  // waste. It has room that a full queue cannot take, and a small overdraft.
  Verdict Grow(Account& account, int64_t bytes);
  // Counts `bytes` more, or fewer if negative, whether or not they fit.
  void Force(Account& account, int64_t bytes);
  // What Take would answer.
  Verdict Check(const Account& account, int64_t bytes) const;

 private:
  Verdict Judge(const Account& account, int64_t bytes, int64_t parts) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Add(Account& account, int64_t bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  int64_t limit_ ABSL_GUARDED_BY(mutex_);
  int64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  // These have no entry for one that holds nothing.
  std::unordered_map<TenantId, int64_t> by_tenant_ ABSL_GUARDED_BY(mutex_);
  std::map<ClientId, int64_t> by_connection_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_MEMORY_BUDGET_H_
