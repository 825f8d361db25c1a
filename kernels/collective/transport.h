#ifndef QUIRE_KERNELS_COLLECTIVE_TRANSPORT_H_
#define QUIRE_KERNELS_COLLECTIVE_TRANSPORT_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"

namespace quire::kernels {

enum class Route { kAllToAll, kToRankZero, kFromRankZero };

// Carries messages of bounded size between CPU ranks, in lockstep: each sender
// fills its outbox, every rank calls Exchange(), and each receiver reads its
// inboxes. Only Abort() may be called from a second thread.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual std::string_view name() const = 0;

  // Returns the size in bytes of an outbox or inbox, the same on every rank.
  virtual int64_t capacity() const = 0;

  // Returns the buffer, aligned for floats, for this rank's next message.
  virtual void* Outbox() = 0;

  // Delivers the messages, with no timeout. Do not call it after an error.
  virtual absl::Status Exchange(Route route, int64_t bytes) = 0;

  // Returns what `rank`, which may be this one, sent in the last exchange. The
  // data is valid until the next call of Outbox() or Exchange().
  virtual const void* Inbox(int rank) const = 0;

  // Fails a waiting Exchange(), here and on the ranks that wait for this one.
  virtual void Abort() = 0;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_COLLECTIVE_TRANSPORT_H_
