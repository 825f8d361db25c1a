#include "common/json/outline.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/charconv.h"
#include "common/json/tree.h"
#include "common/status.h"
#include "common/utf8.h"

namespace quire::json_internal {
namespace {

// Keeps every container's size within Outline's 31 bits.
constexpr size_t kMaxTextBytes = std::numeric_limits<uint32_t>::max();
// No integer of so few characters overflows 32 bits, or 64.
constexpr size_t kInt32Characters = 9;
constexpr size_t kInt64Characters = 18;

// Reads the "uXXXX" at the start of `text`.
std::optional<char32_t> ReadCodeUnit(std::string_view text) {
  uint16_t unit = 0;
  if (text.size() < 5 || text[0] != 'u') return std::nullopt;
  const char* const end = text.data() + 5;
  if (std::from_chars(&text[1], end, unit, 16).ptr != end) return std::nullopt;
  return unit;
}

// A recursive descent. Each method returns false once `error_` is set.
class Outliner {
 public:
  Outliner(std::string_view text, std::string_view source, int max_depth,
           std::span<const std::string_view> packed_fields,
           MemoryCharge& charge)
      : text_(text),
        source_(source),
        max_depth_(max_depth),
        packed_fields_(packed_fields),
        charge_(charge) {}

  absl::StatusOr<Outline> Run() && {
    if (text_.starts_with(kByteOrderMark)) next_ = kByteOrderMark.size();
    if (!Value(/*depth=*/0)) return error_;
    SkipSpace();
    if (next_ == text_.size()) return std::move(outline_);
    Fail("expected the end of the text");
    return error_;
  }

 private:
  char Peek() const { return next_ < text_.size() ? text_[next_] : '\0'; }
  bool Skip(char byte) {
    if (Peek() != byte) return false;
    ++next_;
    return true;
  }
  void SkipSpace() {
    while (IsSpace(Peek())) ++next_;
  }
  bool SkipAfterSpace(char byte) {
    SkipSpace();
    return Skip(byte);
  }

  bool Fail(std::string_view problem) {
    const std::string_view before = text_.substr(0, next_);
    // A text of one line may be any line of a file, so give only the column.
    const std::string line =
        text_.find('\n') == std::string_view::npos
            ? ""
            : fmt::format("line {}, ", std::ranges::count(before, '\n') + 1);
    const size_t line_start = before.rfind('\n') + 1;
    error_ = InvalidArgument(
        "{} is not valid JSON: parse error at {}column {}: {}{}", source_, line,
        next_ - line_start + 1, problem,
        next_ == text_.size() ? ", but the text ends" : "");
    return false;
  }

  bool Value(int depth) {
    SkipSpace();
    const char first = Peek();
    if (first == '[' || first == '{') return Container(depth);
    if (first == '"') return String();
    if (first == '-' || (first >= '0' && first <= '9')) return Number();
    for (const std::string_view word : {"true", "false", "null"}) {
      if (!text_.substr(next_).starts_with(word)) continue;
      next_ += word.size();
      return true;
    }
    return Fail("expected a value");
  }

  bool Container(int depth) {
    if (depth >= max_depth_) {
      error_ = InvalidArgument(
          "{} is nested too deeply: the limit on JSON depth is {}", source_,
          max_depth_);
      return false;
    }
    const bool is_list = text_[next_++] == '[';
    const char closer = is_list ? ']' : '}';
    if (SkipAfterSpace(closer)) return true;
    error_ = charge_.MakeRoom(outline_.containers, 1);
    if (!error_.ok()) return false;
    const size_t index = outline_.containers.size();
    outline_.containers.emplace_back();
    const size_t int32s_before = int32s_;
    uint32_t size = 0;
    do {
      if (!(is_list || Key(depth)) || !Value(depth + 1)) return false;
      ++size;
    } while (SkipAfterSpace(','));
    if (!Skip(closer)) {
      return Fail(is_list ? "expected ',' or ']'" : "expected ',' or '}'");
    }
    const bool is_packed =
        is_list && may_pack_ && int32s_ - int32s_before == size;
    int32s_ = int32s_before;
    outline_.containers[index].size = size;
    outline_.containers[index].is_packed = is_packed;
    const size_t entry_bytes = is_packed ? sizeof(int32_t)
                               : is_list ? sizeof(Json)
                                         : sizeof(Json::Object::value_type);
    outline_.tree_bytes += BlockBytes(size * entry_bytes);
    if (!is_list) {
      outline_.max_fields = std::max<size_t>(outline_.max_fields, size);
    }
    return true;
  }

  bool Key(int depth) {
    SkipSpace();
    if (Peek() != '"') return Fail("expected a key in double quotes");
    const size_t start = next_ + 1;
    if (!String()) return false;
    if (depth == 0) {
      may_pack_ =
          std::ranges::count(packed_fields_,
                             text_.substr(start, next_ - 1 - start)) > 0;
    }
    return SkipAfterSpace(':') || Fail("expected ':'");
  }

  bool String() {
    const size_t start = ++next_;
    unsigned char all_bits = 0;
    while (true) {
      size_t end = next_;
      for (; end < text_.size(); ++end) {
        const auto byte = static_cast<unsigned char>(text_[end]);
        if (byte < ' ' || byte == '"' || byte == '\\') break;
        all_bits |= byte;
      }
      next_ = end;
      if (Peek() != '\\') break;
      char32_t code = 0;
      const size_t size = ReadEscape(text_.substr(next_ + 1), code);
      if (size == 0) {
        return Fail("an escape is not valid, or is half of a surrogate pair");
      }
      next_ += 1 + size;
    }
    const std::string_view content = text_.substr(start, next_ - start);
    if (all_bits >= 0x80 && !IsUtf8(content)) {
      next_ = start + WellFormedPrefixSize(content);
      return Fail("invalid UTF-8");
    }
    outline_.tree_bytes += StringBytes(content.size());
    if (next_ == text_.size()) return Fail("expected a closing quote");
    return Skip('"') || Fail("a control character must be escaped");
  }

  bool Digits() {
    const size_t start = next_;
    while (Peek() >= '0' && Peek() <= '9') ++next_;
    return next_ > start || Fail("expected a digit");
  }

  bool Number() {
    const size_t start = next_;
    Skip('-');
    if (!Skip('0') && !Digits()) return false;
    const size_t integer_end = next_;
    if (Skip('.') && !Digits()) return false;
    if (Skip('e') || Skip('E')) {
      if (!Skip('+')) Skip('-');
      if (!Digits()) return false;
    }
    const std::string_view number = text_.substr(start, next_ - start);
    if (next_ == integer_end) {
      if (number.size() <= kInt32Characters) ++int32s_;
      if (number.size() <= kInt64Characters) return true;
      outline_.tree_bytes += StringBytes(number.size());
    }
    if (std::isfinite(ReadReal(number))) return true;
    next_ = start;
    return Fail("a number is too large");
  }

  const std::string_view text_;
  const std::string_view source_;
  const int max_depth_;
  const std::span<const std::string_view> packed_fields_;
  MemoryCharge& charge_;

  size_t next_ = 0;
  bool may_pack_ = false;  // Within one of `packed_fields_`.
  size_t int32s_ = 0;      // Directly in the containers that are open.
  Outline outline_;
  absl::Status error_;
};

}  // namespace

absl::StatusOr<Outline> OutlineOf(
    std::string_view text, std::string_view source, int max_depth,
    std::span<const std::string_view> packed_fields, MemoryCharge& charge) {
  if (text.size() > kMaxTextBytes) {
    return InvalidArgument("{} is too long: the limit is {} bytes", source,
                           kMaxTextBytes);
  }
  return Outliner(text, source, max_depth, packed_fields, charge).Run();
}

size_t ReadEscape(std::string_view text, char32_t& code) {
  constexpr std::string_view kLetters = "n\"\\trbf/";
  constexpr std::string_view kMeanings = "\n\"\\\t\r\b\f/";
  if (text.empty()) return 0;
  if (const size_t index = kLetters.find(text[0]); index < kLetters.size()) {
    code = static_cast<unsigned char>(kMeanings[index]);
    return 1;
  }
  const std::optional<char32_t> high = ReadCodeUnit(text);
  if (!high) return 0;
  code = *high;
  if (code < 0xD800 || code > 0xDFFF) return 5;
  if (code > 0xDBFF || !text.substr(5).starts_with('\\')) return 0;
  const char32_t low = ReadCodeUnit(text.substr(6)).value_or(0);
  if (low < 0xDC00 || low > 0xDFFF) return 0;
  code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
  return 11;
}

double ReadReal(std::string_view number) {
  // Unlike the standard function, Abseil's tells an overflow from an underflow.
  double value = 0;
  const std::errc error =
      absl::from_chars(number.data(), number.data() + number.size(), value).ec;
  const bool is_valid = error == std::errc() ||
                        (error == std::errc::result_out_of_range && value == 0);
  return is_valid ? value : std::numeric_limits<double>::infinity();
}

}  // namespace quire::json_internal
