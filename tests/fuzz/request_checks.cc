#include "tests/fuzz/request_checks.h"

#include <memory>

#include "common/files.h"
#include "scheduler/api/prompt_encoder.h"
#include "scheduler/api/sampling_options.h"
#include "tests/fuzz/harness.h"
#include "tests/support/test_tokenizers.h"
#include "worker/runtime/slot_table.h"

namespace quire::scheduler {
namespace {

using fuzz::Accepted;

bool WorkerTakes(const SamplingParams& sampling) {
  worker::SlotTable slots({.vocab_size = kNumTokens,
                           .max_model_len = 1,
                           .max_seqs = 1,
                           .max_batch_tokens = 1,
                           .block_size = 1,
                           .num_blocks = 1});
  return slots
      .Begin({.starts = {{.tokens = {0},
                          .prompt_length = 1,
                          .sampling = sampling}},
              .block_edits = {{.block = 0}},
              .chunks = {{.num_tokens = 1}}})
      .ok();
}

}  // namespace

bool Encodes(const Prompt& prompt, std::optional<bool> add_special_tokens) {
  static const auto tokenizer = ByteTokenizer();
  static const auto chat_template =
      ChatTemplate::FromSource(
          ReadFile("tests/data/templates/tagged.jinja").value(),
          Json::Object{{"bos_token", "<s>"}, {"eos_token", "</s>"}})
          .value();
  const PromptEncoder encoder(*tokenizer, chat_template.get());
  MemoryBudget budget(int64_t{1} << 30);
  const auto caller = std::make_shared<Caller>(budget, ClientId());
  const bool is_encoded = Accepted(
      encoder.Encode(prompt, add_special_tokens, caller, /*limits=*/nullptr)
          .status());
  QUIRE_CHECK(budget.used() == 0);
  return is_encoded;
}

bool Generates(const GenerationRequest& settings, const Prompt& prompt) {
  const auto resolved =
      ResolveOptions(settings.sampling, {.eos_tokens = {kEos}}, kNumTokens,
                     /*fresh_seed=*/0, settings.echo);
  if (!Accepted(resolved.status())) return false;
  QUIRE_CHECK(resolved->max_tokens >= 1 && resolved->num_choices >= 1);
  QUIRE_CHECK(WorkerTakes(resolved->sampling));
  return Encodes(prompt, settings.add_special_tokens);
}

}  // namespace quire::scheduler
