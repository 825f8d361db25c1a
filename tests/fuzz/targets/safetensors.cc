// A .safetensors file, or just its header. An accepted tensor lies after the
// header and inside the file, has room for its shape and shares no byte. No
// byte is left over.

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "tests/fuzz/harness.h"
#include "worker/model/checkpoint/safetensors_header.h"

namespace quire::fuzz {
namespace {

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr size_t kDataBytes = 24;  // As the seeds have.

// A header gets its length, which few mutations would keep right, and data.
std::string FileOf(std::string_view input) {
  if (!input.starts_with('{')) return std::string(input);
  const uint64_t length = input.size();
  return std::string(reinterpret_cast<const char*>(&length), kLengthBytes)
      .append(input)
      .append(kDataBytes, '\0');
}

}  // namespace

bool Exercise(std::string_view input) {
  const std::string text = FileOf(input);
  const std::vector<char> file(text.begin(), text.end());  // With no slack.
  const auto whole = std::as_bytes(std::span(file));
  const auto tensors = worker::ReadSafetensorsHeader(whole, "the file");
  if (!Accepted(tensors.status())) return false;

  uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, file.data(), kLengthBytes);
  std::vector<bool> taken(kLengthBytes + header_bytes, true);
  taken.resize(file.size());
  for (const auto& [name, tensor] : *tensors) {
    const size_t first = tensor.bytes.data() - whole.data();
    QUIRE_CHECK(first <= file.size() &&
                tensor.bytes.size() <= file.size() - first);
    for (size_t i = first; i < first + tensor.bytes.size(); ++i) {
      QUIRE_CHECK(!taken[i]);
      taken[i] = true;
    }
    if (!tensor.dtype) continue;
    double bytes = SizeOf(*tensor.dtype);
    for (const int64_t extent : tensor.shape) {
      QUIRE_CHECK(extent >= 0);
      bytes *= extent;
    }
    QUIRE_CHECK(bytes == tensor.bytes.size());
  }
  QUIRE_CHECK(std::ranges::count(taken, false) == 0);
  return true;
}

}  // namespace quire::fuzz
