#include "common/escape.h"

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "fmt/core.h"

namespace quire {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

// A character, or one stray byte.
struct Piece {
  std::string_view bytes;
  std::optional<uint32_t> code;
};

Piece FirstPiece(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {bytes.substr(0, 1), lead};
  const Piece stray{bytes.substr(0, 1), std::nullopt};
  const auto size = static_cast<size_t>(std::countl_one(lead));
  if (size < 2 || size > 4 || size > bytes.size()) return stray;
  uint32_t code = lead & (0x7FU >> size);
  for (const char next : bytes.substr(1, size - 1)) {
    if ((next & 0xC0) != 0x80) return stray;
    code = code << 6 | (next & 0x3F);
  }
  constexpr std::array<uint32_t, 5> kMinOfSize = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kMinOfSize[size] || code > 0x10FFFF || surrogate) return stray;
  return {bytes.substr(0, size), code};
}

Piece TakePiece(std::string_view& bytes) {
  const Piece piece = FirstPiece(bytes);
  bytes.remove_prefix(piece.bytes.size());
  return piece;
}

bool IsControl(uint32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) ||
         (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

// As both C and JSON spell it.
std::string EscapeOf(uint32_t code) {
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  return fmt::format("\\u{:04x}", code);
}

}  // namespace

std::string WellFormed(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const Piece piece = TakePiece(bytes);
    text += piece.code ? piece.bytes : kReplacement;
  }
  return text;
}

std::string Printable(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const Piece piece = TakePiece(bytes);
    if (!piece.code) {
      text += fmt::format("\\x{:02x}", static_cast<uint8_t>(piece.bytes[0]));
    } else if (IsControl(*piece.code)) {
      text += EscapeOf(*piece.code);
    } else {
      text += piece.bytes;
    }
  }
  return text;
}

std::string Quoted(std::string_view bytes) {
  std::string text;
  for (const char byte : WellFormed(bytes)) {
    if (byte == '"' || byte == '\\') text += '\\';
    text += byte;
  }
  return '"' + Printable(text) + '"';
}

}  // namespace quire
