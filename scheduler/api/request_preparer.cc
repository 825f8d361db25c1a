#include "scheduler/api/request_preparer.h"

#include <cstddef>
#include <string_view>
#include <utility>

#include "common/crypto/digest.h"
#include "common/error_details.h"
#include "common/status.h"
#include "scheduler/api/public_ids.h"
#include "scheduler/api/text_offsets.h"

namespace quire::scheduler {
namespace {

constexpr size_t kMaxSaltBytes = 1024;
constexpr size_t kMaxSessionIdBytes = 256;

absl::Status CheckLength(std::string_view field, const std::string& value,
                         size_t max_bytes) {
  if (value.size() <= max_bytes) return absl::OkStatus();
  return InvalidField(field, "has {} bytes; the limit is {}", value.size(),
                      max_bytes);
}

std::vector<std::string_view> MarkersOfServer(const ChatTemplate* chat) {
  if (chat == nullptr) return {};
  return AllMarkersOf(chat->format());
}

}  // namespace

absl::Status CheckSessionId(const std::string& session_id) {
  return CheckLength("session_id", session_id, kMaxSessionIdBytes);
}

RequestPreparer::RequestPreparer(const Tokenizer& tokenizer,
                                 RequestPathOptions options)
    : tokenizer_(tokenizer),
      options_(std::move(options)),
      encoder_(tokenizer, options_.chat_template, options_.trust_chat_text),
      constrainer_(tokenizer, options_.defaults,
                   MarkersOfServer(options_.chat_template)) {}

absl::Status RequestPreparer::CheckExtensions(
    const GenerationRequest& request) const {
  QUIRE_RETURN_IF_ERROR(
      CheckLength("cache_salt", request.cache_salt, kMaxSaltBytes));
  QUIRE_RETURN_IF_ERROR(CheckSessionId(request.session_id));
  if (request.sampling.text_offsets &&
      std::holds_alternative<ChatPrompt>(request.prompt)) {
    return InvalidField("text_offsets", "is not supported in a chat");
  }
  if (!request.session_id.empty() && !options_.has_sessions) {
    return WithField(FailedPrecondition("session_id needs the prefix cache, "
                                        "which --no-prefix-cache turned off"),
                     "session_id");
  }
  if (request.priority != 0 && !options_.has_priorities) {
    return WithField(FailedPrecondition("priority is {}, but only a server "
                                        "with --policy priority acts on it",
                                        request.priority),
                     "priority");
  }
  return absl::OkStatus();
}

absl::StatusOr<PreparedRequest> RequestPreparer::Prepare(
    RequestId id, GenerationRequest request,
    const std::shared_ptr<Caller>& caller, const StepLimits& limits,
    RequestRecord& record) const {
  QUIRE_ASSIGN_OR_RETURN(
      TokenRequest resolved,
      ResolveOptions(request.sampling, options_.defaults, limits.vocab_size,
                     RandomBits(), request.echo));
  const bool has_text =
      !std::holds_alternative<std::vector<TokenId>>(request.prompt);
  if (auto* chat = std::get_if<ChatPrompt>(&request.prompt)) {
    chat->answer_schema = AnswerSchemaOf(request.shape);
  }
  QUIRE_ASSIGN_OR_RETURN(
      EncodedPrompt prompt,
      encoder_.Encode(std::move(request.prompt), request.add_special_tokens,
                      caller, &limits));
  resolved.id = id;
  resolved.client = caller->client();
  resolved.prompt = std::move(prompt.ids);
  resolved.priority = request.priority;
  // The prefix cache keeps a salt for as long as its blocks, so keep it short.
  if (!request.cache_salt.empty()) {
    resolved.cache_salt = Sha256(request.cache_salt);
  }
  resolved.session_id = std::move(request.session_id);
  ApplyDefaultLengths(request.sampling, options_.defaults, resolved);
  record.SetRequest(resolved);
  // The engine checks again, but by then an overlong prompt has been copied.
  QUIRE_RETURN_IF_ERROR(CheckRequest(resolved, limits));
  QUIRE_ASSIGN_OR_RETURN(
      std::optional<ConstraintDraft> constraint,
      constrainer_.Constrain(request, prompt, limits.vocab_size,
                             resolved.sampling));
  ReplyMemory memory(caller, tokenizer_.texts());
  QUIRE_RETURN_IF_ERROR(memory.Reserve(request, resolved, prompt.text.size(),
                                       limits.max_length()));
  if (prompt.format.tools) {
    QUIRE_RETURN_IF_ERROR(
        memory.KeepTools(*prompt.format.tools, resolved.num_choices));
  }
  if (constraint) {
    QUIRE_RETURN_IF_ERROR(memory.KeepConstraint(
        constraint->constraint.allowed_tokens.size() * sizeof(TokenId)));
  }
  ReplyBuilder builder(
      tokenizer_, request.sampling, resolved,
      RulesOf(prompt.format, constraint && constraint->grammar));
  QUIRE_ASSIGN_OR_RETURN(Acceptance acceptance,
                         AcceptanceOf(request, resolved.prompt, has_text,
                                      std::move(prompt.text), caller));
  return PreparedRequest{std::move(resolved), std::move(builder),
                         std::move(memory), std::move(acceptance),
                         std::move(constraint)};
}

ReplyRules RequestPreparer::RulesOf(const OutputFormat& format,
                                    bool has_grammar) const {
  ReplyRules rules = {.format = format, .has_grammar = has_grammar};
  rules.shown_tokens = has_grammar
                           ? constrainer_.marker_tokens()
                           : SpecialTokensOf(tokenizer_, MarkersOf(format));
  // The model's stop strings could end an answer short of its shape.
  if (!format.shaped) rules.model_stops = options_.defaults.stop_strings;
  return rules;
}

absl::StatusOr<Acceptance> RequestPreparer::AcceptanceOf(
    const GenerationRequest& request, const std::vector<TokenId>& ids,
    bool has_text, std::string text,
    const std::shared_ptr<Caller>& caller) const {
  Acceptance acceptance;
  if (request.echo || request.return_prompt_ids) acceptance.prompt_ids = ids;
  if (!request.echo) return acceptance;
  acceptance.prompt_text =
      has_text ? std::move(text)
               : tokenizer_.Decode(ids, /*skip_special_tokens=*/false);
  if (!request.sampling.text_offsets) return acceptance;
  MemoryLease scratch(caller);
  QUIRE_RETURN_IF_ERROR(scratch.Resize(OffsetsMemoryBytes(tokenizer_, ids),
                                       "finding text offsets"));
  acceptance.prompt_offsets =
      has_text ? OffsetsInSource(tokenizer_, ids, acceptance.prompt_text,
                                 request.add_special_tokens.value_or(true))
               : OffsetsInDecoded(tokenizer_, ids);
  return acceptance;
}

}  // namespace quire::scheduler
