#include "scheduler/api/grpc/grpc_replies.h"

#include <array>
#include <limits>
#include <string_view>
#include <utility>
#include <variant>

#include "common/crypto/content_hash.h"
#include "common/status.h"
#include "common/version.h"
#include "google/protobuf/io/coded_stream.h"
#include "grpc/health/v1/health.pb.h"
#include "quire/v1/inference.pb.h"

namespace quire::scheduler {
namespace {

absl::Status ReplyTooLarge() {
  return InvalidArgument("the reply is over 2 GiB; use GenerateStream");
}

Serialized Serialize(const google::protobuf::MessageLite& message) {
  std::string bytes;
  if (message.SerializeToString(&bytes)) return bytes;
  return ReplyTooLarge();
}

// Appends a serialized message to another, as an element of a repeated field.
void AppendElement(int field_number, const std::string& element,
                   std::string& out) {
  using google::protobuf::io::CodedOutputStream;
  constexpr int kDelimited = 2;
  std::array<uint8_t, 16> header;
  uint8_t* end = CodedOutputStream::WriteTagToArray(
      field_number << 3 | kDelimited, header.data());
  end = CodedOutputStream::WriteVarint64ToArray(element.size(), end);
  out.append(header.data(), end).append(element);
}

v1::FinishReason ToProto(FinishReason reason) {
  switch (reason) {
    case FinishReason::kStop:
      return v1::FINISH_REASON_STOP;
    case FinishReason::kLength:
      return v1::FINISH_REASON_LENGTH;
    case FinishReason::kToolCalls:
      return v1::FINISH_REASON_TOOL_CALLS;
    case FinishReason::kNone:
      break;
  }
  return v1::FINISH_REASON_UNSPECIFIED;
}

// One position at a time, because as a tree of messages they would take several
// times the memory.
void AppendLogprobs(int field_number, const ScoredTokens& tokens,
                    const RequestPath& path, std::string& out) {
  v1::TokenLogprobs position;
  std::string bytes;
  for (size_t i = 0; i < tokens.logprobs.size(); ++i) {
    position.Clear();
    position.set_token_id(tokens.ids[i]);
    position.set_token_bytes(path.Spell(tokens.ids[i]).bytes);
    position.set_logprob(tokens.logprobs[i].logprob);
    for (const TokenLogprob& top : tokens.logprobs[i].top) {
      v1::TokenLogprobs::Alternative& alternative = *position.add_top();
      alternative.set_token_id(top.token);
      alternative.set_token_bytes(path.Spell(top.token).bytes);
      alternative.set_logprob(top.logprob);
    }
    position.SerializeToString(&bytes);
    AppendElement(field_number, bytes, out);
  }
}

std::string SerializeChoice(const ReplyChoice& choice,
                            const RequestPath& path) {
  v1::Choice out;
  out.set_index(choice.index);
  out.set_text(choice.text);
  out.mutable_token_ids()->Add(choice.tokens.ids.begin(),
                               choice.tokens.ids.end());
  out.mutable_text_offsets()->Add(choice.text_offsets.begin(),
                                  choice.text_offsets.end());
  out.set_finish_reason(ToProto(choice.finish_reason));
  if (const auto* text = std::get_if<std::string>(&choice.stop_reason)) {
    out.set_stop_string(*text);
  } else if (const auto* token = std::get_if<TokenId>(&choice.stop_reason)) {
    out.set_stop_token_id(*token);
  }
  if (!choice.reasoning.empty()) out.set_reasoning_content(choice.reasoning);
  for (const ReplyToolCall& call : choice.tool_calls) {
    v1::ToolCall& piece = *out.add_tool_calls();
    piece.set_index(call.index);
    piece.set_id(call.id);
    piece.set_name(call.name);
    piece.set_arguments(call.arguments);
  }
  std::string bytes = out.SerializeAsString();
  AppendLogprobs(v1::Choice::kLogprobsFieldNumber, choice.tokens, path, bytes);
  return bytes;
}

void FillUsage(const Usage& usage, v1::Usage& out) {
  out.set_prompt_tokens(usage.prompt_tokens);
  out.set_completion_tokens(usage.completion_tokens);
  out.set_cached_tokens(usage.cached_tokens);
  out.set_reasoning_tokens(usage.reasoning_tokens);
}

void FillTotals(const Totals& totals, v1::GetStatusResponse::Totals& out) {
  out.set_steps(totals.steps);
  out.set_prompt_tokens(totals.prompt_tokens);
  out.set_generated_tokens(totals.generated_tokens);
  out.set_preemptions(totals.preemptions);
  out.set_finished_sequences(totals.finished_sequences);
  out.set_cancelled_sequences(totals.cancelled_sequences);
  out.set_failed_sequences(totals.failed_sequences);
  out.set_worker_busy_seconds(totals.worker_busy_seconds);
  out.set_worker_idle_seconds(totals.worker_idle_seconds);
  out.set_cached_tokens(totals.cached_tokens);
  out.set_evicted_blocks(totals.evicted_blocks);
  out.set_recomputed_tokens(totals.recomputed_tokens);
}

void AddRank(const RankStatus& rank, v1::GetStatusResponse& status) {
  v1::GetStatusResponse::Rank& out = *status.add_ranks();
  out.set_rank(status.ranks_size() - 1);
  out.set_connected(rank.connected);
  out.set_device(rank.device);
  out.set_weight_bytes(rank.weight_bytes);
  out.set_kv_bytes_per_block(rank.kv_bytes_per_block);
  out.set_free_memory_bytes(rank.free_memory_bytes);
}

}  // namespace

Serialized SerializeReply(const Reply& reply, const std::string& request_id,
                          const RequestPath& path) {
  v1::GenerateResponse out;
  out.set_request_id(request_id);
  if (reply.usage) FillUsage(*reply.usage, *out.mutable_usage());
  std::string bytes = out.SerializeAsString();
  for (const ReplyChoice& choice : reply.choices) {
    AppendElement(v1::GenerateResponse::kChoicesFieldNumber,
                  SerializeChoice(choice, path), bytes);
  }
  AppendLogprobs(v1::GenerateResponse::kPromptLogprobsFieldNumber, reply.prompt,
                 path, bytes);
  if (bytes.size() > std::numeric_limits<int>::max()) return ReplyTooLarge();
  return bytes;
}

Serialized SerializeResponse(Response response, const std::string& request_id) {
  v1::CallRouteResponse out;
  out.set_request_id(request_id);
  out.set_http_status(response.status);
  out.set_body(std::move(response.body));
  out.set_code(static_cast<int32_t>(response.code));
  for (std::string& name : response.ignored_fields) {
    out.add_ignored_fields(std::move(name));
  }
  FillUsage(response.usage, *out.mutable_usage());
  out.set_cut_short(response.cut_short);
  return Serialize(out);
}

Serialized SerializeTokens(const std::vector<TokenId>& tokens) {
  v1::TokenizeResponse out;
  out.mutable_token_ids()->Add(tokens.begin(), tokens.end());
  return Serialize(out);
}

Serialized SerializeText(const std::string& text) {
  v1::DetokenizeResponse out;
  out.set_text(text);
  return Serialize(out);
}

std::string Fingerprint(const EngineStatus& status, const ServerFacts& facts) {
  return ContentHash(fmt::format("{}\n{}\n{}", status.model_identity,
                                 status.number_types, facts.settings_identity));
}

Serialized SerializeStatus(const EngineStatus& status,
                           const ServerFacts& facts) {
  v1::GetStatusResponse out;
  out.set_version(Version());
  out.set_model(facts.models.first());
  for (const std::string& name : facts.models.names()) {
    out.add_model_names(name);
  }
  out.set_http_address(facts.http_address);
  out.set_has_chat_template(facts.has_chat_template);
  out.set_chat_template_error(facts.chat_template_error);
  out.set_ready(status.ready);
  out.set_vocab_size(status.limits.vocab_size);
  out.set_max_model_len(status.limits.max_length());
  out.set_max_length(status.limits.max_length());
  out.set_collective(status.collective);
  out.set_number_types(status.number_types);
  out.set_settings_identity(facts.settings_identity);
  out.set_model_identity(status.model_identity);
  out.set_fingerprint(Fingerprint(status, facts));
  out.set_context_length(status.limits.max_model_len);
  for (const RankStatus& rank : status.ranks) AddRank(rank, out);
  out.set_running_sequences(status.stats.running_sequences);
  out.set_waiting_sequences(status.stats.waiting_sequences);
  v1::GetStatusResponse::KvBlocks& blocks = *out.mutable_kv_blocks();
  blocks.set_block_size(status.limits.block_size);
  blocks.set_total(status.limits.num_blocks);
  blocks.set_free(status.stats.free_blocks);
  blocks.set_active(status.stats.active_blocks);
  blocks.set_cached(status.stats.cached_blocks);
  blocks.set_pinned(status.stats.pinned_blocks);
  out.set_sessions(status.stats.sessions);
  FillTotals(status.stats.totals, *out.mutable_totals());
  out.mutable_totals()->set_recoveries(status.recoveries);
  return Serialize(out);
}

std::string SerializeHealth(Health health) {
  using Message = grpc::health::v1::HealthCheckResponse;
  Message out;
  out.set_status(health == Health::kServing      ? Message::SERVING
                 : health == Health::kNotServing ? Message::NOT_SERVING
                                                 : Message::SERVICE_UNKNOWN);
  return out.SerializeAsString();
}

}  // namespace quire::scheduler
