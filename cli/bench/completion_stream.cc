#include "cli/bench/completion_stream.h"

#include <algorithm>
#include <utility>

#include "common/json/tree.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::cli {
namespace {

constexpr size_t kMaxEventBytes = 64 << 20;
constexpr size_t kMaxQuotedBytes = 300;

std::optional<int> CountIn(const Json& value) {
  const int64_t* const count = value.integer();
  if (count == nullptr || *count < 0 || *count > INT32_MAX) return std::nullopt;
  return static_cast<int>(*count);
}

int TokensIn(const Json& choice) {
  if (const Json::Array* ids = choice["token_ids"].array()) return ids->size();
  const std::string* const text = choice["text"].string();
  return text != nullptr && !text->empty() ? 1 : 0;
}

}  // namespace

int CompletionStream::Add(std::string_view bytes) {
  int tokens = 0;
  while (!bytes.empty() && error_.ok()) {
    const size_t end = std::min(bytes.find('\n'), bytes.size() - 1);
    line_ += bytes.substr(0, end + 1);
    bytes.remove_prefix(end + 1);
    if (line_.size() + data_.size() > kMaxEventBytes) {
      error_ = DataLoss("an event of the stream is longer than 64 MiB");
    } else if (line_.ends_with('\n')) {
      tokens += AddLine(Trimmed(line_));
      line_.clear();
    }
  }
  return tokens;
}

absl::Status CompletionStream::Outcome() const {
  if (!error_.ok() || finished_) return error_;
  return DataLoss("the reply is not a stream of events that ends an answer");
}

int CompletionStream::AddLine(std::string_view line) {
  constexpr std::string_view kData = "data:";
  if (line.starts_with(kData)) (data_ += line.substr(kData.size())) += '\n';
  if (!line.empty() || data_.empty()) return 0;
  return AddEvent(Trimmed(std::exchange(data_, "")));
}

int CompletionStream::AddEvent(std::string_view data) {
  if (data == "[DONE]") {
    finished_ = true;
    return 0;
  }
  const absl::StatusOr<Json> chunk = Json::Parse(data, "an event");
  error_ = chunk.status();
  if (!chunk.ok()) return 0;
  if (!(*chunk)["error"].is_null()) {
    error_ = Aborted("{}", ErrorMessageOf(data));
    return 0;
  }
  const Json& usage = (*chunk)["usage"];
  if (const auto output_tokens = CountIn(usage["completion_tokens"])) {
    usage_ = {*output_tokens,
              CountIn(usage["prompt_tokens_details"]["cached_tokens"]),
              CountIn(usage["prompt_tokens"])};
  }
  const Json::Array* const choices = (*chunk)["choices"].array();
  if (choices == nullptr || choices->empty()) return 0;
  if (!choices->front()["finish_reason"].is_null()) finished_ = true;
  return TokensIn(choices->front());
}

std::string ErrorMessageOf(std::string_view body) {
  const Json reply = Json::Parse(body, "").value_or(Json());
  for (const Json* message :
       {&reply["error"]["message"], &reply["error"], &reply["message"]}) {
    if (const std::string* text = message->string()) return *text;
  }
  return std::string(Trimmed(body).substr(0, kMaxQuotedBytes));
}

}  // namespace quire::cli
