#include "scheduler/api/dialect/json_writer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "common/escape.h"
#include "fmt/format.h"

namespace quire::scheduler::dialect {
namespace {

constexpr float kImpossibleLogprob = -9999;

// Quoted takes several times the memory of its text, so it gets this much at a
// time.
constexpr size_t kPieceBytes = size_t{16} << 10;

// A cut after this many bytes splits no character.
size_t FirstPieceSize(std::string_view text) {
  size_t size = std::min(kPieceBytes, text.size());
  const size_t most = std::min(size + 3, text.size());
  while (size < most && (text[size] & 0xC0) == 0x80) ++size;
  return size;
}

bool NeedsNoEscape(char byte) {
  return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

}  // namespace

JsonWriter& JsonWriter::Key(std::string_view name) {
  String(name);
  out_ += ':';
  follows_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::String(std::string_view text) {
  Raw("\"");
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, FirstPieceSize(text));
    text.remove_prefix(piece.size());
    if (std::all_of(piece.begin(), piece.end(), NeedsNoEscape)) {
      out_ += piece;
      continue;
    }
    // Quoted also escapes U+0085 and U+2028, where some clients split lines.
    const std::string quoted = Quoted(piece);
    out_.append(quoted, 1, quoted.size() - 2);
  }
  out_ += '"';
  return *this;
}

JsonWriter& JsonWriter::Tree(const Json& value) {
  if (const std::string* const text = value.string()) return String(*text);
  if (const Json::Array* const elements = value.array()) {
    OpenArray();
    for (const Json& element : *elements) Tree(element);
    return CloseArray();
  }
  if (const Json::Object* const fields = value.object()) {
    OpenObject();
    for (const auto& [name, field] : *fields) Key(name).Tree(field);
    return CloseObject();
  }
  return Raw(value.Dump());
}

JsonWriter& JsonWriter::Integer(int64_t value) {
  const fmt::format_int digits(value);
  return Raw({digits.data(), digits.size()});
}

JsonWriter& JsonWriter::Integers(std::span<const int32_t> values) {
  OpenArray();
  for (const int32_t value : values) Integer(value);
  return CloseArray();
}

JsonWriter& JsonWriter::Logprob(float value) {
  // Print a double, so that a client reads exactly the value that gRPC sends.
  const double exact = std::isfinite(value) ? value : kImpossibleLogprob;
  std::array<char, 32> text{};
  const std::string_view digits(
      text.data(), std::to_chars(text.begin(), text.end(), exact).ptr);
  Raw(digits);
  if (digits.find_first_of(".e") == std::string_view::npos) out_ += ".0";
  return *this;
}

JsonWriter& JsonWriter::Open(char bracket) {
  Raw({&bracket, 1});
  follows_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::Close(char bracket) {
  out_ += bracket;
  follows_value_ = true;
  return *this;
}

JsonWriter& JsonWriter::Raw(std::string_view text) {
  if (follows_value_) out_ += ',';
  out_ += text;
  follows_value_ = true;
  return *this;
}

}  // namespace quire::scheduler::dialect
