// Joins libFuzzer to a target.

#include <cstdint>

#include "common/escape.h"
#include "common/utf8.h"
#include "fmt/core.h"
#include "tests/fuzz/harness.h"

namespace quire::fuzz {

bool Accepted(const absl::Status& status) {
  if (status.ok()) return true;
  const bool blames_input =
      absl::IsInvalidArgument(status) || absl::IsDataLoss(status);
  const std::string_view message = MessageOf(status);
  const bool is_clear = !message.empty() && IsUtf8(message);
  if (!blames_input || !is_clear) {
    fmt::print(stderr, "{}\n", Printable(status.ToString()));
  }
  QUIRE_CHECK(blames_input);
  QUIRE_CHECK(is_clear);
  return false;
}

}  // namespace quire::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static int64_t runs = 0;
  static int64_t accepted = 0;
  accepted +=
      quire::fuzz::Exercise({reinterpret_cast<const char*>(data), size});
  // Not at the end, since libFuzzer skips exit handlers when it is stopped.
  if (++runs % 1000 == 0)
    fmt::print(stderr, "accepted {} of {}\n", accepted, runs);
  return 0;
}
