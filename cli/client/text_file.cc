#include "cli/client/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>

#include "common/files.h"
#include "common/status.h"
#include "common/utf8.h"

namespace quire::cli {
namespace {

using std::string_view_literals::operator""sv;

struct Signature {
  std::string_view start;
  const char* name;
};

// UTF-32LE must come before UTF-16LE, whose mark is a prefix of its own.
constexpr std::array<Signature, 5> kByteOrderMarks = {{
    {"\xFF\xFE\0\0"sv, "UTF-32LE"},
    {"\0\0\xFE\xFF"sv, "UTF-32BE"},
    {"\xFF\xFE", "UTF-16LE"},
    {"\xFE\xFF", "UTF-16BE"},
    {kByteOrderMark, "UTF-8"},
}};

constexpr std::array<Signature, 6> kOtherFormats = {{
    {"PK\3\4", "a zip archive, such as a workbook or a Word document"},
    {"\x1F\x8B", "compressed with gzip"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd"},
    {"%PDF-", "a PDF document"},
    {"{\\rtf", "an RTF document"},
    {"PAR1\x15", "a Parquet file"},
}};

// What the user can do about bytes that are not text in the expected encoding.
struct Advice {
  std::string_view for_other_encoding;
  std::string_view for_zero_byte;
};

// Null if there is no such encoding.
std::unique_ptr<void, int (*)(iconv_t)> OpenConverter(
    const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  const bool failed = reinterpret_cast<intptr_t>(converter) == -1;
  return {failed ? nullptr : converter, iconv_close};
}

std::string EncodingOf(std::string_view bytes, const std::string& given) {
  for (const auto& [mark, name] : kByteOrderMarks) {
    if (bytes.starts_with(mark)) return name;
  }
  return given;
}

int64_t LineAt(std::string_view text, size_t offset) {
  return 1 + std::count(text.begin(), text.begin() + offset, '\n');
}

absl::StatusOr<std::string> ToUtf8(std::string_view bytes,
                                   const std::string& encoding,
                                   std::string_view advice) {
  const auto converter = OpenConverter(encoding);
  if (!converter) return Unimplemented("is {}, which iconv lacks", encoding);
  std::string text;
  std::array<char, 1 << 14> piece;
  char* in = const_cast<char*>(bytes.data());
  size_t in_left = bytes.size();
  for (bool flushed = false; !flushed;) {
    char* out = piece.data();
    size_t out_left = piece.size();
    // Some converters hold a letter back, in case an accent follows.
    flushed = in_left == 0;
    const bool failed =
        iconv(converter.get(), flushed ? nullptr : &in, &in_left, &out,
              &out_left) == static_cast<size_t>(-1) &&
        errno != E2BIG;
    text.append(piece.data(), out);
    if (failed) {
      return InvalidArgument("is not {} text, in line {}: {}", encoding,
                             LineAt(text, text.size()), advice);
    }
  }
  return text;
}

// Strips trailing white space, the byte-order marks inside files that were
// concatenated, and the Ctrl-Z with which DOS ended a file.
std::string_view StripLine(std::string_view line) {
  while (line.starts_with(kByteOrderMark)) {
    line.remove_prefix(kByteOrderMark.size());
  }
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  while (true) {
    line = line.substr(0, line.find_last_not_of(" \t\f\v\x1A") + 1);
    if (!line.ends_with(kNoBreakSpace)) return line;
    line.remove_suffix(kNoBreakSpace.size());
  }
}

absl::StatusOr<std::vector<TextLine>> DecodeLines(std::string_view bytes,
                                                  const std::string& encoding,
                                                  const Advice& advice) {
  for (const auto& [start, name] : kOtherFormats) {
    if (bytes.starts_with(start)) {
      return InvalidArgument("is {}; save it as plain text", name);
    }
  }
  QUIRE_ASSIGN_OR_RETURN(
      const std::string text,
      ToUtf8(bytes, EncodingOf(bytes, encoding), advice.for_other_encoding));
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    return InvalidArgument(
        "has a zero byte in line {}, so it is not text, or {}",
        LineAt(text, zero), advice.for_zero_byte);
  }
  std::vector<TextLine> lines;
  std::string_view rest = text;
  for (int64_t number = 1; !rest.empty(); ++number) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    const std::string_view line = StripLine(rest.substr(0, end));
    if (!line.empty()) lines.push_back({number, std::string(line)});
    rest.remove_prefix(end);
    if (!rest.empty()) rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
  }
  return lines;
}

}  // namespace

absl::StatusOr<std::vector<TextLine>> LinesOf(std::string_view bytes,
                                              const std::string& encoding) {
  return DecodeLines(bytes, encoding,
                     {"name its encoding, as in --encoding windows-1252",
                      "it needs --encoding, such as UTF-16LE"});
}

absl::StatusOr<std::string> ReadTextFile(const std::string& path) {
  QUIRE_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  const auto lines = DecodeLines(
      bytes, "UTF-8", {"save it as UTF-8", "it needs saving as UTF-8"});
  if (!lines.ok()) {
    return InvalidArgument("{} {}", path, MessageOf(lines.status()));
  }
  if (lines->empty()) return InvalidArgument("{} is empty", path);
  std::string text;
  int64_t number = 1;
  for (const TextLine& line : *lines) {
    text.append(line.number - number, '\n').append(line.text);
    number = line.number;
  }
  return text;
}

bool IsKnownEncoding(const std::string& encoding) {
  return OpenConverter(encoding) != nullptr;
}

}  // namespace quire::cli
