#include <random>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "scheduler/text/output/detokenizer.h"
#include "scheduler/text/output/stop_strings.h"
#include "tests/support/test_tokenizers.h"

namespace quire::scheduler {
namespace {

using Ids = std::vector<TokenId>;
using Pieces = std::vector<std::string>;

// One piece for each token, and one for the end.
Pieces Stream(const Ids& prompt, const Ids& output, bool skip_special = true) {
  const auto tokenizer = ByteTokenizer();
  Detokenizer detokenizer(*tokenizer, skip_special, prompt);
  Pieces pieces;
  for (const TokenId token : output)
    detokenizer.Add(token, pieces.emplace_back());
  detokenizer.Flush(pieces.emplace_back());
  return pieces;
}

TEST(DetokenizerTest, HoldsBackOnlyAnUnfinishedCharacter) {
  EXPECT_EQ(Stream({kGood}, {0xC5, 0xBE, 0xF0, 0x9F, 0x99, 0x82}),
            (Pieces{"", "ž", "", "", "", "🙂", ""}));
}

TEST(DetokenizerTest, ReplacesACharacterThatIsCutOff) {
  EXPECT_EQ(Stream({kGood}, {0xC5, 0xBE, 0xF0, 0x9F}),
            (Pieces{"", "ž", "", "", "\uFFFD"}));
}

TEST(DetokenizerTest, ReplacesIllFormedBytesAtOnce) {
  EXPECT_EQ(Stream({kGood}, {0xFF, 0xE2, 0x82, 'a', 0xED, 0xA0}),
            (Pieces{"\uFFFD", "", "", "\uFFFDa", "", "\uFFFD\uFFFD", ""}));
}

TEST(DetokenizerTest, StripsASpaceOnlyAtTheStartOfTheWholeText) {
  EXPECT_EQ(Stream({kBos, kGood}, {kMorning}), (Pieces{" morning", ""}));
  EXPECT_EQ(Stream({kBos}, {kGood, kMorning}),
            (Pieces{"Good", " morning", ""}));
  EXPECT_EQ(Stream({kSpace}, {kGood}), (Pieces{" Good", ""}));
}

TEST(DetokenizerTest, LeaksNothingOfAPromptThatEndsInsideACharacter) {
  EXPECT_EQ(Stream({0xC5}, {'a'}), (Pieces{"a", ""}));
}

TEST(DetokenizerTest, SkipsSpecialTokensIfAskedAndUnknownIdsAlways) {
  EXPECT_EQ(Stream({kGood}, {kEos, 310}), (Pieces{"", "", ""}));
  EXPECT_EQ(Stream({kGood}, {kEos, 310}, false), (Pieces{"</s>", "", ""}));
}

// What passes for each piece; then "|" at a stop, or else the rest.
Pieces Filter(const Pieces& stops, const Pieces& input) {
  StopStringFilter filter(stops);
  Pieces passed;
  for (const std::string& piece : input) {
    if (filter.Add(piece, /*may_stop=*/true, passed.emplace_back())) {
      passed.emplace_back("|");
      return passed;
    }
  }
  filter.Flush(passed.emplace_back());
  return passed;
}

TEST(StopStringFilterTest, StopsAcrossPieces) {
  EXPECT_EQ(Filter({"END"}, {"a E", "N", "D b"}), (Pieces{"a ", "", "", "|"}));
}

TEST(StopStringFilterTest, ReleasesAFalseStart) {
  EXPECT_EQ(Filter({"END"}, {"a EN"}), (Pieces{"a ", "EN"}));
  EXPECT_EQ(Filter({"END"}, {"EN", "E", "x"}), (Pieces{"", "EN", "Ex", ""}));
}

TEST(StopStringFilterTest, HoldsBackWholeCharacters) {
  EXPECT_EQ(Filter({"žž"}, {"až", "š"}), (Pieces{"a", "žš", ""}));
}

TEST(StopStringFilterTest, FindsAStopThatOverlapsOneThatCameTooEarly) {
  StopStringFilter filter(Pieces{"aba"});
  std::string passed;
  EXPECT_FALSE(filter.Add("aba", /*may_stop=*/false, passed));
  EXPECT_TRUE(filter.Add("ba", /*may_stop=*/true, passed));
  EXPECT_EQ(passed, "ab");
}

std::string CutByBruteForce(const Pieces& stops, const std::string& text) {
  for (size_t end = 1; end <= text.size(); ++end) {
    size_t longest = 0;
    for (const std::string& stop : stops) {
      if (text.substr(0, end).ends_with(stop)) {
        longest = std::max(longest, stop.size());
      }
    }
    if (longest > 0) return text.substr(0, end - longest) + "|";
  }
  return text;
}

TEST(StopStringFilterTest, AgreesWithBruteForceHoweverTheTextIsCut) {
  std::mt19937 random(1);
  const auto word = [&random](size_t shortest) {
    std::string letters(shortest + random() % 4, 'a');
    for (char& letter : letters) letter = "aab"[random() % 3];
    return letters;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const Pieces stops = {word(3), word(4)};
    const Pieces input = {word(0), word(0), word(1), word(2), word(0)};
    std::string text;
    for (const std::string& piece : input) text += piece;
    std::string passed;
    for (const std::string& piece : Filter(stops, input)) passed += piece;
    ASSERT_EQ(passed, CutByBruteForce(stops, text)) << text;
  }
}

}  // namespace
}  // namespace quire::scheduler
