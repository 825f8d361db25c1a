#include "kernels/collective/shm_transport.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/files.h"
#include "common/rounding.h"
#include "common/status.h"
#include "kernels/collective/shared_barrier.h"
#include "kernels/views.h"

namespace quire::kernels {
namespace {

constexpr int64_t kCacheLine = 128;
constexpr int64_t kMaxSegmentBytes = 16 << 20;
constexpr int64_t kMaxMailboxBytes = 512 << 10;
constexpr int kNonceLength = 16;

// A segment is this header, then two sets of mailboxes with one per rank.
struct alignas(kCacheLine) Header {
  SharedBarrier::State barrier;
  // Distinguishes this segment from one of the same name on another host.
  char nonce[kNonceLength];
};

int64_t MailboxBytes(int num_ranks) {
  const int64_t share = (kMaxSegmentBytes - sizeof(Header)) / (2 * num_ranks);
  return std::min(kMaxMailboxBytes, RoundDown(share, kCacheLine));
}

int64_t SegmentBytes(int num_ranks) {
  return sizeof(Header) + 2 * num_ranks * MailboxBytes(num_ranks);
}

// Exchanges alternate between the two sets of mailboxes, so each needs only one
// barrier: a mailbox is rewritten only after the next barrier, which its
// readers reach when they are done with it.
class ShmTransport final : public Transport {
 public:
  ShmTransport(Buffer segment, int rank, int num_ranks)
      : segment_(std::move(segment)),
        barrier_(&DataOf<Header>(segment_)->barrier, num_ranks),
        rank_(rank),
        num_ranks_(num_ranks),
        mailbox_bytes_(MailboxBytes(num_ranks)) {}

  ~ShmTransport() override { barrier_.Break(); }

  std::string_view name() const override { return "shm"; }
  int64_t capacity() const override { return mailbox_bytes_; }
  void* Outbox() override { return Mailbox(next_set_, rank_); }
  const void* Inbox(int rank) const override {
    return Mailbox(1 - next_set_, rank);
  }

  absl::Status Exchange(Route /*route*/, int64_t /*bytes*/) override {
    next_set_ = 1 - next_set_;
    if (barrier_.ArriveAndWait()) return absl::OkStatus();
    return Unavailable("another rank left the collective");
  }

  void Abort() override { barrier_.Break(); }

 private:
  std::byte* Mailbox(int set, int rank) const {
    return segment_.get() + sizeof(Header) +
           (set * num_ranks_ + rank) * mailbox_bytes_;
  }

  const Buffer segment_;
  SharedBarrier barrier_;
  const int rank_;
  const int num_ranks_;
  const int64_t mailbox_bytes_;
  int next_set_ = 0;
};

absl::StatusOr<std::string> NewNonce() {
  uint64_t bits = 0;
  if (getentropy(&bits, sizeof(bits)) != 0) return ErrnoError("getentropy");
  return fmt::format("{:0{}x}", bits, kNonceLength);
}

absl::StatusOr<Buffer> Map(const FileDescriptor& file, int64_t bytes) {
  void* const address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_POPULATE, file.get(), 0);
  if (address == MAP_FAILED) return ErrnoError("cannot map shared memory");
  return Buffer(static_cast<std::byte*>(address),
                [bytes](std::byte* mapped) { munmap(mapped, bytes); });
}

std::string NameOf(std::string_view nonce) {
  return fmt::format("/quire-{}", nonce);
}

absl::Status CreateSegment(const std::string& nonce, int64_t bytes) {
  const std::string name = NameOf(nonce);
  const FileDescriptor file(
      shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
  if (!file.valid()) return ErrnoError("cannot create a file in /dev/shm");
  // Without reserved pages, a full /dev/shm would cause SIGBUS later.
  do {
    errno = posix_fallocate(file.get(), 0, bytes);
  } while (errno == EINTR);
  if (errno != 0) {
    return ErrnoError(
        fmt::format("cannot reserve {} bytes in /dev/shm", bytes));
  }
  QUIRE_ASSIGN_OR_RETURN(const Buffer header, Map(file, sizeof(Header)));
  nonce.copy(DataOf<Header>(header)->nonce, kNonceLength);
  return absl::OkStatus();
}

absl::StatusOr<Buffer> OpenSegment(const std::string& nonce, int64_t bytes) {
  const std::string name = NameOf(nonce);
  const FileDescriptor file(shm_open(name.c_str(), O_RDWR, 0));
  struct stat info = {};
  if (!file.valid() || fstat(file.get(), &info) != 0) {
    return ErrnoError("cannot open rank 0's segment in /dev/shm");
  }
  if (info.st_size == bytes) {
    QUIRE_ASSIGN_OR_RETURN(Buffer segment, Map(file, bytes));
    const std::string_view found(DataOf<Header>(segment)->nonce, kNonceLength);
    if (found == nonce) return segment;
  }
  return FailedPrecondition("/dev/shm{} is not rank 0's segment", name);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> ConnectShm(RendezvousGroup& group) {
  const int64_t bytes = SegmentBytes(group.num_ranks());
  // Every rank learns the name before the segment exists, and unlinks it on
  // return, so nothing is left behind even if rank 0 is killed meanwhile.
  QUIRE_ASSIGN_OR_RETURN(const std::vector<std::string> nonces,
                         group.AllGather(NewNonce()));
  const std::string& nonce = nonces[0];
  const absl::Cleanup remove_name = [&] { shm_unlink(NameOf(nonce).c_str()); };

  QUIRE_RETURN_IF_ERROR(group.Agree(
      group.rank() == 0 ? CreateSegment(nonce, bytes) : absl::OkStatus()));
  absl::StatusOr<Buffer> segment = OpenSegment(nonce, bytes);
  QUIRE_RETURN_IF_ERROR(group.Agree(segment.status()));
  return std::make_unique<ShmTransport>(*std::move(segment), group.rank(),
                                        group.num_ranks());
}

}  // namespace quire::kernels
