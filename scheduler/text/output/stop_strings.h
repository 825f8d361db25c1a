#ifndef QUIRE_SCHEDULER_TEXT_OUTPUT_STOP_STRINGS_H_
#define QUIRE_SCHEDULER_TEXT_OUTPUT_STOP_STRINGS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quire::scheduler {

// Passes text on up to the first stop string to be completed (the longest, if
// several end together), holding back only what may be the start of one. How
// the text is cut into pieces makes no difference. A byte costs amortised
// constant time for each stop string.
//
// Copies share the strings and their tables. One object is not thread-safe.
class StopStringFilter {
 public:
  // Each of `stops` is well-formed UTF-8 and not empty.
  explicit StopStringFilter(std::span<const std::string> stops);

  // Appends to `passed` what can be let through. Returns true at a stop string,
  // after which the filter must not be used. Unless `may_stop`, stop strings
  // that end within `text` are ordinary text.
  bool Add(std::string_view text, bool may_stop, std::string& passed);

  // The stop string at which Add returned true, or empty.
  const std::string& found() const { return found_; }

  // Appends to `passed` the text that was held back.
  void Flush(std::string& passed);

 private:
  // A stop string with its table for the Knuth-Morris-Pratt search.
  struct Needle {
    explicit Needle(const std::string& stop);

    // Returns the length matched when `byte` follows a match of `matched`
    // bytes.
    uint32_t Advance(uint32_t matched, char byte) const;

    std::string text;
    // The failure function: border[n] is the length of the longest proper
    // prefix of the first n bytes that is also their suffix.
    std::vector<uint32_t> border;
  };

  // Returns the size of the longest stop string that `byte` completes, or 0.
  uint32_t Advance(char byte);

  std::shared_ptr<const std::vector<Needle>> needles_;
  // The length matched of each needle, always less than its size.
  std::vector<uint32_t> matched_;
  std::string held_;
  std::string found_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_OUTPUT_STOP_STRINGS_H_
