// A script of requests, plans and results, of which some are damaged on their
// way from the worker. A result that is refused changes nothing: a twin of the
// scheduler that never saw it plans and says the same. One that is taken gives
// clients only output of the shape that they asked for. The blocks always add
// up, and in the end every choice has ended once and the pool is free.

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "proto/step_codec.h"
#include "scheduler/core/scheduler.h"
#include "tests/fuzz/choices.h"
#include "tests/fuzz/harness.h"

namespace quire::scheduler {
namespace {

using fuzz::Choices;

constexpr int32_t kVocabSize = 8;
constexpr size_t kMaxOpenChoices = 8;

SchedulerConfig Config(Choices& choices) {
  return {.limits = {.vocab_size = kVocabSize,
                     .max_model_len = 24,
                     .max_seqs = 3,
                     .max_batch_tokens = 8,
                     .max_drafts = choices.Below(3),
                     .block_size = 4,
                     .num_blocks = 14,
                     .cache_groups = {CacheSpec::Full(), CacheSpec::Window(6)}},
          .admission_margin = 1};
}

// Makes a result that is right for a plan, with no model.
class Worker {
 public:
  StepResult Run(const StepPlan& plan, Choices& choices) {
    for (const SlotStart& start : plan.starts) slots_[start.slot] = start;
    StepResult result{.epoch = plan.epoch, .step = plan.step};
    for (const Chunk& chunk : plan.chunks) {
      SlotResult slot = Run(chunk, choices);
      if (slot.tokens.empty() && slot.prompt_logprobs.empty()) continue;
      result.slots.push_back(std::move(slot));
    }
    return result;
  }

 private:
  SlotResult Run(const Chunk& chunk, Choices& choices) {
    SlotStart& slot = slots_.at(chunk.slot);
    const SamplingParams& sampling = slot.sampling;
    const int32_t first = slot.computed_tokens + 1;
    slot.computed_tokens += chunk.num_tokens;
    SlotResult result{.slot = chunk.slot,
                      .generation = slot.generation,
                      .prompt_logprobs_start = first};
    const int32_t end = std::min(slot.computed_tokens + 1, slot.prompt_length);
    result.prompt_logprobs = Logprobs(end - first, sampling.prompt_logprobs);
    if (chunk.yield == Yield::kTokens) {
      const int32_t count = 1 + choices.Below(chunk.num_drafts + 1);
      result.tokens.assign(count, choices.Below(kVocabSize));
      result.logprobs = Logprobs(count, sampling.logprobs);
    }
    return result;
  }

  static std::vector<PositionLogprobs> Logprobs(int32_t count, int32_t top) {
    if (count <= 0 || top == kNoLogprobs) return {};
    return {static_cast<size_t>(count),
            {.logprob = -1, .top = std::vector<TokenLogprob>(top)}};
  }

  std::map<SlotId, SlotStart> slots_;
};

// Most numbers are near a limit.
template <typename Number>
void Move(Number& number, Choices& choices) {
  using Range = std::numeric_limits<Number>;
  const int32_t change = choices.Below(20);
  number =
      change == 0 ? Range::min()
      : change == 1
          ? Range::max()
          : static_cast<Number>(static_cast<uint64_t>(number) + change - 11);
}

// Drops or repeats the last element. An empty list gains one.
template <typename List>
void Resize(List& list, Choices& choices) {
  if (list.empty()) return list.resize(1);
  if (choices.Coin()) return list.pop_back();
  list.push_back(typename List::value_type(list.back()));
}

void Damage(std::vector<PositionLogprobs>& list, Choices& choices) {
  if (list.empty() || choices.Coin()) return Resize(list, choices);
  std::vector<TokenLogprob>& top = list[choices.Below(list.size())].top;
  if (top.empty() || choices.Coin()) return Resize(top, choices);
  Move(top.back().token, choices);
}

void Damage(SlotResult& slot, Choices& choices) {
  switch (choices.Below(8)) {
    case 0:
      return Move(slot.slot, choices);
    case 1:
      return Move(slot.generation, choices);
    case 2:
      return Resize(slot.tokens, choices);
    case 3:
      if (!slot.tokens.empty()) Move(slot.tokens.back(), choices);
      return;
    case 4:
      return Damage(slot.logprobs, choices);
    case 5:
      return Damage(slot.prompt_logprobs, choices);
    case 6:
      return Move(slot.prompt_logprobs_start, choices);
    default:
      slot.error = "out of range";
  }
}

void Damage(StepResult& result, Choices& choices) {
  const int32_t part = choices.Below(12);
  if (part == 0) return Move(result.epoch, choices);
  if (part == 1) return Move(result.step, choices);
  if (part <= 3 || result.slots.empty()) return Resize(result.slots, choices);
  Damage(result.slots[choices.Below(result.slots.size())], choices);
}

// Changes the result's fields, or else the bytes of its wire form. Returns
// nothing if it no longer decodes.
std::optional<StepResult> Damaged(StepResult result, Choices& choices) {
  const int32_t changes = choices.Below(4);
  for (int32_t i = 0; i < changes; ++i) Damage(result, choices);
  worker_protocol::Result wire;
  EncodeResult(result, &wire);
  if (changes == 0) {
    std::string bytes = wire.SerializeAsString();
    const size_t at = choices.Below(bytes.size() + 1);
    const size_t count = choices.Below(16);
    bytes.replace(at, count, choices.Bytes(count));
    if (!wire.ParseFromString(bytes)) return std::nullopt;
  }
  absl::StatusOr<StepResult> decoded = DecodeResult(wire);
  if (!fuzz::Accepted(decoded.status())) return std::nullopt;
  return *std::move(decoded);
}

// What the open choices asked for, and have got.
class Clients {
 public:
  void Add(const TokenRequest& request) {
    for (int32_t i = 0; i < request.num_choices; ++i) {
      open_[{request.id, i}] = {request};
    }
  }

  void Check(const ChoiceOutput& output) {
    const auto found = open_.find({output.request, output.choice});
    QUIRE_CHECK(found != open_.end());
    auto& [request, num_tokens] = found->second;
    const SamplingParams& sampling = request.sampling;
    const bool has_prompt =
        output.choice == 0 && num_tokens == 0 && !output.tokens.empty();
    Check(output.prompt_logprobs, has_prompt ? request.prompt.size() - 1 : 0,
          sampling.prompt_logprobs);
    Check(output.logprobs, output.tokens.size(), sampling.logprobs);
    for (const TokenId token : output.tokens) QUIRE_CHECK(IsToken(token));
    num_tokens += std::ssize(output.tokens);
    QUIRE_CHECK(num_tokens <= request.max_tokens);
    QUIRE_CHECK(output.error.ok() == (output.ending != Ending::kFailed));
    if (output.ending != Ending::kNone) open_.erase(found);
  }

  size_t num_open() const { return open_.size(); }

 private:
  struct Choice {
    TokenRequest request;
    int64_t num_tokens = 0;
  };

  static bool IsToken(TokenId id) { return id >= 0 && id < kVocabSize; }

  static void Check(const std::vector<PositionLogprobs>& positions,
                    size_t count, int32_t top) {
    QUIRE_CHECK(positions.size() == (top == kNoLogprobs ? 0 : count));
    for (const PositionLogprobs& position : positions) {
      QUIRE_CHECK(std::ssize(position.top) <= top);
      for (const TokenLogprob& one : position.top) {
        QUIRE_CHECK(IsToken(one.token));
      }
    }
  }

  std::map<std::pair<RequestId, int32_t>, Choice> open_;
};

class Script {
 public:
  explicit Script(std::string_view input) : choices_(input) { StartEpoch(); }

  // Returns whether a damaged result was taken.
  bool Run() {
    while (!choices_.empty()) {
      Act();
      Compare();
    }
    // What is left must end, whatever was taken before.
    for (int turns = 0; !scheduler_.idle(); ++turns) {
      QUIRE_CHECK(turns < 1000);
      Plan();
      CommitRight();
      Compare();
    }
    QUIRE_CHECK(clients_.num_open() == 0);
    QUIRE_CHECK(scheduler_.stats().active_blocks == 0);
    return took_damage_;
  }

 private:
  void Act() {
    const int32_t action = choices_.Below(32);
    if (action < 4) return Add();
    if (action < 14) return Plan();
    if (action < 20) return CommitRight();
    if (action < 30) return CommitDamaged();
    if (action == 30) return LoseWorkers();
    const RequestId id = last_id_ - choices_.Below(3);
    scheduler_.Cancel(id);
    twin_.Cancel(id);
  }

  void Add() {
    if (clients_.num_open() >= kMaxOpenChoices) return;
    TokenRequest request{.id = ++last_id_,
                         .num_choices = 1 + choices_.Below(2),
                         .max_tokens = 1 + choices_.Below(10)};
    request.prompt.assign(1 + choices_.Below(14), last_id_ % 2);
    request.sampling.stop_tokens = {kVocabSize - 1};
    request.sampling.logprobs = kNoLogprobs + choices_.Below(3);
    request.sampling.prompt_logprobs = kNoLogprobs + choices_.Below(3);
    QUIRE_CHECK(CheckRequest(request, config_.limits).ok());
    clients_.Add(request);
    scheduler_.Add(request);
    twin_.Add(request);
  }

  void Plan() {
    const std::optional<StepPlan> plan = scheduler_.Plan();
    QUIRE_CHECK(plan == twin_.Plan());
    if (plan) in_flight_.push_back(worker_.Run(*plan, choices_));
  }

  void CommitRight() {
    if (in_flight_.empty() || Commit(in_flight_.front())) return;
    // A gap in a prompt's logprobs shows only in a later step.
    QUIRE_CHECK(epoch_has_damage_);
    LoseWorkers();
  }

  void CommitDamaged() {
    const StepResult right =
        in_flight_.empty() ? StepResult{.epoch = epoch_} : in_flight_.front();
    const std::optional<StepResult> result = Damaged(right, choices_);
    if (result && Commit(*result)) took_damage_ = epoch_has_damage_ = true;
  }

  // Returns whether the result ended a step.
  bool Commit(const StepResult& result) {
    if (!scheduler_.Commit(result).ok() || result.epoch < epoch_) return false;
    QUIRE_CHECK(!in_flight_.empty() && result.epoch == epoch_ &&
                result.step == in_flight_.front().step);
    QUIRE_CHECK(twin_.Commit(result).ok());
    in_flight_.pop_front();
    return true;
  }

  void LoseWorkers() {
    scheduler_.EndEpoch();
    twin_.EndEpoch();
    in_flight_.clear();
    StartEpoch();
  }

  void StartEpoch() {
    scheduler_.StartEpoch(++epoch_);
    twin_.StartEpoch(epoch_);
    epoch_has_damage_ = false;
  }

  void Compare() {
    QUIRE_CHECK(scheduler_.Audit().ok());
    const auto counts = [](const SchedulerStats& stats) {
      return std::tuple(stats.running_sequences, stats.waiting_sequences,
                        stats.free_blocks, stats.cached_blocks,
                        stats.totals.steps, stats.totals.generated_tokens);
    };
    QUIRE_CHECK(counts(scheduler_.stats()) == counts(twin_.stats()));
    const std::vector<ChoiceOutput> outputs = scheduler_.TakeOutputs();
    const std::vector<ChoiceOutput> twins = twin_.TakeOutputs();
    QUIRE_CHECK(
        std::equal(outputs.begin(), outputs.end(), twins.begin(), twins.end(),
                   [](const ChoiceOutput& a, const ChoiceOutput& b) {
                     return std::tie(a.request, a.choice, a.tokens, a.ending) ==
                            std::tie(b.request, b.choice, b.tokens, b.ending);
                   }));
    for (const ChoiceOutput& output : outputs) clients_.Check(output);
  }

  Choices choices_;
  const SchedulerConfig config_ = Config(choices_);
  Scheduler scheduler_{config_, MakePolicy("fifo")};
  Scheduler twin_{config_, MakePolicy("fifo")};
  Worker worker_;
  Clients clients_;
  std::deque<StepResult> in_flight_;  // The right results.
  uint64_t epoch_ = 0;
  RequestId last_id_ = 0;
  bool epoch_has_damage_ = false;
  bool took_damage_ = false;
};

}  // namespace
}  // namespace quire::scheduler

bool quire::fuzz::Exercise(std::string_view input) {
  return scheduler::Script(input).Run();
}
