#include "cli/chat/conversation.h"

#include <random>
#include <utility>

#include "cli/client/request_flags.h"
#include "cli/output.h"
#include "common/status.h"

namespace quire::cli {
namespace {

constexpr ErrorMaker kContextFull{absl::StatusCode::kOutOfRange};
constexpr char kHowToMakeRoom[] =
    "/trim forgets the older half of the conversation, and /clear all of it";

std::string NewSessionId() {
  std::random_device random;
  return fmt::format("chat-{:08x}{:08x}{:08x}{:08x}", random(), random(),
                     random(), random());
}

absl::Status EmptyConversationError() {
  return FailedPrecondition("the conversation is empty");
}

}  // namespace

Conversation::Conversation(const GrpcClient& client,
                           v1::GenerateRequest settings, int64_t context_length)
    : client_(client),
      settings_(std::move(settings)),
      context_length_(context_length),
      session_id_(NewSessionId()) {}

absl::Status Conversation::Ask(const std::string& message,
                               const std::stop_token& stop) {
  v1::GenerateRequest request = RequestFor(message);
  AnswerPrinter printer(AnswerPrinter::Text::kPrintable);
  absl::Status status = printer.Stream(client_, request, stop);
  if (absl::IsFailedPrecondition(status) && !session_id_.empty()) {
    // A server without a prefix cache keeps no sessions.
    request.clear_session_id();
    status = printer.Stream(client_, request, stop);
    if (!absl::IsFailedPrecondition(status)) session_id_.clear();
  }
  session_used_ = !session_id_.empty();
  if (status.ok() || !printer.text().empty()) {
    exchanges_.push_back({message, printer.text()});
  }
  if (status.ok()) Report(printer);
  return absl::IsInvalidArgument(status)
             ? ExplainRefusal(status, request.chat(), stop)
             : status;
}

absl::Status Conversation::Retry(const std::stop_token& stop) {
  if (exchanges_.empty()) return EmptyConversationError();
  Exchange last = std::move(exchanges_.back());
  exchanges_.pop_back();
  // The same seed would give the same answer again.
  if (v1::Sampling& sampling = *settings_.mutable_sampling();
      sampling.has_seed()) {
    sampling.set_seed(static_cast<uint64_t>(sampling.seed()) + 1);
  }
  const size_t before = exchanges_.size();
  absl::Status status = Ask(last.message, stop);
  if (exchanges_.size() == before) exchanges_.push_back(std::move(last));
  return status;
}

absl::Status Conversation::Undo() {
  if (exchanges_.empty()) return EmptyConversationError();
  exchanges_.pop_back();
  return absl::OkStatus();
}

absl::Status Conversation::Trim() {
  if (exchanges_.empty()) return EmptyConversationError();
  exchanges_.erase(exchanges_.begin(),
                   exchanges_.end() - std::ssize(exchanges_) / 2);
  return absl::OkStatus();
}

void Conversation::Clear() {
  exchanges_.clear();
  ReleaseSession();
}

v1::GenerateRequest Conversation::RequestFor(const std::string& message) const {
  v1::GenerateRequest request = settings_;
  v1::Chat* const chat = request.mutable_chat();
  if (!system_.empty()) AddMessage("system", system_, chat);
  for (const Exchange& exchange : exchanges_) {
    AddMessage("user", exchange.message, chat);
    AddMessage("assistant", exchange.answer, chat);
  }
  AddMessage("user", message, chat);
  request.set_session_id(session_id_);
  return request;
}

absl::Status Conversation::ExplainRefusal(const absl::Status& refusal,
                                          const v1::Chat& chat,
                                          const std::stop_token& stop) const {
  v1::TokenizeRequest request;
  *request.mutable_chat() = chat;
  const auto tokens = client_.Tokenize(request, stop);
  if (!tokens.ok() || tokens->token_ids_size() < context_length_) {
    return refusal;
  }
  return kContextFull(
      "the context is full: it holds {} tokens, and with this message the "
      "conversation has {}; {}",
      context_length_, tokens->token_ids_size(),
      exchanges_.empty() ? "send a shorter message" : kHowToMakeRoom);
}

void Conversation::Report(const AnswerPrinter& printer) {
  const int64_t used =
      printer.usage().prompt_tokens() + printer.usage().completion_tokens();
  statistics_ = fmt::format("{}; the context holds {} of {} tokens",
                            printer.Summary(), used, context_length_);
  if (!printer.cut_short()) return;
  PrintNote(used >= context_length_
                ? fmt::format("The answer stops here because the context of {} "
                              "tokens is full: {}.",
                              context_length_, kHowToMakeRoom)
                : fmt::format("The answer stops at its limit of {} tokens; see "
                              "--max-tokens.",
                              printer.usage().completion_tokens()));
}

void Conversation::ReleaseSession() {
  if (!std::exchange(session_used_, false)) return;
  // Failure is harmless: the session has pinned nothing, or will expire.
  client_.ReleaseSession(session_id_).IgnoreError();
}

}  // namespace quire::cli
