#include "scheduler/api/reply_memory.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "common/error_details.h"
#include "common/status.h"

namespace quire::scheduler {
namespace {

// These sizes allow for a string or vector that is twice as large as it needs.
constexpr size_t kRequestBytes = 4096;
constexpr size_t kChoiceBytes = 1024;
// A token's id in the engine, which a stream does not take away.
constexpr size_t kKeptTokenBytes = 16;
// A token's id and offset in a reply, as numbers and then as text.
constexpr size_t kTokenBytes = 40;
// One logprob, as a protobuf object or as the JSON of a chat.
constexpr size_t kLogprobBytes = 112;
// JSON may write a byte of a token as an escape, and again as a number.
constexpr size_t kBytesPerSpelledByte = 12;
constexpr size_t kTypicalSpelledBytes = 4;
// Each choice starts with a copy of the prompt and the settings, in a plan, in
// a protobuf and on the wire.
constexpr size_t kCopiesPerChoice = 3;
// A stop string has a table of 4 bytes a byte.
constexpr size_t kBytesPerStopByte = 6;
// A constraint is in its request, in a protobuf and on the wire.
constexpr size_t kConstraintCopies = 3;
// Each choice's parser has a graph of the ways to write a call.
constexpr size_t kCallParserBytes = size_t{4} << 10;
// With its key, but for the key's text.
constexpr size_t kMapNodeBytes = 96;

// Few answers reach `max_tokens`, so only this many are reserved.
constexpr int32_t kLikelyTokens = 256;
// The tokens that a choice makes before its reader is found to be slow.
constexpr int32_t kUnpausedTokens = 8;
constexpr size_t kGrowthBytes = size_t{4} << 10;

size_t LogprobsBytes(std::optional<int32_t> alternatives) {
  if (!alternatives) return 0;
  return static_cast<size_t>(std::clamp(*alternatives, 0, kMaxTopLogprobs) +
                             1) *
         (kLogprobBytes + kTypicalSpelledBytes * kBytesPerSpelledByte);
}

// What to reserve for a choice's logprobs. Plain text is counted as it comes,
// or a long queue would hold memory that it does not use.
size_t LikelyOutputBytes(const GenerationRequest& request, int32_t max_tokens) {
  const SamplingOptions& options = request.sampling;
  int32_t likely = std::max(kLikelyTokens, options.min_tokens.value_or(0));
  if (options.ignore_eos) likely = options.max_tokens.value_or(likely);
  if (request.stream) likely = kUnpausedTokens;
  return static_cast<size_t>(std::max(std::min(likely, max_tokens), 0)) *
         LogprobsBytes(options.logprobs);
}

absl::Status WithAdvice(const absl::Status& error, std::string_view field) {
  if (!absl::IsInvalidArgument(error)) return error;
  const std::string message = fmt::format(
      "{}: lower n or logprobs, ask for fewer tokens, or send fewer or shorter "
      "prompts",
      MessageOf(error));
  return WithField(WithMessage(error, message), field);
}

}  // namespace

absl::Status ReplyMemory::CheckList(const std::shared_ptr<Caller>& caller,
                                    const GenerationRequest& settings,
                                    size_t num_prompts, int32_t max_length) {
  const SamplingOptions& options = settings.sampling;
  const int32_t max_tokens =
      std::min(options.max_tokens.value_or(max_length), max_length);
  const size_t choices =
      num_prompts * std::clamp(options.n.value_or(1), 1, kMaxChoices);
  const size_t bytes =
      choices * (kChoiceBytes + LikelyOutputBytes(settings, max_tokens));
  return WithAdvice(MemoryLease(caller).CheckFits(bytes, "the reply"),
                    "max_tokens");
}

ReplyMemory::ReplyMemory(std::shared_ptr<Caller> caller,
                         const TokenTexts& texts)
    : texts_(texts), lease_(std::make_shared<MemoryLease>(std::move(caller))) {}

absl::Status ReplyMemory::Reserve(const GenerationRequest& request,
                                  const TokenRequest& resolved,
                                  size_t prompt_text_bytes,
                                  int32_t max_length) {
  const SamplingOptions& options = request.sampling;
  const auto choices = static_cast<size_t>(resolved.num_choices);
  const size_t tokens = resolved.prompt.size();
  if (request.echo) prompt_copies_ = choices;

  const size_t start_bytes =
      (tokens + resolved.sampling.stop_tokens.size()) * sizeof(TokenId) +
      resolved.sampling.logit_bias.size() * sizeof(LogitBias);
  size_t stop_bytes = 0;
  for (const std::string& stop : options.stop) stop_bytes += stop.size();
  kept_ = kRequestBytes + start_bytes + stop_bytes * kBytesPerStopByte +
          choices * (kChoiceBytes + kCopiesPerChoice * start_bytes);
  // Every choice repeats its prompt, so a little work can make a vast reply.
  if (request.echo || request.return_prompt_ids) {
    kept_ += choices * tokens * kTokenBytes;
  }
  if (request.echo || options.prompt_logprobs) {
    const size_t spelled =
        std::max(prompt_text_bytes, SpelledBytes(resolved.prompt));
    kept_ += prompt_copies_ * spelled * kBytesPerSpelledByte;
  }

  const size_t prompt_bytes =
      kept_ + prompt_copies_ * tokens * LogprobsBytes(options.prompt_logprobs);
  const int32_t max_tokens =
      std::min(resolved.max_tokens, max_length - static_cast<int32_t>(tokens));
  const size_t output_bytes = choices * LikelyOutputBytes(request, max_tokens);
  return WithAdvice(lease_->Resize(prompt_bytes + output_bytes, "the reply"),
                    prompt_bytes > output_bytes ? "prompt" : "max_tokens");
}

absl::Status ReplyMemory::KeepTools(const ToolSet& tools, int32_t choices) {
  size_t bytes = static_cast<size_t>(choices) * kCallParserBytes;
  for (const auto& [spelling, tool] : tools.tools()) {
    bytes += kMapNodeBytes + sizeof(tool) + spelling.size() + tool.name.size();
    for (const auto& argument : tool.arguments.declared) {
      bytes += kMapNodeBytes + argument.first.size();
    }
  }
  return Keep(bytes, "the tools");
}

absl::Status ReplyMemory::KeepConstraint(size_t bytes) {
  return Keep(kConstraintCopies * bytes, "the output's constraint");
}

absl::Status ReplyMemory::Keep(size_t bytes, std::string_view what) {
  kept_ += bytes;
  return lease_->Resize(lease_->bytes() + bytes, what);
}

absl::Status ReplyMemory::Add(const ChoiceOutput& output) {
  kept_ += output.tokens.size() * kKeptTokenBytes;
  pending_ += output.tokens.size() * kTokenBytes +
              SpelledBytes(output.tokens) * kBytesPerSpelledByte +
              AlternativesBytes(output.logprobs);
  // Other choices may echo these much later.
  kept_ += prompt_copies_ * AlternativesBytes(output.prompt_logprobs);
  const size_t needed = kept_ + pending_;
  if (needed <= lease_->bytes()) return absl::OkStatus();
  const size_t growth = needed + kGrowthBytes - lease_->bytes();
  return WithAdvice(lease_->Grow(growth, "the reply"), "max_tokens");
}

void ReplyMemory::Attach(Reply& piece) {
  piece.memory_bytes = std::exchange(pending_, 0);
  if (piece.usage) piece.memory = lease_;
}

size_t ReplyMemory::SpelledBytes(TokenId token) const {
  return texts_.IsSkipped(token, /*skip_special=*/false)
             ? 0
             : texts_.Bytes(token, /*is_first=*/false).size();
}

size_t ReplyMemory::SpelledBytes(std::span<const TokenId> tokens) const {
  size_t bytes = 0;
  for (const TokenId token : tokens) bytes += SpelledBytes(token);
  return bytes;
}

size_t ReplyMemory::AlternativesBytes(
    std::span<const PositionLogprobs> positions) const {
  size_t bytes = positions.size() * kLogprobBytes;
  for (const PositionLogprobs& position : positions) {
    for (const TokenLogprob entry : position.top) {
      bytes += kLogprobBytes + SpelledBytes(entry.token) * kBytesPerSpelledByte;
    }
  }
  return bytes;
}

}  // namespace quire::scheduler
