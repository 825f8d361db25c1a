// gRPC's framing: each message follows a flag for compression, and its length.

#ifndef QUIRE_SCHEDULER_API_GRPC_MESSAGE_READER_H_
#define QUIRE_SCHEDULER_API_GRPC_MESSAGE_READER_H_

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "scheduler/api/caller.h"

namespace quire::scheduler {

inline constexpr size_t kMessagePrefixBytes = 5;
using MessagePrefix = std::array<char, kMessagePrefixBytes>;

// The prefix of an uncompressed message of `bytes`, which is under 4 GiB.
MessagePrefix PrefixFor(size_t bytes);

// What a call's compressed messages are compressed with.
enum class Encoding { kIdentity, kGzip, kDeflate, kUnsupported };

inline constexpr std::string_view kAcceptedEncodings = "identity,deflate,gzip";

// `name` is the value of grpc-encoding, or empty.
Encoding EncodingNamed(std::string_view name);

struct RequestMessage {
  std::string bytes;
  MemoryLease memory;  // Counts `bytes`, and then their parsing.
  Encoding encoding = Encoding::kIdentity;
};

// Replaces a message with its inflated form, if that has at most `max_bytes`.
// Otherwise returns false. A message that is not compressed stays as it is.
absl::StatusOr<bool> Inflate(RequestMessage& message, size_t max_bytes);

// A RESOURCE_EXHAUSTED that is not worth retrying.
absl::Status MessageTooLarge(size_t max_bytes);

// Cuts a call's bytes into messages. It takes memory as bytes arrive, and none
// for a length that is only announced.
class MessageReader {
 public:
  MessageReader(std::shared_ptr<Caller> caller, Encoding encoding,
                size_t max_bytes);

  // Consumes `input` up to the end of the next message, and returns that
  // message if it is complete. Do not call it again after an error.
  absl::StatusOr<std::optional<RequestMessage>> Read(std::string_view& input);

  bool within_message() const { return prefix_size_ > 0; }

 private:
  absl::Status StartMessage();

  const std::shared_ptr<Caller> caller_;
  const Encoding encoding_;
  const size_t max_bytes_;
  MessagePrefix prefix_{};
  size_t prefix_size_ = 0;
  size_t length_ = 0;
  RequestMessage message_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_MESSAGE_READER_H_
