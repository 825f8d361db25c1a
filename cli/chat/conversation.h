#ifndef QUIRE_CLI_CHAT_CONVERSATION_H_
#define QUIRE_CLI_CHAT_CONVERSATION_H_

#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "cli/chat/answer_printer.h"
#include "cli/client/grpc_client.h"

namespace quire::cli {

// The messages of a chat, and the session that keeps their KV cache on the
// server. The destructor releases the session.
class Conversation {
 public:
  // `client` must outlive this object. Each turn adds its messages to
  // `settings`. `context_length` is in tokens.
  Conversation(const GrpcClient& client, v1::GenerateRequest settings,
               int64_t context_length);
  Conversation(const Conversation&) = delete;
  Conversation& operator=(const Conversation&) = delete;
  ~Conversation() { ReleaseSession(); }

  // Prints the answer. If it is stopped or fails, the exchange is kept only if
  // part of an answer was shown. OutOfRange means that the context is full.
  absl::Status Ask(const std::string& message, const std::stop_token& stop);

  // Answers the last message again, in place of the answer that it has.
  absl::Status Retry(const std::stop_token& stop);

  // Undo drops the last exchange, Trim the older half of them, and Clear all.
  absl::Status Undo();
  absl::Status Trim();
  void Clear();

  void set_system(std::string system) { system_ = std::move(system); }

  // Token counts and speed of the last completed answer, or empty if there is
  // none.
  const std::string& statistics() const { return statistics_; }

 private:
  struct Exchange {
    std::string message;
    std::string answer;
  };

  v1::GenerateRequest RequestFor(const std::string& message) const;
  absl::Status ExplainRefusal(const absl::Status& refusal, const v1::Chat& chat,
                              const std::stop_token& stop) const;
  void Report(const AnswerPrinter& printer);
  void ReleaseSession();

  const GrpcClient& client_;
  v1::GenerateRequest settings_;
  int64_t context_length_;
  std::string system_;
  std::vector<Exchange> exchanges_;
  std::string session_id_;  // Empty if the server keeps no sessions.
  bool session_used_ = false;
  std::string statistics_;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_CHAT_CONVERSATION_H_
