#include <memory>

#include "tests/scheduler/engine/engine_fixture.h"

namespace quire::scheduler {
namespace {

using EngineConstraintsTest = EngineFixture;

TEST_F(EngineConstraintsTest, OnlyRankZeroGetsTheVocabularyAndTheGrammar) {
  // More than gRPC takes by default.
  const auto vocabulary = std::make_shared<GrammarVocabulary>(GrammarVocabulary{
      std::string(20 << 18, 'a'), std::vector<uint32_t>(1 << 18, 20), {2}});
  TokenRequest request = MakeRequest(1, 5, 1);
  request.sampling.constraint =
      std::make_shared<Constraint>(Constraint{.grammar = "grammar"});
  StartServing();
  engine->SetGrammarVocabulary(vocabulary);
  ASSERT_OK(engine->Submit(request));

  for (int epoch = 1; epoch <= 2; ++epoch) {
    const Message sent = ranks[0]->Receive(Message::kGrammarVocabulary);
    EXPECT_TRUE(DecodeVocabulary(sent.grammar_vocabulary()).value() ==
                *vocabulary);
    StepPlan plan = ranks[0]->ReceivePlan();
    EXPECT_EQ(plan.new_constraints.at(0).constraint->grammar, "grammar");
    plan.new_constraints.clear();
    EXPECT_EQ(ranks[1]->ReceivePlan(), plan);
    if (epoch == 2) break;
    ranks[1].reset();
    ExpectEpochToEnd("rank 1");
    FormGroup();
  }
}

TEST_F(EngineConstraintsTest, ASequenceStartsAgainWhenItsMaskIsReady) {
  TokenRequest request = MakeRequest(9, 5, 1);
  request.sampling.constraint = std::make_shared<Constraint>();
  StartServing();
  ASSERT_OK(engine->Submit(request));
  StepResult late = model->Run(ranks[0]->ReceivePlan());
  late.slots.at(0).tokens.clear();
  late.slots.at(0).mask_is_late = true;
  ranks[0]->SendResult(late);

  worker_protocol::WorkerMessage ready;
  ready.mutable_mask_ready()->set_constraint(9);
  ranks[0]->Send(ready);
  ranks[0]->SendResult(model->Run(ranks[0]->ReceivePlan()));
  EXPECT_EQ(AwaitEnding(9).tokens, SoloTokens(request, 1));
}

}  // namespace
}  // namespace quire::scheduler
