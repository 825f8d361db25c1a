#ifndef QUIRE_TESTS_FUZZ_CHOICES_H_
#define QUIRE_TESTS_FUZZ_CHOICES_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace quire::fuzz {

// Reads an input as a list of decisions, so that any bytes are a valid script.
// Past the end, every decision is 0.
class Choices {
 public:
  explicit Choices(std::string_view input) : rest_(input) {}

  bool empty() const { return rest_.empty(); }

  // Takes one byte, so the result is also below 256.
  int32_t Below(size_t count) {
    const std::string_view byte = Bytes(1);
    if (byte.empty()) return 0;
    return static_cast<int32_t>(static_cast<uint8_t>(byte[0]) % count);
  }

  bool Coin() { return Below(2) == 1; }

  std::string_view Bytes(size_t count) {
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  std::string_view Rest() { return Bytes(rest_.size()); }

 private:
  std::string_view rest_;
};

}  // namespace quire::fuzz

#endif  // QUIRE_TESTS_FUZZ_CHOICES_H_
