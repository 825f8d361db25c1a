#include "common/grammar/matcher.h"

#include <string>
#include <thread>
#include <vector>

#include "common/grammar/lru_map.h"
#include "common/grammar/matcher_cache.h"
#include "common/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/common/grammar/small_grammars.h"

namespace quire::grammar {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<TokenId> Allowed(const Vocabulary& vocabulary, Matcher& matcher) {
  std::vector<uint32_t> mask(vocabulary.mask_words(), ~0U);
  EXPECT_EQ(matcher.FillMask(mask), absl::OkStatus());
  std::vector<TokenId> tokens;
  for (size_t token = 0; token < mask.size() * 32; ++token) {
    if (mask[token / 32] >> (token % 32) & 1) tokens.push_back(token);
  }
  return tokens;
}

Vocabulary Index(const GrammarVocabulary& tokens, int vocab_size) {
  return Vocabulary::Create(tokens, vocab_size).value();
}

TEST(Matcher, AllowsEveryTokenizationAndEveryCopyOfAToken) {
  const Vocabulary vocabulary = Index(
      TokensOf({"", "a", "ab", "ab", "abc", "b", "bc", "c", "a", "x"}, {0}),
      10);
  auto matcher = Matcher::Compile(vocabulary, Lark(R"(start: "abc")")).value();
  EXPECT_THAT(Allowed(vocabulary, matcher), ElementsAre(1, 2, 3, 4, 8));
  ASSERT_TRUE(matcher.Consume(8).ok());
  EXPECT_THAT(Allowed(vocabulary, matcher), ElementsAre(5, 6));

  // llguidance has a short cut for the inside of a string.
  auto text = Matcher::Compile(vocabulary, Lark(R"(start: /[^"]*/)")).value();
  EXPECT_EQ(Allowed(vocabulary, text).size(), 10);
}

TEST(Matcher, AllowsEndTokensExactlyWhereTheTextIsComplete) {
  const Vocabulary vocabulary = Index(TokensOf({"a", "", "a"}, {2, 1}), 3);
  auto matcher = Matcher::Compile(vocabulary, Lark("start: /a{1,2}/")).value();
  EXPECT_THAT(Allowed(vocabulary, matcher), ElementsAre(0));
  EXPECT_FALSE(matcher.Clone().Consume(1).ok());
  ASSERT_TRUE(matcher.Consume(0).ok());
  EXPECT_THAT(Allowed(vocabulary, matcher), ElementsAre(0, 1, 2));

  Matcher ended = matcher.Clone();
  ASSERT_TRUE(ended.Consume(1).ok());
  EXPECT_THAT(Allowed(vocabulary, ended), ElementsAre(1, 2));
  EXPECT_FALSE(ended.Consume(0).ok());

  ASSERT_TRUE(matcher.Consume(0).ok());
  EXPECT_THAT(Allowed(vocabulary, matcher), ElementsAre(1, 2));
  EXPECT_TRUE(matcher.Consume(2).ok());
}

TEST(Matcher, NeverAllowsATokenThatIsNoText) {
  const Vocabulary vocabulary = Index(
      TokensOf({"", "", "\xFF", "\xFF[1]", std::string(5000, 'a'), "a"}, {0}),
      40);
  for (const char* source : {"start: /(?s:.+)/", "start: <[0-39]>"}) {
    auto matcher = Matcher::Compile(vocabulary, Lark(source)).value();
    EXPECT_THAT(Allowed(vocabulary, matcher), ElementsAre(5)) << source;
    for (const TokenId token : {-1, 0, 1, 2, 3, 4, 39, 40, 64}) {
      EXPECT_FALSE(matcher.Clone().Consume(token).ok()) << token;
    }
  }
  EXPECT_FALSE(Matcher::Compile(vocabulary, Lark("start: <[1]>")).ok());
}

TEST(Matcher, IgnoresTokensThatTheModelLacks) {
  const GrammarVocabulary tokens = TokensOf({"", "a", "a", ""}, {3, 0});
  const Vocabulary vocabulary = Index(tokens, 2);
  auto matcher = Matcher::Compile(vocabulary, Lark("start: /a*/")).value();
  EXPECT_THAT(Allowed(vocabulary, matcher), ElementsAre(0, 1));
  EXPECT_FALSE(Vocabulary::Create(TokensOf({"a", ""}, {1}), 1).ok());
}

TEST(Matcher, FailsForGoodWhereNoTokenFits) {
  const Vocabulary vocabulary = Index(TokensOf({"", "a"}, {0}), 2);
  auto matcher = Matcher::Compile(vocabulary, Lark(R"(start: "ab")")).value();
  ASSERT_TRUE(matcher.Consume(1).ok());
  std::vector<uint32_t> mask(1);
  EXPECT_EQ(matcher.FillMask(mask),
            InvalidArgument("no token can continue the grammar"));
  EXPECT_FALSE(matcher.Consume(0).ok());
}

TEST(Matcher, SaysWhatIsWrongWithAGrammar) {
  const Vocabulary vocabulary = Index(ByteTokens(), kByteVocabSize);
  const auto error = [&](const std::string& grammar) {
    return Matcher::Compile(vocabulary, grammar).status().ToString();
  };
  EXPECT_THAT(error(Lark("start: absent")), HasSubstr("absent"));
  EXPECT_THAT(error(Lark("start: /a/") + '\0'), HasSubstr("NUL"));
}

// Runs of 1 to 80 spaces, and then an end token.
Vocabulary Spaces() {
  std::vector<std::string> texts;
  for (int size = 1; size <= 80; ++size) texts.emplace_back(size, ' ');
  return Index(TokensOf(texts, {80}), 81);
}

TEST(Matcher, GivesUpOnAMaskThatWouldTakeManySeconds) {
  // Each of the rules is any two of them. Left alone, llguidance ends with an
  // error of its own.
  std::string source = "start: \" \"~81 r0\n";
  for (int rule = 0; rule < 8; ++rule) {
    source += fmt::format("r{}: \" \"", rule);
    for (int pair = 0; pair < 64; ++pair) {
      source += fmt::format(" | r{} r{}", pair / 8, pair % 8);
    }
    source += "\n";
  }
  const Vocabulary vocabulary = Spaces();
  auto matcher = Matcher::Compile(vocabulary, Lark(source)).value();
  Matcher other = matcher.Clone();
  ASSERT_TRUE(matcher.Consume(79).ok());
  std::vector<uint32_t> mask(vocabulary.mask_words());
  EXPECT_THAT(matcher.FillMask(mask).ToString(), HasSubstr("takes too long"));
  EXPECT_EQ(Allowed(vocabulary, other).size(), 80);
}

TEST(Matcher, FollowsAPasswordsPatternWithALimitOnItsLength) {
  // Each length, with each set of kinds of character, is another lexer state.
  std::vector<std::string> texts = {""};
  for (const char kind : std::string_view("aA1!")) {
    for (size_t i = texts.size(); i-- > 0;) texts.push_back(texts[i] + kind);
  }
  for (size_t i = 1; texts[i].size() < 30; ++i)
    texts.push_back(texts[i] + texts[i].back());
  const Vocabulary vocabulary =
      Index(TokensOf(texts, {0}), static_cast<int32_t>(texts.size()));
  const auto matcher = Matcher::Compile(vocabulary, Lark(R"(start: TEXT
      TEXT: /.*[a-z].*/ & /.*[A-Z].*/ & /.*[0-9].*/ & /.*[!-,].*/ & /.{8,100}/)"));
  EXPECT_EQ(matcher.status(), absl::OkStatus());
}

TEST(Matcher, GoesOnPastItsLimitOfLexerStates) {
  // A state holds the count so far, and the letter that must come twice. So
  // each mask leaves 25 states that the output never reaches, 75,000 in all.
  std::string choices = "a";
  std::vector<std::string> texts = {"", "a"};
  for (char letter = 'b'; letter <= 'z'; ++letter) {
    choices += {'|', letter, letter};
    texts.emplace_back(1, letter);
  }
  const Vocabulary vocabulary = Index(TokensOf(texts, {0}), 27);
  auto matcher =
      Matcher::Compile(vocabulary, Lark("start: /(" + choices + "){3000}/"))
          .value();
  for (int i = 0; i < 3000; ++i) {
    ASSERT_EQ(Allowed(vocabulary, matcher).size(), 26) << i;
    ASSERT_TRUE(matcher.Consume(1).ok());
  }
  EXPECT_THAT(Allowed(vocabulary, matcher), ElementsAre(0));
}

TEST(MatcherCache, GivesEachThreadAMatcherAtTheStart) {
  MatcherCache cache(Index(ByteTokens(), kByteVocabSize));
  EXPECT_FALSE(cache.Find("key"));
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round < 20; ++round) {
        auto matcher = cache.Get("key", Lark(R"(start: "ab")")).value();
        EXPECT_THAT(Allowed(cache.vocabulary(), matcher), ElementsAre('a'));
        EXPECT_TRUE(matcher.Consume('a').ok());
      }
    });
  }
  threads.clear();
  EXPECT_TRUE(cache.Find("key"));
}

TEST(LruMap, ForgetsTheLeastRecentlyUsed) {
  LruMap<int> map(10);
  map.Insert("a", 1, 4);
  map.Insert("b", 2, 4);
  EXPECT_EQ(map.Find("a"), 1);
  map.Insert("c", 3, 4);
  map.Insert("too heavy", 4, 11);
  EXPECT_EQ(map.Find("a"), 1);
  EXPECT_EQ(map.Find("b"), std::nullopt);
  EXPECT_EQ(map.Find("c"), 3);
  EXPECT_EQ(map.Find("too heavy"), std::nullopt);
}

}  // namespace
}  // namespace quire::grammar
