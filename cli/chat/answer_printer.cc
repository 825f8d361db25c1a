#include "cli/chat/answer_printer.h"

#include <utility>

#include "cli/output.h"
#include "common/status.h"

namespace quire::cli {

absl::Status AnswerPrinter::Stream(const GrpcClient& client,
                                   const v1::GenerateRequest& request,
                                   const std::stop_token& stop) {
  absl::Status status = client.GenerateStream(
      request, stop, [this](const v1::GenerateResponse& piece) {
        if (piece.has_usage()) usage_ = piece.usage();
        return piece.choices().empty() ? absl::OkStatus()
                                       : Print(piece.choices(0));
      });
  EndReasoning();
  if (tokens_ > 0) status.Update(PrintResult("\n"));
  return status;
}

std::string AnswerPrinter::Summary() const {
  using Seconds = std::chrono::duration<double>;
  std::string summary = fmt::format("{} tokens in", usage_.prompt_tokens());
  if (usage_.cached_tokens() > 0) {
    summary += fmt::format(" ({} cached)", usage_.cached_tokens());
  }
  summary += fmt::format(", {} out{}; first after {:.0f} ms", tokens_,
                         cut_short_ ? " (the limit)" : "",
                         Seconds(first_ - start_).count() * 1e3);
  if (tokens_ > first_tokens_) {
    summary += fmt::format(
        ", then {:.1f} tokens/s",
        (tokens_ - first_tokens_) / Seconds(last_ - first_).count());
  }
  return summary;
}

absl::Status AnswerPrinter::Print(const v1::Choice& piece) {
  last_ = Clock::now();
  if (tokens_ == 0) {
    first_ = last_;
    first_tokens_ = piece.token_ids_size();
  }
  tokens_ += piece.token_ids_size();
  cut_short_ = piece.finish_reason() == v1::FINISH_REASON_LENGTH;
  if (!piece.reasoning_content().empty()) {
    reasoning_ = true;
    PrintAside(piece.reasoning_content());
  }
  if (piece.text().empty()) return absl::OkStatus();
  EndReasoning();
  text_ += piece.text();
  return PrintResult(kind_ == Text::kExact ? piece.text()
                                           : ForTerminal(piece.text()));
}

void AnswerPrinter::EndReasoning() {
  if (std::exchange(reasoning_, false)) PrintNote("\n");
}

}  // namespace quire::cli
