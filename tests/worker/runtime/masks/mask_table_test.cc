// Masks in real steps, on the reference back end.

#include <future>
#include <regex>
#include <thread>

#include "kernels/reference/reference_backend.h"
#include "tests/worker/runtime/masks/masked_rank.h"

namespace quire::worker {
namespace {

constexpr int32_t kVocabSize = 101;
constexpr int kSteps = 8;
constexpr char kRegex[] = "[a-f][g-m][n-z]q[a-f][g-m]";

// Keeps a background thread busy for as long as it lives.
class Blockage {
 public:
  explicit Blockage(TaskQueue& queue) {
    std::promise<void> begun;
    const std::future<void> has_begun = begun.get_future();
    queue.Post([begun = std::move(begun),
                end = end_.get_future()](const absl::Status&) mutable {
      begun.set_value();
      end.wait();
    });
    has_begun.wait();
  }

 private:
  std::promise<void> end_;
};

class MaskTableTest : public testing::Test {
 protected:
  MaskTableTest() { TinyModel("llama", 4, 2, kVocabSize).Write(folder_); }

  const Rank& NewRank() {
    rank_ = std::make_unique<Rank>();
    rank_->backend = kernels::MakeReferenceBackend();
    rank_->options.masks = options;
    rank_->options.logit_rows = 2;  // So that a draw has several parts.
    EXPECT_OK(rank_->Start(folder_, /*block_size=*/16));
    return *rank_;
  }

  static StepPlan PlanOf(const std::vector<std::string>& regexes) {
    StepPlan plan = {.epoch = kEpoch};
    for (SlotId slot = 0; slot < std::ssize(regexes); ++slot) {
      AddSequence(slot, regexes[slot], plan);
    }
    return plan;
  }

  std::vector<TokenId> Alone(const std::string& regex) {
    return Generate(NewRank(), PlanOf({regex}), kSteps)[0];
  }

  // Starts slot 0 again, after `output`.
  static StepPlan Restart(uint64_t step, const std::vector<TokenId>& output) {
    StepPlan plan = PlanOf({kRegex});
    plan.step = step;
    std::vector<TokenId>& tokens = plan.starts[0].tokens;
    tokens.insert(tokens.end(), output.begin(), output.end());
    plan.chunks[0].num_tokens = std::ssize(tokens);
    if (step > 0) plan.new_constraints.clear();
    return plan;
  }

  static std::vector<ConstrainedChoice> AwaitReady(const Rank& rank) {
    std::vector<ConstrainedChoice> ready;
    while (rank.runner->owes_masks()) {
      ready = rank.runner->TakeReadyMasks();
      std::this_thread::yield();
    }
    return ready;
  }

  GrammarHost host{2};
  MaskOptions options = Letters(host, kVocabSize);

 private:
  TempFolder folder_;
  std::unique_ptr<Rank> rank_;
};

TEST_F(MaskTableTest, EachSequenceDrawsInABatchWhatItDrawsAlone) {
  const std::vector<std::string> regexes = {kRegex, "", "(xy)+z", "[a-c]{20}"};
  Outputs together = Generate(NewRank(), PlanOf(regexes), kSteps);
  EXPECT_TRUE(std::regex_search(TextOf(together[0]),
                                std::regex(std::string("^") + kRegex + "\\.")))
      << TextOf(together[0]);
  for (SlotId slot = 0; slot < std::ssize(regexes); ++slot) {
    EXPECT_EQ(together[slot], Alone(regexes[slot])) << regexes[slot];
  }
}

TEST_F(MaskTableTest, ASequenceThatStartsAgainReplaysItsOutput) {
  const std::vector<TokenId> whole = Alone(kRegex);
  const auto middle = whole.begin() + 3;
  EXPECT_EQ(
      Generate(NewRank(), Restart(0, {whole.begin(), middle}), kSteps - 3)[0],
      std::vector(middle, whole.end()));
}

TEST_F(MaskTableTest, MinTokensYieldsOnlyWhereNothingButTheEndIsLeft) {
  StepPlan plan = PlanOf({"a{1,3}"});
  plan.starts[0].sampling.min_tokens = 6;
  plan.starts[0].sampling.logit_bias = {{0, 100}};
  EXPECT_EQ(TextOf(Generate(NewRank(), plan, 4)[0]), "aaa.");
}

TEST_F(MaskTableTest, AnEmptyMaskFailsItsSequenceAlone) {
  const std::vector<TokenId> expected = Alone(kRegex);
  const StepPlan plan = PlanOf({"a0", kRegex});  // No token is a digit.
  Outputs outputs = Generate(NewRank(), plan, kSteps);
  EXPECT_EQ(TextOf(outputs[0]), "a");
  EXPECT_EQ(outputs[1], expected);

  const Rank& rank = NewRank();
  ASSERT_OK(rank.Run(plan));
  ASSERT_OK_AND_ASSIGN(
      const StepResult result,
      rank.Run({.epoch = kEpoch, .step = 1, .chunks = plan.chunks}));
  EXPECT_TRUE(result.slots.at(0).request_at_fault);
  EXPECT_TRUE(FailsWith(Aborted("{}", result.slots[0].error), "after 1 token"));
}

TEST_F(MaskTableTest, OthersGoOnWhileAGrammarCompiles) {
  const std::vector<TokenId> free = Alone("");
  options.patience = {};
  const Rank& rank = NewRank();
  {
    const Blockage blockage(host.compiler());
    Outputs outputs = Generate(rank, PlanOf({kRegex, ""}), kSteps);
    EXPECT_TRUE(outputs[0].empty());
    EXPECT_EQ(outputs[1], free);
    EXPECT_TRUE(rank.runner->TakeReadyMasks().empty());
  }
  EXPECT_EQ(AwaitReady(rank), std::vector<ConstrainedChoice>(1));
  const Outputs outputs = Generate(rank, Restart(kSteps, {}), kSteps);
  EXPECT_EQ(outputs.at(0), Alone(kRegex));
}

TEST_F(MaskTableTest, AnOverdrawnRequestHasItsMasksComputedInTheBackground) {
  const std::vector<TokenId> expected = Alone(kRegex);
  options.request_credit = {};
  EXPECT_EQ(Alone(kRegex), expected);

  options.patience = {};
  const Rank& rank = NewRank();
  {
    const Blockage blockage(host.slow_lane());
    ASSERT_OK(rank.Run(PlanOf({kRegex})));
    StepPlan plan = {.epoch = kEpoch, .step = 1, .chunks = {{0, 1}}};
    AddSequence(1, "", plan);
    ASSERT_OK_AND_ASSIGN(const StepResult result, rank.Run(plan));
    EXPECT_TRUE(result.slots.at(0).mask_is_late);
    EXPECT_EQ(result.slots.at(1).tokens.size(), 1);
  }
  AwaitReady(rank);
  // The parked guide has the mask, so that no thread need compute it.
  const Blockage compiler(host.compiler());
  const Blockage slow_lane(host.slow_lane());
  EXPECT_EQ(Generate(rank, Restart(2, {expected[0]}), 1)[0],
            std::vector{expected[1]});
}

TEST_F(MaskTableTest, AnOverdrawnStepLeavesOnlyGrammarsToTheBackground) {
  options.step_credit = {};
  options.patience = {};
  const Rank& rank = NewRank();
  ASSERT_OK(rank.Run(PlanOf({kRegex})));
  const Blockage blockage(host.slow_lane());
  StepPlan plan = {.epoch = kEpoch, .step = 1, .chunks = {{0, 1}}};
  AddSequence(1, "a", plan);
  plan.new_constraints[0].constraint =
      std::make_shared<Constraint>(Constraint{.allowed_tokens = {9}});
  ASSERT_OK_AND_ASSIGN(const StepResult result, rank.Run(plan));
  EXPECT_TRUE(result.slots.at(0).mask_is_late);
  EXPECT_EQ(result.slots.at(1).tokens, NewTokens{9});
}

TEST_F(MaskTableTest, AStartUnderAnEndedConstraintIsRefused) {
  const Rank& rank = NewRank();
  ASSERT_OK(rank.Run(PlanOf({kRegex})));
  StepPlan plan = Restart(1, {});
  plan.ended_constraints = {0};
  EXPECT_TRUE(FailsWith(rank.Run(plan), "constraint 0 is unknown"));
}

}  // namespace
}  // namespace quire::worker
