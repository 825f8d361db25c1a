#include "common/utf8.h"

#include <string>
#include <string_view>

#include "absl/strings/str_replace.h"
#include "common/escape.h"
#include "common/status.h"
#include "gtest/gtest.h"

namespace quire {
namespace {

// The texts are those of Python's decode(errors="replace"), with ? for U+FFFD.
constexpr struct {
  const char* bytes;
  const char* text;
  size_t first_bad_byte;
} kIllFormed[] = {
    {"x\xF1\x80\x80\xE1\x80\xC2y\x80z", "x???y?z", 1},      // Cut short.
    {"\xC0\xAF\xE0\x80\xBF\xF0\x81\x82z", "????????z", 0},  // Overlong.
    {"é\xED\xA0\x80\xED\xBF\xBFz", "é??????z", 2},          // Surrogates.
    {"\xF4\x90\x80\x80\xF5\xFFz", "??????z", 0},            // Above U+10FFFF.
    {"\U0010FFFF\xF0\x9F\x99", "\U0010FFFF?", 4},  // Cut off by the end.
};

TEST(Utf8Test, ReplacesEachMaximalSubpartWholeOrAByteAtATime) {
  for (const auto& [bytes, text, first_bad_byte] : kIllFormed) {
    const std::string expected = absl::StrReplaceAll(text, {{"?", "\uFFFD"}});
    EXPECT_EQ(WellFormed(bytes), expected);

    std::string held;
    std::string streamed;
    for (const char byte : std::string_view(bytes)) {
      held += byte;
      MoveCharacters(held, /*more_to_come=*/true, streamed);
    }
    MoveCharacters(held, /*more_to_come=*/false, streamed);
    EXPECT_EQ(streamed, expected);
  }
}

TEST(Utf8Test, NamesTheFirstBadByte) {
  for (const auto& [bytes, text, first_bad_byte] : kIllFormed) {
    EXPECT_FALSE(IsUtf8(bytes));
    EXPECT_EQ(CheckUtf8(bytes),
              InvalidArgument("invalid UTF-8 at byte {}", first_bad_byte));
  }
}

}  // namespace
}  // namespace quire
