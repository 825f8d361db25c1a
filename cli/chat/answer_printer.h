#ifndef QUIRE_CLI_CHAT_ANSWER_PRINTER_H_
#define QUIRE_CLI_CHAT_ANSWER_PRINTER_H_

#include <chrono>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "cli/client/grpc_client.h"

namespace quire::cli {

// Prints one answer as it arrives: its text on stdout, and any reasoning on
// stderr. Also records the answer's text and timing.
class AnswerPrinter {
 public:
  // Even kExact escapes control characters on a terminal: see PrintResult.
  enum class Text { kExact, kPrintable };

  explicit AnswerPrinter(Text kind) : kind_(kind) {}

  // Sends the request and prints the answer. Ends the line even after a
  // failure.
  absl::Status Stream(const GrpcClient& client,
                      const v1::GenerateRequest& request,
                      const std::stop_token& stop);

  // The text received so far, without any escaping.
  const std::string& text() const { return text_; }
  // All zeros unless the answer completed.
  const v1::Usage& usage() const { return usage_; }
  bool cut_short() const { return cut_short_; }

  // Token counts and speed.
  std::string Summary() const;

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status Print(const v1::Choice& piece);
  void EndReasoning();

  Text kind_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point first_ = start_;
  Clock::time_point last_ = start_;
  std::string text_;
  v1::Usage usage_;
  int first_tokens_ = 0;
  int tokens_ = 0;
  bool reasoning_ = false;
  bool cut_short_ = false;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_CHAT_ANSWER_PRINTER_H_
