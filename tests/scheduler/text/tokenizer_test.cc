#include "scheduler/text/tokenizer/tokenizer.h"

#include <string>
#include <thread>
#include <vector>

#include "common/files.h"
#include "common/hub/model_files.h"
#include "common/utf8.h"
#include "nlohmann/json.hpp"
#include "tests/support/limited_meter.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_tokenizers.h"

namespace quire::scheduler {
namespace {

using Ids = std::vector<TokenId>;
using nlohmann::json;

json ReadData(const std::string& name) {
  return json::parse(ReadFile("tests/data/tokenizers/" + name).value());
}

// Written by tests/oracle/tokenizer_cases.py.
const json& Oracle() {
  static const json oracle = ReadData("cases.json");
  return oracle;
}

std::vector<std::string> CaseNames() {
  std::vector<std::string> names;
  for (const auto& entry : Oracle()["cases"].items()) {
    names.push_back(entry.key());
  }
  return names;
}

absl::StatusOr<std::unique_ptr<const Tokenizer>> Load(
    const std::string& name, const std::string& further_patch = "{}") {
  const json& entry = Oracle()["cases"].at(name);
  if (entry.contains("hub_model")) {
    QUIRE_ASSIGN_OR_RETURN(const auto files,
                           ModelFiles::Open(entry["hub_model"]));
    QUIRE_ASSIGN_OR_RETURN(const auto path, files->Require("tokenizer.json"));
    return ParseTokenizer(ReadFile(path).value());
  }
  json description = ReadData(entry["base"]);
  description.merge_patch(entry["patch"]);
  description.merge_patch(json::parse(further_patch));
  return ParseTokenizer(description.dump());
}

std::string Repeat(std::string_view unit, size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += unit;
  return text;
}

class TokenizerOracleTest : public testing::TestWithParam<std::string> {};

TEST_P(TokenizerOracleTest, EncodesAndDecodesAsTheTokenizersLibrary) {
  ASSERT_OK_AND_ASSIGN(const auto tokenizer, Load(GetParam()));
  const json& expected = Oracle()["cases"][GetParam()];
  const json& texts = Oracle()["texts"];
  for (size_t i = 0; i < texts.size(); ++i) {
    SCOPED_TRACE(texts[i].dump(-1, ' ', /*ensure_ascii=*/true));
    const std::string text = texts[i];
    const Ids ids = expected["ids"][i];
    const json& decoded = expected["decoded"][i];
    EXPECT_EQ(tokenizer->Encode(text, true).value(), ids);
    EXPECT_EQ(tokenizer->Decode(ids, true),
              decoded.is_null() ? text : decoded.get<std::string>());
  }
  EXPECT_EQ(tokenizer->Encode(texts.back().get<std::string>(), false).value(),
            expected["last_plain_ids"].get<Ids>());
  EXPECT_EQ(tokenizer->Decode(expected["ids"].back().get<Ids>(), false),
            expected["last_decoded_with_special"].get<std::string>());
}

INSTANTIATE_TEST_SUITE_P(Styles, TokenizerOracleTest,
                         testing::ValuesIn(CaseNames()),
                         [](const auto& test) { return test.param; });

TEST(TokenizerTest, IgnoresStoredTruncationAndPadding) {
  ASSERT_OK_AND_ASSIGN(const auto tokenizer, Load("llama3", R"({
      "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
      "padding": {"strategy": {"Fixed": 64}, "pad_id": 0}})"));
  EXPECT_EQ(
      tokenizer->Encode(Oracle()["texts"][2].get<std::string>(), true).value(),
      Oracle()["cases"]["llama3"]["ids"][2].get<Ids>());
}

TEST(TokenizerTest, RefusesWhatItCannotFollowByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"model": {"type": "Unigram"}})", R"(model.type is "Unigram")"},
      {R"({"model": {"dropout": 0.1}})", "model.dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"model": {"vocab": {"x": -1}}})", "model.vocab.x must be an id"},
      {R"({"model": {"vocab": {"x": 4000000000}}})", "must be an id"},
      {R"({"model": {"vocab": {"x": 4000000}}})", "must be an id"},
      {R"({"model": {"vocab": {"new": 1}}})", "has id 1 twice"},
      {R"({"model": {"merges": ["ab"]}})", "model.merges has no pair"},
      {R"({"model": {"merges": [["q", "zz"]]}})", R"(joins "q" and "zz")"},
      {R"({"model": null})", "model.type is missing"},
      {R"({"normalizer": {"type": "Precompiled"}})", R"("Precompiled")"},
      {R"({"pre_tokenizer": {"pretokenizers": [{"type": "UnicodeScripts"}]}})",
       R"(pre_tokenizer.pretokenizers[0].type is "UnicodeScripts")"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a"}}})",
       "pattern.Regex does not compile"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[a&&b]"}}})",
       "uses &&"},
      {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "_",
                             "prepend_scheme": "last"}})",
       R"(prepend_scheme is "last")"},
      {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "  "}})",
       "replacement must be one character"},
      {R"-({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(*NO_JIT)a"}}})-",
       "uses (*...)"},
      {R"({"post_processor": {"type": "Novel"}})", R"("Novel")"},
      {R"({"decoder": {"type": "WordPiece"}})", R"("WordPiece")"},
      {R"({"decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"},
                       {"type": "ByteFallback"}]}})",
       "ByteFallback of joined tokens"},
      {R"({"added_tokens": [{"id": 1}]})", "added_tokens[0].content"}};
  for (const auto& [patch, words] : cases) {
    EXPECT_TRUE(FailsWith(Load("llama3", patch), words)) << patch;
  }
}

json Copies(int count, const json& member) {
  return json::array_t(count, member);
}

// A patch that makes `stage` a Sequence, whose list is named `list`.
std::string SequenceOf(const char* stage, const char* list, int count,
                       const char* component) {
  const json sequence = {{"type", "Sequence"},
                         {list, Copies(count, json::parse(component))}};
  return json{{stage, sequence}}.dump();
}

TEST(TokenizerTest, RefusesAFileWhoseWorkIsOutOfProportion) {
  const json special = {{"SpecialToken", {{"id", "s"}}}};
  const json repeats = {{"type", "TemplateProcessing"},
                        {"single", Copies(20, special)},
                        {"special_tokens", {{"s", {{"ids", Copies(20, 1)}}}}}};
  const json long_token = {{"content", std::string(1025, 'a')}};
  const std::pair<std::string, const char*> cases[] = {
      {SequenceOf("normalizer", "normalizers", 257, R"({"type": "NFC"})"),
       "normalizer has too many components"},
      {SequenceOf("pre_tokenizer", "pretokenizers", 3,
                  R"({"type": "ByteLevel", "add_prefix_space": true})"),
       "too many ByteLevel"},
      {SequenceOf(
           "decoder", "decoders", 12,
           R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"})"),
       "makes a text too long"},
      {json{{"post_processor", repeats}}.dump(),
       "more than 256 special tokens"},
      {json{{"added_tokens", Copies(1, long_token)}}.dump(),
       "token with id 901 is longer than 1024"}};
  for (const auto& [patch, words] : cases) {
    EXPECT_TRUE(FailsWith(Load("llama3", patch), words)) << words;
  }
}

TEST(TokenizerTest, RefusesATextThatItsNormalizerKeepsDoubling) {
  ASSERT_OK_AND_ASSIGN(
      const auto tokenizer,
      Load(
          "llama3",
          SequenceOf(
              "normalizer", "normalizers", 12,
              R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"})")));
  EXPECT_OK(tokenizer->Encode("b", false));
  EXPECT_TRUE(
      FailsWith(tokenizer->Encode("a", false), "makes a text too long"));
}

TEST(TokenizerTest, GivesUpOnAPatternThatBacktracksWithoutEnd) {
  ASSERT_OK_AND_ASSIGN(
      const auto tokenizer,
      Load(
          "llama3",
          R"-({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a|aa)+[bc]"}}})-"));
  EXPECT_TRUE(FailsWith(tokenizer->Encode(std::string(32, 'a'), false),
                        "the tokenizer's pattern gave up"));
}

// The last of these is the character that NFKC lengthens most.
TEST_P(TokenizerOracleTest, ReachesNoLimitOnALongRunOfOneCharacter) {
  ASSERT_OK_AND_ASSIGN(const auto tokenizer, Load(GetParam()));
  for (const char* unit : {" ", "\n", "A", "7", "\uFDFA"}) {
    EXPECT_OK(tokenizer->Encode(Repeat(unit, 3000) + "x", false)) << unit;
  }
}

TEST(TokenizerTest, RefusesInvalidUtf8) {
  const auto tokenizer = ByteTokenizer();
  for (const char* text : {"ab\xff", "ab\xc3", "ab\xc0\x80", "ab\xed\xa0\x80",
                           "ab\xf4\x90\x80\x80", "ab\x80"}) {
    EXPECT_TRUE(FailsWith(tokenizer->Encode(text, true), "UTF-8 at byte 2"));
  }
}

// Anything quadratic in these would run past the test's time limit.
TEST(TokenizerTest, TakesAMegabyteOfOneWordOrOfSpaces) {
  ASSERT_OK_AND_ASSIGN(const auto tokenizer, Load("llama3"));
  for (const char* unit : {"weather", " "}) {
    const std::string text = Repeat(unit, 1 << 20) + "x";
    ASSERT_OK_AND_ASSIGN(const Ids ids, tokenizer->Encode(text, false));
    EXPECT_TRUE(tokenizer->Decode(ids, false) == text);
  }
}

// A matcher that tries \s+$ afresh from each space takes quadratic time here,
// or else reaches its limit on backtracking.
TEST(TokenizerTest, TakesAMegabyteOfSpacesThatDoNotEndTheLine) {
  ASSERT_OK_AND_ASSIGN(const auto tokenizer, Load("deepseek"));
  const std::string text = Repeat(" ", 1 << 20) + "1";
  ASSERT_OK_AND_ASSIGN(const Ids ids, tokenizer->Encode(text, false));
  EXPECT_TRUE(tokenizer->Decode(ids, false) == text);
}

TEST(TokenizerTest, EncodesAMegabyteWordAsTheTokenizersLibrary) {
  ASSERT_OK_AND_ASSIGN(const auto tokenizer, Load("smollm2"));
  std::string word(1 << 20, ' ');
  uint64_t state = 1;
  for (char& letter : word) {
    state = state * 48271 % 2147483647;
    letter = "etaoinshrdlu"[state % 12];
  }
  ASSERT_OK_AND_ASSIGN(const Ids ids, tokenizer->Encode(word, true));
  uint32_t checksum = 0;
  for (const TokenId id : ids) checksum = checksum * 31 + id;
  const json expected = ReadData("long_word.json");
  EXPECT_EQ(ids.size(), expected["count"].get<size_t>());
  EXPECT_EQ(checksum, expected["checksum"].get<uint32_t>());
}

// Each merge outranks the one on its left, so the word's last letter decides
// how all of it pairs up. No window can show that.
TEST(TokenizerTest, EncodesAWordWhoseEndDecidesItsStart) {
  constexpr int kLetters = 12'000;
  std::vector<std::string> letters(kLetters);
  json model;
  for (int i = 0; i < kLetters; ++i) {
    AppendUtf8(0x4E00 + i, letters[i]);
    model["vocab"][letters[i]] = i;
  }
  for (int i = kLetters - 2; i >= 0; --i) {
    model["vocab"][letters[i] + letters[i + 1]] = kLetters + i;
    model["merges"].push_back(letters[i] + " " + letters[i + 1]);
  }
  ASSERT_OK_AND_ASSIGN(
      const auto tokenizer,
      ParseTokenizer(
          json{{"model", model}, {"decoder", {{"type", "Fuse"}}}}.dump()));
  for (const int size : {kLetters - 1, kLetters}) {
    std::string word;
    for (int i = 0; i < size; ++i) word += letters[i];
    Ids expected(size % 2, 0);
    for (int i = size % 2; i < size; i += 2) expected.push_back(kLetters + i);
    WorkMeter meter;
    EXPECT_TRUE(
        tokenizer->Encode(word, false, {meter, expected.size()}).value().ids ==
        expected);
  }
}

// Among these are what some tokenizer drops, fuses, strips or composes.
TEST_P(TokenizerOracleTest, RefusesOnlyWhatIsOverTheLimitAndNeverOvercounts) {
  ASSERT_OK_AND_ASSIGN(const auto tokenizer, Load(GetParam()));
  for (const char* unit :
       {"a", " ", "-", "\x04", "\U000E0100", "e\u0301", "the ", "<s>"}) {
    const std::string text = Repeat(unit, 24 << 10) + "<s>";
    ASSERT_OK_AND_ASSIGN(const Ids ids, tokenizer->Encode(text, true));
    WorkMeter meter;
    EXPECT_TRUE(
        tokenizer->Encode(text, true, {meter, ids.size()}).value().ids == ids)
        << unit;
    for (const size_t limit : {size_t{0}, ids.size() / 8, ids.size() - 1}) {
      if (limit >= ids.size()) continue;
      const size_t at_least =
          tokenizer->Encode(text, true, {meter, limit}).value().at_least;
      EXPECT_GT(at_least, limit) << unit;
      EXPECT_LE(at_least, ids.size()) << unit;
    }
  }
}

TEST(TokenizerTest, StopsEarlyInOneWordOrMany) {
  ASSERT_OK_AND_ASSIGN(const auto tokenizer, Load("llama3"));
  for (const char* unit : {"weather", "the weather ", " "}) {
    const std::string text = Repeat(unit, 1 << 20);
    LimitedMeter whole;
    const size_t count =
        tokenizer->Encode(text, false, {whole}).value().ids.size();
    // Beside the ids, which double as they grow, there is one rewritten copy.
    EXPECT_LT(whole.peak(), 12 * count + 3 * text.size()) << unit;
    WorkMeter meter;
    EXPECT_LT(
        tokenizer->Encode(text, false, {meter, count / 2}).value().at_least,
        count * 3 / 4)
        << unit;
    LimitedMeter cancelled;
    cancelled.CancelAfter(whole.checks() * 3 / 4);
    EXPECT_TRUE(absl::IsCancelled(
        tokenizer->Encode(text, false, {cancelled}).status()));
  }
}

TEST(TokenizerTest, RefusesByItsSizeATextThatCannotFit) {
  ASSERT_OK_AND_ASSIGN(const auto tokenizer, Load("llama3"));
  LimitedMeter no_memory(100);
  EXPECT_GT(tokenizer->Encode(Repeat("a", 1 << 20), false, {no_memory, 1000})
                .value()
                .at_least,
            1000);
}

TEST(TokenizerTest, ChargesForADeepMatchAndForNormalizing) {
  for (
      const char* patch :
      {R"-({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(?:a|b.|\uFDFA)+c?"}}})-",
       R"({"normalizer": {"type": "NFKC"}})"}) {
    ASSERT_OK_AND_ASSIGN(const auto tokenizer, Load("llama3", patch));
    const std::string text = Repeat("\uFDFA", 256 << 10);
    EXPECT_OK(tokenizer->Encode(text, false));
    // The limit on tokens keeps the ids from taking the memory.
    LimitedMeter small(1 << 20);
    EXPECT_TRUE(
        FailsWith(tokenizer->Encode(text, false, {small, 1}), "over the limit"))
        << patch;
  }
}

TEST(TokenizerTest, OrdersALongRunOfMarks) {
  ASSERT_OK_AND_ASSIGN(const auto tokenizer, Load("qwen"));
  constexpr size_t kBytes = 1 << 17;
  ASSERT_OK_AND_ASSIGN(
      const Ids ids,
      tokenizer->Encode(Repeat("\u0301\u0323", 2 * kBytes), false));
  EXPECT_TRUE(tokenizer->Decode(ids, false) ==
              Repeat("\u0323", kBytes) + Repeat("\u0301", kBytes));
}

TEST(TokenizerTest, EncodesOnSeveralThreadsAtOnce) {
  ASSERT_OK_AND_ASSIGN(const auto tokenizer, Load("qwen"));
  const std::vector<std::string> texts = Oracle()["texts"];
  const std::vector<Ids> expected = Oracle()["cases"]["qwen"]["ids"];
  const auto encode_all = [&] {
    for (size_t i = 0; i < texts.size(); ++i) {
      EXPECT_EQ(tokenizer->Encode(texts[i], true).value(), expected[i]);
    }
  };
  const std::jthread other(encode_all);
  encode_all();
}

}  // namespace
}  // namespace quire::scheduler
