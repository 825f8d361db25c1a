// Times whole steps of a model on CUDA device 0, through the worker's own code
// but with no scheduler, and prints JSON.

#include <algorithm>
#include <iostream>
#include <memory>
#include <span>
#include <vector>

#include "common/rounding.h"
#include "common/status.h"
#include "proto/step_codec.h"
#include "tests/gpu_check/bench/commands.h"
#include "tests/gpu_check/bench/timing.h"
#include "worker/runtime/model_host.h"

namespace quire::gpu_check {
namespace {

using worker::StepRunner;

constexpr char kUsage[] = R"(Usage: step_bench FOLDER STEP [then STEP]...
  step ROUNDS REPEATS DECODES CONTEXT NEW CACHED
In a step, each of DECODES sequences decodes a token, at a length of CONTEXT on
average, and one more sequence computes NEW tokens after CACHED ones. Either
DECODES or NEW may be 0. FOLDER has a model with no sliding window.
Prints the seconds of one step, in the median of ROUNDS rounds.)";

constexpr int kBlockSize = 32;
// A GPU worker's default.
constexpr int kMaxFillTokens = 4096;

struct Shape {
  explicit Shape(const Command& command)
      : timing{command[0], command[1]},
        decodes(command[2]),
        context(command[3]),
        new_tokens(command[4]),
        cached(command[5]) {}

  int steps() const { return (timing.rounds + 1) * timing.repeats; }
  // Decoding sequences grow, and pass CONTEXT halfway through the steps.
  int prompt() const { return std::max(1, context - steps() / 2); }
  int slots() const { return decodes + (new_tokens > 0 ? 1 : 0); }
  int FinalLength(SlotId slot) const {
    return 1 + (slot < decodes ? prompt() + steps() : cached + new_tokens);
  }
  int Blocks(SlotId slot) const {
    return DivideUp(FinalLength(slot), kBlockSize);
  }
  BlockId FirstBlock(SlotId slot) const { return slot * Blocks(0); }

  Timing timing;
  int decodes;
  int context;
  int new_tokens;
  int cached;
};

// Plays the scheduler, and like it keeps two steps in flight.
class Driver {
 public:
  Driver(const Shape& shape, int vocab_size, int max_batch_tokens,
         StepRunner& runner)
      : shape_(shape),
        vocab_size_(vocab_size),
        max_batch_tokens_(max_batch_tokens),
        runner_(runner) {}

  absl::Status FillCaches() {
    for (SlotId slot = 0; slot < shape_.decodes; ++slot) {
      QUIRE_RETURN_IF_ERROR(Prefill(slot, shape_.prompt()));
    }
    if (shape_.new_tokens > 0) {
      QUIRE_RETURN_IF_ERROR(Prefill(shape_.decodes, shape_.cached));
    }
    return WaitUntilInFlight(0);
  }

  absl::Status LaunchStep() {
    StepPlan plan;
    for (SlotId slot = 0; slot < shape_.decodes; ++slot) {
      plan.chunks.push_back({slot, 1});
    }
    if (shape_.new_tokens > 0) {
      // Started afresh, as after a hit in the prefix cache.
      Start(shape_.decodes, shape_.cached + shape_.new_tokens, shape_.cached,
            plan);
      plan.chunks.push_back({shape_.decodes, shape_.new_tokens});
    }
    return Launch(plan);
  }

  absl::Status WaitUntilInFlight(int count) {
    while (runner_.in_flight() > count) {
      QUIRE_ASSIGN_OR_RETURN(const auto result, runner_.TakeResult());
      if (!result.has_value()) continue;
      for (const SlotResult& slot : result->slots) {
        if (!slot.error.empty()) return Internal("{}", slot.error);
      }
    }
    return absl::OkStatus();
  }

 private:
  void Start(SlotId slot, int length, int computed, StepPlan& plan) {
    SlotStart& start = plan.starts.emplace_back();
    start = {.slot = slot,
             .generation = ++generation_,
             .prompt_length = length,
             .computed_tokens = computed,
             .sampling = {.knobs = {.temperature = 0}}};
    for (int i = 0; i < length; ++i) {
      start.tokens.push_back((slot + i * 37) % vocab_size_);
    }
    for (int i = 0; i < shape_.Blocks(slot); ++i) {
      plan.block_edits.push_back(
          {.slot = slot, .index = i, .block = shape_.FirstBlock(slot) + i});
    }
  }

  absl::Status Prefill(SlotId slot, int length) {
    for (int done = 0; done < length; done += max_batch_tokens_) {
      StepPlan plan;
      if (done == 0) Start(slot, length, 0, plan);
      const int count = std::min(max_batch_tokens_, length - done);
      plan.chunks = {
          {slot, count,
           done + count < length ? Yield::kNothing : Yield::kTokens}};
      QUIRE_RETURN_IF_ERROR(Launch(plan));
    }
    return absl::OkStatus();
  }

  absl::Status Launch(StepPlan& plan) {
    QUIRE_RETURN_IF_ERROR(WaitUntilInFlight(kMaxStepsInFlight - 1));
    plan.step = step_++;
    return runner_.Launch(plan);
  }

  const Shape shape_;
  const int vocab_size_;
  const int max_batch_tokens_;
  StepRunner& runner_;
  uint64_t step_ = 0;
  uint32_t generation_ = 0;
};

// The least that serves all the commands, so that the model is set up once.
absl::StatusOr<worker_protocol::Welcome> SettingsFor(
    std::span<const Command> commands) {
  StepLimits limits = {.block_size = kBlockSize};
  for (const Command& command : commands) {
    const Shape shape(command);
    if (command.name != "step" || !command.Takes(2, 4) || shape.slots() == 0) {
      return InvalidArgument("{}", kUsage);
    }
    const int longest =
        std::max(shape.FinalLength(0), shape.FinalLength(shape.slots() - 1));
    limits.max_seqs = std::max(limits.max_seqs, shape.slots());
    limits.max_model_len = std::max(limits.max_model_len, longest);
    limits.max_batch_tokens =
        std::max({limits.max_batch_tokens, shape.decodes + shape.new_tokens,
                  std::min(longest, kMaxFillTokens)});
  }
  worker_protocol::Welcome settings;
  settings.set_num_ranks(1);
  EncodeLimits(limits, settings.mutable_limits());
  return settings;
}

absl::StatusOr<double> TimeStep(const Shape& shape, const StepLimits& limits,
                                worker::ModelHost& host) {
  const SlotId last = shape.slots() - 1;
  worker_protocol::StartEpoch start;
  start.set_num_blocks(shape.FirstBlock(last) + shape.Blocks(last));
  QUIRE_ASSIGN_OR_RETURN(const auto alone,
                         kernels::ConnectCpuCollective({}, {}));
  QUIRE_ASSIGN_OR_RETURN(const auto runner, host.Start(start, *alone));
  Driver driver(shape, limits.vocab_size, limits.max_batch_tokens, *runner);
  QUIRE_RETURN_IF_ERROR(driver.FillCaches());
  return MedianSeconds(
      shape.timing, [&] { return driver.LaunchStep(); },
      [&] { return driver.WaitUntilInFlight(0); });
}

// Returns the program's exit status, if the model loads.
absl::StatusOr<int> Run(std::span<char* const> words) {
  if (words.empty()) return InvalidArgument("{}", kUsage);
  const std::vector<Command> commands = ParseCommands(words.subspan(1));
  QUIRE_ASSIGN_OR_RETURN(const auto settings, SettingsFor(commands));
  QUIRE_ASSIGN_OR_RETURN(
      const auto host,
      worker::ModelHost::Create(
          {.model = {.model = words.front()}, .worker = {.device = "cuda"}}));
  QUIRE_ASSIGN_OR_RETURN(const auto loaded, host->Load(settings));
  return RunCommands(commands, [&](const Command& command) {
    return AsJson(
        TimeStep(Shape(command), DecodeLimits(loaded.limits()), *host));
  });
}

}  // namespace
}  // namespace quire::gpu_check

int main(int argc, char** argv) {
  const auto exit_status = quire::gpu_check::Run({argv + 1, argv + argc});
  if (exit_status.ok()) return *exit_status;
  std::cerr << quire::MessageOf(exit_status.status()) << "\n";
  return 1;
}
