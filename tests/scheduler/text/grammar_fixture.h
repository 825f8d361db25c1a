// Finishes builders with llguidance itself, and tries texts on the result.

#ifndef QUIRE_TESTS_SCHEDULER_TEXT_GRAMMAR_FIXTURE_H_
#define QUIRE_TESTS_SCHEDULER_TEXT_GRAMMAR_FIXTURE_H_

#include <string>
#include <string_view>
#include <vector>

#include "common/error_details.h"
#include "common/grammar/matcher.h"
#include "gtest/gtest.h"
#include "scheduler/text/grammar/grammar_builder.h"
#include "tests/common/grammar/small_grammars.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {

class GrammarFixture : public testing::Test {
 protected:
  using Texts = std::vector<std::string>;

  static Json Parsed(std::string_view text) {
    return Json::Parse(text, "a test").value();
  }

  static GrammarBuilder Shaped(decltype(OutputShape::rule) rule) {
    GrammarBuilder builder;
    builder.Define("start", builder.AddShape({std::move(rule), "shape"}));
    return builder;
  }

  absl::StatusOr<grammar::Matcher> Compile(const GrammarBuilder& builder) {
    WorkMeter meter;
    const auto check = [this](const std::string& grammar) {
      return grammar::Matcher::Compile(vocabulary_, grammar).status();
    };
    QUIRE_ASSIGN_OR_RETURN(const std::string grammar,
                           builder.Finish(check, meter));
    return grammar::Matcher::Compile(vocabulary_, grammar);
  }

  void Expect(const GrammarBuilder& builder, const Texts& valid,
              const Texts& invalid) {
    ASSERT_OK_AND_ASSIGN(const grammar::Matcher start, Compile(builder));
    std::vector<uint32_t> mask(vocabulary_.mask_words());
    const auto allows = [&](const std::string& text) {
      grammar::Matcher matcher = start.Clone();
      for (const unsigned char byte : text) {
        // Filling a mask tries every byte, and so finds what is too complex.
        EXPECT_OK(matcher.FillMask(mask)) << text;
        if (!matcher.Consume(byte).ok()) return false;
      }
      return matcher.IsAccepting();
    };
    for (const std::string& text : valid) EXPECT_TRUE(allows(text)) << text;
    for (const std::string& text : invalid) EXPECT_FALSE(allows(text)) << text;
  }

  void ExpectRefusal(const GrammarBuilder& builder, std::string_view words,
                     std::string_view field = "shape") {
    const absl::Status status = Compile(builder).status();
    EXPECT_TRUE(FailsWith(status, words));
    EXPECT_TRUE(absl::IsInvalidArgument(status));
    EXPECT_EQ(FieldOf(status), field);
    EXPECT_LT(status.message().size(), 400U);
    EXPECT_EQ(MessageOf(status).find('\n'), std::string_view::npos);
  }

 private:
  const grammar::Vocabulary vocabulary_ =
      grammar::Vocabulary::Create(grammar::ByteTokens(),
                                  grammar::kByteVocabSize)
          .value();
};

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_SCHEDULER_TEXT_GRAMMAR_FIXTURE_H_
