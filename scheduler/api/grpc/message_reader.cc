#include "scheduler/api/grpc/message_reader.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::scheduler {
namespace {

constexpr std::string_view kWhat = "the request's message";

// Appends to a message that will not grow beyond `max_bytes`.
absl::Status Append(std::string_view more, size_t max_bytes,
                    RequestMessage& message) {
  const size_t held = message.memory.bytes();
  if (const size_t needed = message.bytes.size() + more.size(); needed > held) {
    const size_t capacity = std::max(needed, std::min(2 * held, max_bytes));
    QUIRE_RETURN_IF_ERROR(message.memory.Resize(held + capacity, kWhat));
    {
      // On a string that is not empty, `reserve` may allocate more than asked.
      std::string larger;
      larger.reserve(capacity);
      larger.append(message.bytes).swap(message.bytes);
    }
    message.memory.Force(capacity);
  }
  message.bytes += more;
  return absl::OkStatus();
}

std::string_view TakeFront(std::string_view& input, size_t max_bytes) {
  const std::string_view front = input.substr(0, max_bytes);
  input.remove_prefix(front.size());
  return front;
}

}  // namespace

MessagePrefix PrefixFor(size_t bytes) {
  MessagePrefix prefix{};
  for (size_t i = prefix.size() - 1; i > 0; --i, bytes >>= 8) {
    prefix[i] = static_cast<char>(bytes & 0xFF);
  }
  return prefix;
}

Encoding EncodingNamed(std::string_view name) {
  if (name.empty() || name == "identity") return Encoding::kIdentity;
  if (name == "gzip") return Encoding::kGzip;
  return name == "deflate" ? Encoding::kDeflate : Encoding::kUnsupported;
}

absl::StatusOr<bool> Inflate(RequestMessage& message, size_t max_bytes) {
  if (message.encoding == Encoding::kIdentity) return true;
  constexpr int kExpectGzipHeader = 16;
  const int format =
      MAX_WBITS + (message.encoding == Encoding::kGzip ? kExpectGzipHeader : 0);
  z_stream stream{};
  if (inflateInit2(&stream, format) != Z_OK) {
    return Overloaded("there is no memory now to inflate {}", kWhat);
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> end(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(message.bytes.data());
  stream.avail_in = static_cast<uInt>(message.bytes.size());

  RequestMessage inflated = {.memory = MemoryLease(message.memory.caller())};
  std::array<char, size_t{16} << 10> buffer;
  int result = Z_OK;
  while (result == Z_OK) {
    stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream.avail_out = buffer.size();
    result = inflate(&stream, Z_NO_FLUSH);
    if (stream.total_out > max_bytes) return false;
    QUIRE_RETURN_IF_ERROR(
        Append({buffer.data(), buffer.size() - stream.avail_out}, max_bytes,
               inflated));
  }
  if (result != Z_STREAM_END || stream.avail_in > 0) {
    return Internal("{} is not compressed as grpc-encoding says", kWhat);
  }
  std::swap(message, inflated);
  return true;
}

absl::Status MessageTooLarge(size_t max_bytes) {
  return ResourceExhausted("{} is larger than the limit of {}", kWhat,
                           FormatBytes(static_cast<int64_t>(max_bytes)));
}

MessageReader::MessageReader(std::shared_ptr<Caller> caller, Encoding encoding,
                             size_t max_bytes)
    : caller_(std::move(caller)), encoding_(encoding), max_bytes_(max_bytes) {}

absl::StatusOr<std::optional<RequestMessage>> MessageReader::Read(
    std::string_view& input) {
  if (prefix_size_ < prefix_.size()) {
    for (const char byte : TakeFront(input, prefix_.size() - prefix_size_)) {
      prefix_[prefix_size_++] = byte;
    }
    if (prefix_size_ < prefix_.size()) return std::nullopt;
    QUIRE_RETURN_IF_ERROR(StartMessage());
  }
  QUIRE_RETURN_IF_ERROR(Append(
      TakeFront(input, length_ - message_.bytes.size()), length_, message_));
  if (message_.bytes.size() < length_) return std::nullopt;
  prefix_size_ = 0;
  return std::move(message_);
}

absl::Status MessageReader::StartMessage() {
  const bool is_compressed = prefix_[0] == 1;
  if (prefix_[0] != 0 && (!is_compressed || encoding_ == Encoding::kIdentity)) {
    return Internal(
        "the compressed flag of {} must be 0, or 1 with a grpc-encoding",
        kWhat);
  }
  if (is_compressed && encoding_ == Encoding::kUnsupported) {
    return Unimplemented("grpc-encoding must be one of {}", kAcceptedEncodings);
  }
  length_ = 0;
  for (size_t i = 1; i < prefix_.size(); ++i) {
    length_ = length_ << 8 | static_cast<unsigned char>(prefix_[i]);
  }
  if (length_ > max_bytes_) return MessageTooLarge(max_bytes_);
  message_ = {.memory = MemoryLease(caller_),
              .encoding = is_compressed ? encoding_ : Encoding::kIdentity};
  return message_.memory.CheckFits(length_, kWhat);
}

}  // namespace quire::scheduler
