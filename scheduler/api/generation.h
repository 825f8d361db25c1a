// Requests and replies, whichever protocol carries them.

#ifndef QUIRE_SCHEDULER_API_GENERATION_H_
#define QUIRE_SCHEDULER_API_GENERATION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/step/ids.h"
#include "common/step/plan.h"
#include "common/step/sampling_params.h"
#include "scheduler/core/request.h"
#include "scheduler/text/chat/chat_prompt.h"
#include "scheduler/text/grammar/output_shape.h"

namespace quire::scheduler {

class MemoryLease;

inline constexpr int32_t kMaxChoices = 128;

// The sampling fields as the client sent them, unchecked. inference.proto gives
// their meanings.
struct SamplingOptions {
  std::optional<int32_t> max_tokens;
  std::optional<float> temperature;
  std::optional<bool> do_sample;
  std::optional<int64_t> seed;
  std::optional<int32_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::vector<LogitBias> logit_bias;
  std::optional<int32_t> n;
  std::optional<int32_t> min_tokens;
  std::vector<std::string> stop;
  std::vector<TokenId> stop_token_ids;
  std::optional<int32_t> logprobs;
  std::optional<int32_t> prompt_logprobs;
  bool ignore_eos = false;
  bool skip_special_tokens = true;
  bool include_stop_str_in_output = false;
  bool text_offsets = false;
  std::optional<std::vector<TokenId>> allowed_token_ids;
  std::optional<int32_t> thinking_budget;
};

using Prompt = std::variant<std::string, std::vector<TokenId>, ChatPrompt>;

struct GenerationRequest {
  Prompt prompt;
  // `max_tokens` may be 0 with `echo` or `prompt_logprobs`, to score a prompt.
  SamplingOptions sampling;
  bool stream = false;  // Whether to reply in pieces.
  // Unset means true for a text and false for a chat. Ids are used as they are.
  std::optional<bool> add_special_tokens;
  int32_t priority = 0;
  std::string cache_salt;
  std::string session_id;
  std::string fingerprint;         // If not empty, the server's must match.
  bool echo = false;               // Asks for every field of Acceptance.
  bool return_prompt_ids = false;  // Asks for Acceptance::prompt_ids.
  std::string public_id;           // The id that the client and the log see.
  // Null for free text. The prompts of a list share it.
  std::shared_ptr<const OutputShape> shape;
};

// Roughly the memory that an input takes, and so also the work that it makes.
size_t InputBytes(const Prompt& prompt);
size_t InputBytes(const GenerationRequest& request);

// ChatPrompt::answer_schema for an answer of `shape`, which may be null.
std::shared_ptr<const Json> AnswerSchemaOf(
    const std::shared_ptr<const OutputShape>& shape);

struct TokenizeRequest {
  Prompt prompt;
  std::optional<bool> add_special_tokens;
};

struct DetokenizeRequest {
  std::vector<TokenId> tokens;
  bool skip_special_tokens = false;
};

// Sent once a request has been validated and admitted.
struct Acceptance {
  std::vector<TokenId> prompt_ids;
  // A text as it was given, a chat as it was rendered, or ids decoded.
  std::string prompt_text;
  // With `text_offsets`: where each of `prompt_ids` is in that text.
  std::vector<int32_t> prompt_offsets;
};

// kToolCalls is a stop after one or more tool calls.
enum class FinishReason { kNone, kStop, kLength, kToolCalls };

// The request's own stop string or stop token that ended a choice, if any did.
using StopReason = std::variant<std::monostate, std::string, TokenId>;

struct ScoredTokens {
  std::vector<TokenId> ids;
  std::vector<PositionLogprobs> logprobs;  // One per id, if asked for.
};

// One token by itself, for lists of logprobs.
struct TokenSpelling {
  std::string text;   // Well-formed UTF-8: U+FFFD for part of a character.
  std::string bytes;  // Exact.
};

// A tool call, or a piece of one. Only the first piece has `id` and `name`.
struct ReplyToolCall {
  int32_t index = 0;  // Among the calls of its choice.
  std::string id;
  std::string name;
  std::string arguments;  // Joined, the text of a JSON object.
};

// One choice of a reply, in well-formed UTF-8. Only a chat has reasoning and
// tool calls, which are then left out of `text`; `tokens` covers all three.
struct ReplyChoice {
  // A stretch of one kind of output.
  struct Run {
    enum class Kind { kReasoning, kText, kCalls };

    Kind kind = Kind::kText;
    size_t size = 0;  // In bytes, or in entries of `tool_calls`.
  };

  // Each of these three appends to its field, and to `order`.
  void AddText(std::string_view more);
  void AddReasoning(std::string_view more);
  // Extends the last call instead, if `call` continues it.
  void AddToolCall(ReplyToolCall call);

  // Goes through the output in order. `on_text` gets reasoning too.
  void ForEachPart(absl::FunctionRef<void(Run::Kind, std::string_view)> on_text,
                   absl::FunctionRef<void(const ReplyToolCall&)> on_call) const;

  int32_t index = 0;
  std::string text;
  std::string reasoning;
  std::vector<ReplyToolCall> tool_calls;  // In order of index, none twice.
  std::vector<Run> order;  // How those three alternate in the output.
  ScoredTokens tokens;
  // If asked for, where each token is in the whole text. An offset may come in
  // a later piece than its token.
  std::vector<int32_t> text_offsets;
  FinishReason finish_reason = FinishReason::kNone;  // Until its last piece.
  StopReason stop_reason;
};

struct Usage {
  int32_t prompt_tokens = 0;
  int32_t completion_tokens = 0;
  int32_t cached_tokens = 0;     // Of `prompt_tokens`.
  int32_t reasoning_tokens = 0;  // Of `completion_tokens`.
};

// A whole reply, or a piece of one.
struct Reply {
  // The choice with this index, which is added if need be.
  ReplyChoice& Choice(int32_t index);

  // Appends the piece that follows this one.
  void Append(Reply next);

  std::vector<ReplyChoice> choices;  // In order of index.
  // The prompt without its first token, if prompt logprobs were asked for. Only
  // the first piece has it.
  ScoredTokens prompt;
  std::optional<Usage> usage;  // In the last piece, and only there.

  // Roughly what its new tokens take, here and encoded.
  size_t memory_bytes = 0;
  // In the last piece: counts the reply against the budget, with the room to
  // encode it. Keep it until that is done.
  std::shared_ptr<const MemoryLease> memory;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GENERATION_H_
