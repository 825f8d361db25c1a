// An HTTP body, read as each kind of request, on to its options and its
// prompt's ids. A worker must take whatever options the scheduler accepts: it
// ends the epoch if it does not.

#include "common/files.h"
#include "scheduler/api/openai/requests.h"
#include "scheduler/api/prompt_encoder.h"
#include "scheduler/api/sampling_options.h"
#include "tests/fuzz/harness.h"
#include "tests/support/test_tokenizers.h"
#include "worker/runtime/slot_table.h"

namespace quire::scheduler {
namespace {

using fuzz::Accepted;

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
  return Accepted(
      encoder.Encode(prompt, add_special_tokens, caller, /*limits=*/nullptr)
          .status());
}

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

bool Completes(std::string_view input,
               openai::CompletionRequest (*read)(openai::BodyFields&)) {
  WorkMeter meter;
  openai::BodyFields body(meter, input);
  const openai::CompletionRequest request = read(body);
  if (!Accepted(body.status())) return false;
  QUIRE_CHECK(!request.prompts.empty());
  const GenerationRequest& settings = request.settings;
  const auto resolved =
      ResolveOptions(settings.sampling, {.eos_tokens = {kEos}}, kNumTokens,
                     /*fresh_seed=*/0, settings.echo);
  if (!Accepted(resolved.status())) return false;
  QUIRE_CHECK(resolved->max_tokens >= 1 && resolved->num_choices >= 1);
  QUIRE_CHECK(WorkerTakes(resolved->sampling));
  return Encodes(request.prompts.back(), settings.add_special_tokens);
}

bool Tokenizes(std::string_view input) {
  WorkMeter meter;
  openai::BodyFields body(meter, input);
  const TokenizeRequest request = openai::ReadTokenize(body);
  // A chat's has been encoded as a completion.
  return Accepted(body.status()) &&
         !std::holds_alternative<ChatPrompt>(request.prompt) &&
         Encodes(request.prompt, request.add_special_tokens);
}

bool Detokenizes(std::string_view input) {
  WorkMeter meter;
  openai::BodyFields body(meter, input);
  openai::ReadDetokenize(body);
  return Accepted(body.status());
}

// What Dump writes must parse back to the same tree.
void CheckRoundTrip(const Json& json) {
  const std::string text = json.Dump();
  QUIRE_CHECK(Json::Parse(text, "a dump").value().Dump() == text);
}

}  // namespace
}  // namespace quire::scheduler

bool quire::fuzz::Exercise(std::string_view input) {
  namespace openai = scheduler::openai;
  WorkMeter meter;
  const openai::BodyFields body(meter, input);
  if (!Accepted(body.status())) return false;
  scheduler::CheckRoundTrip(body["chat_template_kwargs"].value());
  bool accepted = scheduler::Completes(input, openai::ReadTextCompletion);
  accepted |= scheduler::Completes(input, openai::ReadChatCompletion);
  accepted |= scheduler::Tokenizes(input);
  accepted |= scheduler::Detokenizes(input);
  return accepted;
}
