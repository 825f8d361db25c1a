#include "scheduler/text/chat/markers.h"

#include <random>

#include "fmt/core.h"
#include "scheduler/text/unicode.h"

namespace quire::scheduler {
namespace {

// A marker is a 9, random octal digits, its number in octal, and an 8. With no
// other 9 in it, the digits beside a marker cannot make it seem to start early.
constexpr char kEnd = '8';
constexpr size_t kMaxNumberDigits = 11;

}  // namespace

Markers::Markers(std::string_view text) {
  thread_local std::random_device device;
  do {
    prefix_ = fmt::format("9{:011o}", device());
  } while (text.find(prefix_) != std::string_view::npos);
}

std::string Markers::Make(uint32_t number) const {
  return fmt::format("{}{:o}{}", prefix_, number, kEnd);
}

std::string Markers::Wrap(std::string_view text, uint32_t before,
                          uint32_t after) const {
  const size_t begin = SkipSpaceForward(text, 0);
  if (begin == text.size()) return std::string(text);
  const size_t end = SkipSpaceBackward(text, text.size());
  const std::string first = Make(before);
  const std::string last = Make(after);
  std::string wrapped;
  wrapped.reserve(text.size() + first.size() + last.size());
  wrapped.append(text.substr(0, begin)).append(first);
  wrapped.append(text.substr(begin, end - begin));
  wrapped.append(last).append(text.substr(end));
  return wrapped;
}

size_t Markers::Count(std::string_view marked) const {
  size_t count = 0;
  for (size_t start = 0;
       (start = marked.find(prefix_, start)) != std::string_view::npos;
       start += prefix_.size()) {
    ++count;
  }
  return count;
}

std::string Markers::Remove(
    std::string_view marked,
    absl::FunctionRef<void(uint32_t number, size_t offset)> visit) const {
  std::string text;
  text.reserve(marked.size());
  for (size_t start = 0;
       (start = marked.find(prefix_)) != std::string_view::npos;) {
    text += marked.substr(0, start);
    marked.remove_prefix(start + prefix_.size());
    // A template may have cut the marker short.
    const size_t size = marked.substr(0, kMaxNumberDigits + 1).find(kEnd);
    if (size == std::string_view::npos) continue;
    uint32_t number = 0;
    for (const char digit : marked.substr(0, size)) {
      number = number * 8 + (digit - '0');
    }
    marked.remove_prefix(size + 1);
    visit(number, text.size());
  }
  return text += marked;
}

}  // namespace quire::scheduler
