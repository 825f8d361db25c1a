#include "scheduler/text/output/output_format.h"

namespace quire::scheduler {

OutputFormat ChatFormat(const ToolFormat& syntax,
                        absl::FunctionRef<bool(std::string_view)> model_has) {
  if (syntax.headers || model_has(syntax.reasoning.close)) {
    return {.syntax = &syntax,
            .reasoning = syntax.reasoning,
            .model_reasons = true};
  }
  return {.syntax = &syntax,
          .model_reasons =
              model_has(kThinkTags.open) || model_has(kThinkTags.close)};
}

OutputStart StartAfter(const OutputFormat& format, std::string_view turn) {
  OutputStart start = OutputStart::kFresh;
  size_t latest = 0;
  const auto consider = [&](std::string_view marker, OutputStart after) {
    const size_t at = turn.rfind(marker);
    if (at == std::string_view::npos || at < latest) return;
    latest = at;
    start = after;
  };
  consider(format.reasoning.open, OutputStart::kInReasoning);
  consider(format.reasoning.close, OutputStart::kInAnswer);
  if (format.syntax != nullptr && format.syntax->headers) {
    const MessageHeaders& headers = *format.syntax->headers;
    consider(headers.next, OutputStart::kFresh);
    consider(headers.preamble, OutputStart::kInAnswer);
    for (const Markup header : headers.answer)
      consider(header, OutputStart::kInAnswer);
  }
  return start;
}

std::string ClosingOfReasoning(const OutputFormat& format) {
  std::string text(format.reasoning.close);
  // Left to write its next header, the model might go on reasoning.
  if (format.syntax != nullptr && format.syntax->headers &&
      format.tools == nullptr) {
    text.append(format.syntax->headers->next)
        .append(format.syntax->headers->answer.front());
  }
  return text;
}

std::vector<std::string_view> MarkersOf(const OutputFormat& format) {
  if (format.syntax == nullptr) return {};
  if (format.tools != nullptr || format.syntax->headers)
    return AllMarkersOf(format);
  std::vector<std::string_view> markers = {format.reasoning.open,
                                           format.reasoning.close};
  for (const std::string_view marker : format.syntax->markers) {
    if (format.reasoning.open.starts_with(marker)) markers.push_back(marker);
  }
  return markers;
}

std::vector<std::string_view> AllMarkersOf(const OutputFormat& format) {
  if (format.syntax == nullptr) return {};
  std::vector<std::string_view> markers = format.syntax->markers;
  markers.push_back(format.reasoning.open);
  markers.push_back(format.reasoning.close);
  return markers;
}

}  // namespace quire::scheduler
