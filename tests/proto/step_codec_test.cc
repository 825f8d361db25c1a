#include "proto/step_codec.h"

#include <limits>

#include "gtest/gtest.h"
#include "tests/support/status_matchers.h"

namespace quire {
namespace {

namespace pb = worker_protocol;

// No field keeps its default, and no two neighbours are alike.
StepPlan FullPlan() {
  const SamplingParams sampling{
      .knobs = {.repetition_penalty = 1.1F,
                .presence_penalty = -0.2F,
                .frequency_penalty = 0.3F,
                .temperature = 1e-30F,
                .top_k = 40,
                .top_p = 0.9F,
                .min_p = 0.05F,
                .seed = std::numeric_limits<uint64_t>::max(),
                .choice_index = 3},
      .logit_bias = {{7, -100}, {8, 2.5F}},
      .min_tokens = 4,
      .stop_tokens = {2, 7},
      .logprobs = 0,
      .prompt_logprobs = 20};
  return {
      .epoch = uint64_t{1} << 40,
      .step = 9,
      .starts = {{5, 4'000'000'000, {1, 2, 3, 4}, 3, 2, sampling, true}, {}},
      .block_edits = {{5, 1, 2, 77}, {6, 0, 3, kNoBlock}},
      .chunks = {{5, 2, Yield::kNothing}, {0, 1}, {1, 1, Yield::kTokens, 3}}};
}

StepResult FullResult() {
  const PositionLogprobs likely{-0.5F, {{4, -0.5F}, {9, -2}}};
  const PositionLogprobs impossible{-std::numeric_limits<float>::infinity()};
  return {.epoch = 3,
          .step = 4,
          .slots = {{1, 2, {4}, {likely}, 6, {impossible, likely}},
                    {.slot = 7, .error = "logits are not finite"},
                    {.error = "no token", .request_at_fault = true},
                    {.mask_is_late = true}},
          .idle_micros = 11,
          .busy_micros = int64_t{1} << 33};
}

template <typename Message>
Message OverTheWire(const Message& sent) {
  Message received;
  EXPECT_TRUE(received.ParseFromString(sent.SerializeAsString()));
  return received;
}

TEST(StepCodecTest, PlansRoundTripThroughAReusedMessage) {
  pb::Plan wire;
  for (const StepPlan& plan : {FullPlan(), StepPlan{}}) {
    EncodePlan(plan, &wire);
    ASSERT_OK_AND_ASSIGN(const StepPlan decoded, DecodePlan(OverTheWire(wire)));
    EXPECT_EQ(decoded, plan);
  }
}

TEST(StepCodecTest, ConstraintsRoundTrip) {
  const Constraint full = {
      "{}", "\xff", {1, 5}, ThinkingBudget{"<", "\xfe>", 0, {3, 2}}};
  for (const Constraint& constraint : {full, Constraint{}}) {
    const StepPlan plan = {
        .ended_constraints = {4, uint64_t{1} << 40},
        .new_constraints = {{6, std::make_shared<Constraint>(constraint)}},
        .starts = {{.constraint = 0}, {.constraint = 6}, {}}};
    pb::Plan wire;
    EncodePlan(plan, &wire);
    ASSERT_OK_AND_ASSIGN(const StepPlan decoded, DecodePlan(OverTheWire(wire)));
    EXPECT_EQ(decoded.ended_constraints, plan.ended_constraints);
    EXPECT_EQ(decoded.starts, plan.starts);
    EXPECT_EQ(decoded.new_constraints.at(0).id, 6);
    EXPECT_EQ(*decoded.new_constraints.at(0).constraint, constraint);
  }
}

TEST(StepCodecTest, AVocabularyRoundTripsIfItsLengthsAddUp) {
  const GrammarVocabulary vocabulary = {"a\xe2\x82", {1, 0, 2}, {1}};
  pb::GrammarVocabulary wire;
  EncodeVocabulary(vocabulary, &wire);
  ASSERT_OK_AND_ASSIGN(const auto decoded, DecodeVocabulary(OverTheWire(wire)));
  EXPECT_EQ(decoded, vocabulary);
  wire.add_lengths(1);
  EXPECT_TRUE(FailsWith(DecodeVocabulary(wire), "do not add up"));
}

TEST(StepCodecTest, LimitsRoundTrip) {
  const StepLimits limits = {
      1, 2, 3, 4, 5, 6, 7, {CacheSpec::Full(), CacheSpec::Window(8)}, 9};
  pb::Limits wire;
  EncodeLimits(limits, &wire);
  EXPECT_EQ(DecodeLimits(OverTheWire(wire)), limits);
}

TEST(StepCodecTest, ResultsRoundTripThroughAReusedMessage) {
  pb::Result wire;
  for (const StepResult& result : {FullResult(), StepResult{}}) {
    EncodeResult(result, &wire);
    ASSERT_OK_AND_ASSIGN(const StepResult decoded,
                         DecodeResult(OverTheWire(wire)));
    EXPECT_EQ(decoded, result);
  }
}

TEST(StepCodecTest, RefusesAPlanWithUnevenArrays) {
  const auto decode_with = [](auto fault) {
    pb::Plan wire;
    EncodePlan(FullPlan(), &wire);
    fault(wire);
    return DecodePlan(wire);
  };
  EXPECT_TRUE(FailsWith(decode_with([](pb::Plan& p) { p.clear_edit_groups(); }),
                        "edit_groups"));
  EXPECT_TRUE(FailsWith(decode_with([](pb::Plan& p) { p.add_edit_indices(1); }),
                        "edit_indices"));
  EXPECT_TRUE(FailsWith(decode_with([](pb::Plan& p) { p.clear_edit_blocks(); }),
                        "edit_blocks"));
  EXPECT_TRUE(FailsWith(decode_with([](pb::Plan& p) { p.add_chunk_slots(1); }),
                        "chunk_slots"));
  EXPECT_TRUE(FailsWith(decode_with([](pb::Plan& p) { p.add_chunk_yields(1); }),
                        "chunk_yields"));
  EXPECT_TRUE(FailsWith(decode_with([](pb::Plan& p) {
                          p.add_starts()->mutable_sampling()->add_bias_tokens(
                              1);
                        }),
                        "bias_tokens"));
}

TEST(StepCodecTest, RefusesAResultWithUnevenArrays) {
  pb::Result wire;
  wire.add_slots()->add_logprobs()->add_top_tokens(1);
  EXPECT_TRUE(FailsWith(DecodeResult(wire), "top_tokens"));
  wire.Clear();
  wire.add_slots()->add_prompt_logprobs()->add_top_logprobs(-1);
  EXPECT_TRUE(FailsWith(DecodeResult(wire), "top_logprobs"));
}

}  // namespace
}  // namespace quire
