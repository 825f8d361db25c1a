#include "scheduler/api/responses/response_writer.h"

#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "fmt/core.h"
#include "scheduler/api/openai/errors.h"

namespace quire::scheduler::responses {
namespace {

// The settings are kept, and a stream's first two events repeat them.
constexpr size_t kEchoCopies = 4;
// The output is kept, and a stream's last four events repeat it.
constexpr size_t kOutputCopies = 8;
// A name, its two parts, and a node of a map.
constexpr size_t kToolBytes = 256;

// A failed response has only these few codes for an error to take.
std::string_view CodeOf(const absl::Status& error) {
  if (absl::IsResourceExhausted(error)) return "rate_limit_exceeded";
  return absl::IsInvalidArgument(error) ? "invalid_prompt" : "server_error";
}

void WriteUsage(const Usage& usage, JsonWriter& json) {
  json.OpenObject().Key("input_tokens").Integer(usage.prompt_tokens);
  json.Key("input_tokens_details").OpenObject();
  json.Key("cached_tokens").Integer(usage.cached_tokens);
  json.Key("cache_write_tokens").Integer(0).CloseObject();
  json.Key("output_tokens").Integer(usage.completion_tokens);
  json.Key("output_tokens_details").OpenObject();
  json.Key("reasoning_tokens").Integer(usage.reasoning_tokens).CloseObject();
  json.Key("total_tokens")
      .Integer(int64_t{usage.prompt_tokens} + usage.completion_tokens);
  json.CloseObject();
}

}  // namespace

ResponseWriter::ResponseWriter(std::string_view request_id, std::string model,
                               ResponseFormat format, ClientPaths paths,
                               const RequestPath& path)
    : id_(fmt::format("resp_{}", request_id)),
      model_(std::move(model)),
      format_(std::move(format)),
      paths_(std::move(paths)),
      logprobs_(path, /*tokens_as_ids=*/false) {}

std::string ResponseWriter::WriteWhole(std::vector<Reply> replies) {
  Add(replies.front());
  replies.clear();
  std::string body;
  JsonWriter json(body);
  WriteResponse(json);
  return body;
}

void ResponseWriter::WriteStart(std::string& events) {
  stream_.WriteTo(&events);
  AddResponseEvent("created");
  AddResponseEvent(Status());
}

void ResponseWriter::WritePiece(size_t /*prompt*/, Reply piece,
                                std::string& events) {
  stream_.WriteTo(&events);
  Add(piece);
}

void ResponseWriter::WriteEnd(std::string& events) {
  stream_.WriteTo(&events);
  AddResponseEvent(Status());
}

Response ResponseWriter::WriteError(const absl::Status& error) {
  return openai::ErrorResponse(paths_.Cite(error));
}

void ResponseWriter::WriteStreamError(const absl::Status& error,
                                      std::string& events) {
  error_ = paths_.Cite(error);
  stream_.WriteTo(&events);
  stream_.Add("error", [&](JsonWriter& json) {
    const auto describe = [&] {
      json.Key("code").String(CodeOf(error_));
      json.Key("message").String(MessageOf(error_));
      json.Key("param").StringOrNull(TopLevelName(FieldOf(error_)));
    };
    // The specification has these fields in the event itself, but the SDKs
    // raise an error only if they find them under "error".
    describe();
    json.Key("error").OpenObject().Key("type").String(CodeOf(error_));
    describe();
    json.CloseObject();
  });
  AddResponseEvent(Status());
}

size_t ResponseWriter::MemoryBytes() const {
  return kEchoCopies * format_.echo.size() + paths_.bytes() +
         kToolBytes * format_.tools.size() + kOutputCopies * output_.bytes();
}

void ResponseWriter::Add(const Reply& piece) {
  for (const ReplyChoice& choice : piece.choices) {
    if (format_.logprobs) {
      std::string entries;
      JsonWriter json(entries);
      logprobs_.WriteEntries(choice.tokens, json);
      output_.AddLogprobs(entries);
    }
    splitter_.Add(choice, output_);
    cut_off_ = choice.finish_reason == FinishReason::kLength;
  }
  usage_ = piece.usage;
}

std::string_view ResponseWriter::Status() const {
  if (!error_.ok()) return "failed";
  if (!usage_) return "in_progress";
  return cut_off_ ? "incomplete" : "completed";
}

void ResponseWriter::AddResponseEvent(std::string_view step) {
  stream_.Add(fmt::format("response.{}", step),
              [&](JsonWriter& json) { WriteResponse(json.Key("response")); });
}

void ResponseWriter::WriteResponse(JsonWriter& json) const {
  const std::string_view status = Status();
  json.OpenObject().Key("id").String(id_).Key("object").String("response");
  json.Key("created_at").Integer(created_).Key("completed_at");
  status == "completed" ? json.Integer(std::time(nullptr)) : json.Null();
  json.Key("model").String(model_).Key("status").String(status).Key("error");
  if (error_.ok()) {
    json.Null();
  } else {
    json.OpenObject().Key("code").String(CodeOf(error_));
    json.Key("message").String(MessageOf(error_)).CloseObject();
  }
  json.Key("incomplete_details")
      .Raw(status == "incomplete" ? R"({"reason":"max_output_tokens"})"
                                  : "null");
  output_.Write(json.Key("output"));
  json.Key("usage");
  if (usage_) {
    WriteUsage(*usage_, json);
  } else {
    json.Null();
  }
  json.Key("background").Bool(false).Key("store").Bool(false);
  json.Key("previous_response_id").Null().Key("truncation").String("disabled");
  json.Raw(format_.echo).CloseObject();
}

}  // namespace quire::scheduler::responses
