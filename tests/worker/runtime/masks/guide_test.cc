#include "worker/runtime/masks/guide.h"

#include <set>
#include <string>

#include "kernels/sample_params.h"
#include "tests/common/grammar/small_grammars.h"
#include "tests/support/status_matchers.h"

namespace quire::worker {
namespace {

using Tokens = std::set<TokenId>;

enum : TokenId {
  kEnd,
  kSpecial,
  kA,
  kB,
  kNewline,
  kOpen,
  kClose,
  kCloseFirstHalf,
  kCloseSecondHalf,
  kEuroFirstBytes,
  kEuroLastByte,
  kPadding,  // The model has it, and the tokenizer does not.
  kVocabSize,
};

class GuideTest : public testing::Test {
 protected:
  Guide Replay(const std::vector<TokenId>& output) {
    constraint.grammar_key = constraint.grammar;
    Guide guide(Rules::Create(std::make_shared<Constraint>(constraint),
                              grammars, kVocabSize)
                    .value(),
                stop_tokens, output);
    guide.CompileMatcher();
    guide.Update();
    return guide;
  }

  // What may follow `output`, whether that was drawn or is replayed.
  Tokens After(const std::vector<TokenId>& output) {
    Guide guide = Replay({});
    for (const TokenId token : output) {
      guide.Append(token);
      guide.Update();
    }
    EXPECT_OK(guide.status());
    EXPECT_TRUE(std::ranges::equal(guide.mask(), Replay(output).mask()));
    Tokens allowed;
    for (TokenId token = 0; token < kVocabSize; ++token) {
      if ((guide.mask()[0] >> token & 1) != 0) allowed.insert(token);
    }
    return allowed;
  }

  bool IsFreeAfter(const std::vector<TokenId>& output) {
    return After(output).size() == kVocabSize;
  }

  void SetBudget(const std::string& start, int32_t max_tokens) {
    constraint.thinking_budget = {
        start, "</t>", max_tokens, {kNewline, kClose, kNewline}};
  }

  Constraint constraint;
  std::vector<TokenId> stop_tokens = {kEnd};
  std::shared_ptr<Grammars> grammars = std::make_shared<Grammars>(
      grammar::TokensOf({"", "", "a", "b", "\n", "<t>", "</t>", "</", "t>",
                         "\xE2\x82", "\xAC"},
                        {kEnd}),
      kVocabSize);
};

TEST_F(GuideTest, AllowedTokensAloneNeedNoVocabularyAndAddNoEnd) {
  grammars = nullptr;
  constraint.allowed_tokens = {kA, kPadding};
  EXPECT_EQ(After({kA}), (Tokens{kA, kPadding}));
}

TEST_F(GuideTest, AGrammarWithoutAVocabularyIsTheServersFault) {
  grammars = nullptr;
  constraint.grammar = grammar::Lark(R"(start: "a")");
  EXPECT_TRUE(absl::IsInternal(Replay({}).status()));
}

TEST_F(GuideTest, ATokenOutsideTheVocabularyIsRefused) {
  constraint.allowed_tokens = {kVocabSize};
  EXPECT_TRUE(FailsWith(Rules::Create(std::make_shared<Constraint>(constraint),
                                      grammars, kVocabSize),
                        "outside 0 to 11"));
}

TEST_F(GuideTest, OnlyStopTokensWithoutTextJoinTheEnd) {
  constraint.grammar = grammar::Lark(R"(start: "a"+)");
  stop_tokens = {kEnd, kSpecial, kB};
  EXPECT_EQ(After({}), Tokens{kA});
  EXPECT_EQ(After({kA}), (Tokens{kEnd, kSpecial, kA}));
  // For the step that is in flight when the sequence ends.
  EXPECT_FALSE(After({kA, kSpecial}).empty());
  EXPECT_FALSE(After({kA, kEnd}).empty());
}

TEST_F(GuideTest, AnEmptyMaskIsTheRequestsFault) {
  constraint.grammar = grammar::Lark(R"(start: ("a" | "\n") "b")");
  constraint.allowed_tokens = {kA};
  EXPECT_EQ(After({}), Tokens{kA});
  const absl::Status error = Replay({kA}).status();
  EXPECT_TRUE(absl::IsInvalidArgument(error));
  EXPECT_TRUE(FailsWith(error, "allowed_token_ids"));
}

TEST_F(GuideTest, ASpentBudgetForcesTheWholeClosingOnce) {
  SetBudget("<t>", 2);
  EXPECT_TRUE(IsFreeAfter({kNewline, kOpen, kA}));
  std::vector<TokenId> output = {kNewline, kOpen, kA, kB};
  for (const TokenId forced : {kNewline, kClose, kNewline}) {
    EXPECT_EQ(After(output), Tokens{forced});
    output.push_back(forced);
  }
  EXPECT_TRUE(IsFreeAfter(output));
  output.insert(output.end(), {kOpen, kA, kA, kA});
  EXPECT_TRUE(IsFreeAfter(output));
}

TEST_F(GuideTest, ABudgetOfZeroClosesAtOnce) {
  SetBudget("", 0);
  EXPECT_EQ(After({}), Tokens{kNewline});
  SetBudget("<t>", 0);
  EXPECT_TRUE(IsFreeAfter({}));
  EXPECT_EQ(After({kOpen}), Tokens{kNewline});
}

TEST_F(GuideTest, ABudgetLeavesAloneWhatIsNoReasoning) {
  SetBudget("<t>", 3);
  EXPECT_TRUE(IsFreeAfter({kA, kOpen, kA, kA, kA}));
  EXPECT_TRUE(IsFreeAfter({kOpen, kClose, kA, kA}));
  EXPECT_TRUE(IsFreeAfter({kOpen, kA, kCloseFirstHalf, kCloseSecondHalf}));
}

TEST_F(GuideTest, ABudgetCutsNoCharacter) {
  SetBudget("", 1);
  EXPECT_TRUE(IsFreeAfter({kEuroFirstBytes}));
  EXPECT_EQ(After({kEuroFirstBytes, kEuroLastByte}), Tokens{kNewline});
}

TEST_F(GuideTest, ABudgetLetsTheModelFinishItsOwnClosing) {
  SetBudget("", 1);
  EXPECT_TRUE(IsFreeAfter({kCloseFirstHalf}));
  EXPECT_TRUE(IsFreeAfter({kCloseFirstHalf, kCloseSecondHalf}));
  EXPECT_EQ(After({kCloseFirstHalf, kA}), Tokens{kNewline});
  EXPECT_EQ(After(std::vector<TokenId>(5, kCloseFirstHalf)), Tokens{kNewline});
}

TEST_F(GuideTest, ABudgetWaitsUntilTheGrammarAllowsTheClosing) {
  SetBudget("", 1);
  constraint.grammar = grammar::Lark(R"(start: "ab"+ "\n</t>\n" "b")");
  EXPECT_EQ(After({kA}), Tokens{kB});
  EXPECT_EQ(After({kA, kB}), Tokens{kNewline});
  EXPECT_EQ(After({kA, kB, kNewline}), Tokens{kClose});
}

}  // namespace
}  // namespace quire::worker
