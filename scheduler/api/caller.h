#ifndef QUIRE_SCHEDULER_API_CALLER_H_
#define QUIRE_SCHEDULER_API_CALLER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common/client_id.h"
#include "common/mutex.h"
#include "scheduler/api/memory_budget.h"

namespace quire::scheduler {

// The client's side of one call, on either protocol: who it is, what memory is
// held for it, whether it keeps up, and whether it is still there. A transport
// makes one once it has checked the key. Thread-safe.
class Caller {
 public:
  // `budget` must outlive the caller.
  Caller(MemoryBudget& budget, ClientId client)
      : budget_(budget), account_{client} {}
  ~Caller();

  const ClientId& client() const { return account_.client; }

  // The transport calls Leave when nothing more can reach the client. Work for
  // the call should then stop at its next chance.
  void Leave();
  bool has_left() const { return has_left_; }

  // The transport counts output from when it is handed over until it is
  // written. Output exists by then, and so is never refused.
  void AddUnsent(size_t bytes);
  void RemoveUnsent(size_t bytes);

  // Whether so much is unsent that no more should be made.
  bool backed_up() const;
  // Runs `resume` once nearly all is sent: at once, or within RemoveUnsent.
  // It is dropped if the client leaves first.
  void OnDrained(std::function<void()> resume);

 private:
  friend class MemoryLease;

  MemoryBudget& budget_;
  MemoryBudget::Account account_;
  std::atomic<bool> has_left_ = false;

  mutable Mutex mutex_;
  int64_t unsent_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::function<void()>> on_drained_ ABSL_GUARDED_BY(mutex_);
};

// Bytes of the budget that are held for a call, until the lease is destroyed.
// Take a lease before allocating, and keep it beside what it counts. Not
// thread-safe.
class MemoryLease {
 public:
  MemoryLease() = default;  // Can only be assigned to.
  explicit MemoryLease(std::shared_ptr<Caller> caller)
      : caller_(std::move(caller)) {}
  MemoryLease(MemoryLease&& other) noexcept { *this = std::move(other); }
  MemoryLease& operator=(MemoryLease&& other) noexcept;
  ~MemoryLease() { Force(0); }

  // Makes the lease `bytes` large. Shrinking always works. Otherwise an error
  // changes nothing, and is
  // - Overloaded, if others hold the room for now;
  // - INVALID_ARGUMENT, if the call would not fit in an idle server.
  // `what` names what needs the memory, such as "the request's body".
  absl::Status Resize(size_t bytes, std::string_view what);

  // As Resize, for the output of work that has begun, which comes before work
  // that has not.
  absl::Status Grow(size_t more_bytes, std::string_view what);

  // As Resize, but changes nothing and gives only INVALID_ARGUMENT.
  absl::Status CheckFits(size_t bytes, std::string_view what) const;

  // Resizes whatever the limit, for memory that is already in use.
  void Force(size_t bytes);

  size_t bytes() const { return bytes_; }
  const std::shared_ptr<Caller>& caller() const { return caller_; }

 private:
  absl::Status ToStatus(MemoryBudget::Verdict verdict, size_t bytes,
                        std::string_view what) const;

  std::shared_ptr<Caller> caller_;
  size_t bytes_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_CALLER_H_
