// An epoch's plans, from their wire form through the worker's checks to the
// arrays that kernels read. Every index in those is in bounds, and leads to
// what the plans said.

#include <algorithm>
#include <map>
#include <vector>

#include "proto/step_codec.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/plan_list.h"
#include "tests/fuzz/staging_backend.h"
#include "worker/runtime/step_batch.h"

namespace quire::worker {
namespace {

StepLimits Limits() {
  return {.vocab_size = 50,
          .max_model_len = 22,
          .max_seqs = 4,
          .max_batch_tokens = 16,
          .block_size = 4,
          .num_blocks = 12,
          .cache_groups = {CacheSpec::Full(), CacheSpec::Window(6)}};
}

class Epoch {
 public:
  Epoch() { QUIRE_CHECK(batch_.Allocate(/*samples=*/true).ok()); }

  // A worker would end the epoch at a bad plan. Going on reaches further.
  bool Run(const StepPlan& plan) {
    SlotTable begun = slots_;
    if (!fuzz::Accepted(begun.Begin(plan))) return false;
    slots_ = std::move(begun);
    Note(plan);

    StepShape shape = StepShape::Of(plan, slots_);
    if (plan.step % 2 == 1 && shape == StepShape::Decodes(shape.seqs)) {
      shape = StepShape::Decodes(limits_.max_chunks());  // As for a graph.
    }
    std::vector<std::byte> staging(batch_.staging_bytes());
    QUIRE_CHECK(batch_.Stage(plan, shape, staging.data()).ok());
    backend_.PrepareBatch(batch_.prepare());
    for (int32_t s = 0; s < std::ssize(plan.chunks); ++s)
      CheckChunk(plan.chunks[s], s);
    QUIRE_CHECK(batch_.inputs().groups[0].batch.q_starts[shape.seqs] ==
                shape.tokens);
    std::vector<TokenId> drawn(shape.outputs);
    for (int32_t i = 0; i < shape.outputs; ++i) drawn[i] = CheckOutput(plan, i);
    backend_.AdvanceSlots(
        {memory_.view(), shape.seqs, batch_.prepare().seqs, drawn.data()});
    slots_.Commit(plan);
    return true;
  }

 private:
  // What the plans have said of a slot.
  struct Sequence {
    SlotStart start;  // Its tokens and their count move on with each step.
    std::map<std::pair<int32_t, int32_t>, BlockId>
        blocks;  // By group and index.
  };

  void Note(const StepPlan& plan) {
    for (const SlotStart& start : plan.starts) sequences_[start.slot] = {start};
    for (const BlockEdit& edit : plan.block_edits) {
      sequences_.at(edit.slot).blocks[{edit.group, edit.index}] = edit.block;
    }
  }

  void CheckChunk(const Chunk& chunk, int32_t s) {
    const DecoderInputs& inputs = batch_.inputs();
    Sequence& sequence = sequences_.at(chunk.slot);
    const int32_t first = sequence.start.computed_tokens;
    const int32_t end = sequence.start.computed_tokens += chunk.num_tokens;
    QUIRE_CHECK(end <= limits_.max_model_len);
    for (int32_t group = 0; group < std::ssize(inputs.groups); ++group) {
      const kernels::AttentionBatch& batch = inputs.groups[group].batch;
      QUIRE_CHECK(batch.kv_lens[s] == end &&
                  batch.q_starts[s + 1] - batch.q_starts[s] ==
                      chunk.num_tokens);
      const CacheSpec& spec = limits_.cache_groups[group];
      for (int32_t p = spec.is_window() ? std::max(0, first - spec.window + 1)
                                        : 0;
           p < end; ++p) {
        const int32_t index = p / limits_.block_size;
        const BlockId block = sequence.blocks.at({group, index});
        QUIRE_CHECK(block >= 0 && block < limits_.num_blocks);
        QUIRE_CHECK(batch.block_tables[s * batch.block_table_stride + index] ==
                    block);
        if (p < first) continue;
        const int32_t row = batch.q_starts[s] + p - first;
        QUIRE_CHECK(row < inputs.num_tokens && inputs.positions[row] == p);
        QUIRE_CHECK(IsToken(inputs.token_ids[row]) &&
                    inputs.token_ids[row] == sequence.start.tokens.at(p));
        QUIRE_CHECK(inputs.groups[group].cache_slots[row] ==
                    block * limits_.block_size + p % limits_.block_size);
      }
    }
  }

  // Also stands in for the sampler, and returns its token.
  TokenId CheckOutput(const StepPlan& plan, int32_t output) {
    const kernels::SampleRow& row = batch_.sample_rows()[output];
    if (row.history == nullptr) return -1;  // Padding.
    const DecoderInputs& inputs = batch_.inputs();
    const int32_t source = inputs.output_rows[output];
    QUIRE_CHECK(source >= 0 && source < inputs.num_tokens &&
                row.length == inputs.positions[source] + 1);
    size_t s = 0;
    while (inputs.groups[0].batch.q_starts[s + 1] <= source) ++s;
    SlotStart& start = sequences_.at(plan.chunks.at(s).slot).start;
    const int32_t length = row.length + (row.score_only ? 1 : 0);
    QUIRE_CHECK(
        length <= std::ssize(start.tokens) &&
        std::equal(row.history, row.history + length, start.tokens.begin()));
    QUIRE_CHECK(row.top_logprobs <= kMaxTopLogprobs);
    QUIRE_CHECK(row.score_only == (batch_.prepare().seqs[s].output != output));
    if (row.score_only) return -1;

    const std::vector<LogitBias> biases(row.biases,
                                        row.biases + row.num_biases);
    QUIRE_CHECK(biases == start.sampling.logit_bias);
    for (const LogitBias& bias : biases) QUIRE_CHECK(IsToken(bias.token));
    for (int32_t i = 0; i < row.num_banned; ++i)
      QUIRE_CHECK(IsToken(row.banned[i]));
    return start.tokens.emplace_back(row.length);
  }

  bool IsToken(TokenId token) const {
    return token >= 0 && token < limits_.vocab_size;
  }

  const StepLimits limits_ = Limits();
  fuzz::StagingBackend backend_;
  SlotTable slots_{limits_};
  SlotMemory memory_ = SlotMemory::Create(limits_, backend_).value();
  StepBatch batch_{slots_, memory_, backend_};
  std::map<SlotId, Sequence> sequences_;
};

}  // namespace
}  // namespace quire::worker

bool quire::fuzz::Exercise(std::string_view input) {
  worker::Epoch epoch;
  bool accepted = false;
  for (const StepPlan& plan : DecodePlans(input)) {
    if (!epoch.Run(plan)) continue;
    accepted = true;
    worker_protocol::Plan wire;
    EncodePlan(plan, &wire);
    StepPlan decoded = DecodePlan(wire).value();
    // Plans compare their constraints by address.
    for (size_t i = 0; i < plan.new_constraints.size(); ++i) {
      auto& constraint = decoded.new_constraints.at(i).constraint;
      QUIRE_CHECK(*constraint == *plan.new_constraints[i].constraint);
      constraint = plan.new_constraints[i].constraint;
    }
    QUIRE_CHECK(decoded == plan);
  }
  return accepted;
}
