#include "cli/batch/batch_rows.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>
#include <utility>

#include "cli/batch/plain_rows.h"
#include "cli/output.h"
#include "common/escape.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::cli {
namespace {

constexpr std::string_view kTextUrl = "/v1/completions";
constexpr std::string_view kChatUrl = "/v1/chat/completions";
constexpr size_t kMaxNotes = 20;
constexpr size_t kMaxQuotedBytes = 80;
// What comes before the index, in each shape of row.
constexpr std::array<std::string_view, 2> kRowStarts = {R"({"index":)",
                                                        R"({"id":"batch_req_)"};

bool OpensObject(const TextLine& line) {
  const std::string_view text = Trimmed(line.text);
  if (!text.starts_with('{')) return false;
  // "{name} is a placeholder" is a prompt.
  return Trimmed(text.substr(1)).find_first_of("\"'}") == 0;
}

// A list of requests, or a request that an indenting printer wrote.
bool IsSpreadJson(const std::vector<TextLine>& lines) {
  const std::string_view first = Trimmed(lines.front().text);
  if (first == "[" || first == "{") return true;
  return first.starts_with("[{") && lines.back().text.ends_with(']');
}

bool IsOpenAiLine(const Json& line) {
  return line["body"].object() != nullptr ||
         (!line["custom_id"].is_null() && !line["method"].is_null());
}

std::string QuotedStart(std::string_view text) {
  return Quoted(text.substr(0, kMaxQuotedBytes));
}

bool OpensWithInstruction(const Json& messages) {
  const Json::Array* const list = messages.array();
  if (list == nullptr || list->empty()) return false;
  const std::string* const role = list->front()["role"].string();
  return role != nullptr && (*role == "system" || *role == "developer");
}

Json MessageFrom(std::string_view role, std::string_view content) {
  return Json::Object{{"role", role}, {"content", content}};
}

// The "response" of a row in OpenAI's format. The body is kept byte for byte.
std::string ResponseText(const v1::CallRouteResponse& reply) {
  return fmt::format(R"({{"status_code":{},"request_id":{},"body":{}}})",
                     reply.http_status(), Quoted(reply.request_id()),
                     reply.body());
}

// The value of `structured_outputs` that asks for the same, or null.
Json ToJson(const v1::StructuredOutput& output) {
  const auto& texts = output.choice().texts();
  switch (output.rule_case()) {
    case v1::StructuredOutput::kJsonSchema:
      return Json::Object{{"json", output.json_schema()}};
    case v1::StructuredOutput::kRegex:
      return Json::Object{{"regex", output.regex()}};
    case v1::StructuredOutput::kChoice:
      return Json::Object{{"choice", Json::Array(texts.begin(), texts.end())}};
    case v1::StructuredOutput::kGrammar:
      return Json::Object{{"grammar", output.grammar()}};
    case v1::StructuredOutput::RULE_NOT_SET:
      break;
  }
  return nullptr;
}

// The flags that were given, as fields of a body.
Json DefaultsOf(const BatchRows::Options& options) {
  const SamplingFlags& flags = options.sampling;
  Json fields = Json::Object{};
  const auto set = [&fields](std::string_view name, const auto& value) {
    if (value) fields.Set(name, *value);
  };
  set("max_tokens", flags.max_tokens);
  set("min_tokens", flags.min_tokens);
  set("temperature", flags.temperature);
  set("top_k", flags.top_k);
  set("top_p", flags.top_p);
  set("min_p", flags.min_p);
  set("repetition_penalty", flags.repetition_penalty);
  set("presence_penalty", flags.presence_penalty);
  set("frequency_penalty", flags.frequency_penalty);
  set("seed", flags.seed);
  if (!flags.stop.empty()) {
    fields.Set("stop", Json::Array(flags.stop.begin(), flags.stop.end()));
  }
  if (flags.ignore_eos) fields.Set("ignore_eos", true);
  if (!flags.reasoning_effort.empty()) {
    fields.Set("reasoning_effort", flags.reasoning_effort);
  }
  set("thinking_budget", flags.thinking_budget);
  if (Json output = ToJson(options.structured_output); !output.is_null()) {
    fields.Set("structured_outputs", std::move(output));
  }
  return fields;
}

}  // namespace

absl::StatusOr<BatchFormat> DetectFormat(const std::string& name,
                                         const std::vector<TextLine>& lines) {
  if (lines.empty()) return BatchFormat::kLines;
  if (IsSpreadJson(lines)) {
    return InvalidArgument(
        "is a JSON list or indented JSON, and not one request a line: `jq -c "
        "'.[]'` converts a list, and `jq -c .` the rest");
  }
  const std::string type =
      Lowercase(std::filesystem::path(name).extension().string());
  const auto objects = std::count_if(lines.begin(), lines.end(), OpensObject);
  if (type == ".jsonl" || type == ".ndjson" || type == ".json" ||
      2 * objects >= std::ssize(lines)) {
    return BatchFormat::kJsonLines;
  }
  if (type == ".csv" || type == ".tsv") {
    return InvalidArgument(
        "is a table, whose columns and quotes are not read: convert it to JSON "
        "Lines, or pass --format lines to take each whole line as a prompt");
  }
  return BatchFormat::kLines;
}

std::optional<size_t> IndexOfRow(std::string_view row) {
  for (const std::string_view start : kRowStarts) {
    if (!row.starts_with(start)) continue;
    row.remove_prefix(start.size());
    return ParseNumber<size_t>(row.substr(0, row.find_first_of(",\"")));
  }
  return std::nullopt;
}

bool IsTornRow(std::string_view text) {
  const auto begins_alike = [text](std::string_view start) {
    return text.starts_with(start) || start.starts_with(text);
  };
  return std::any_of(kRowStarts.begin(), kRowStarts.end(), begins_alike) &&
         !Json::Parse(text, "the row").ok();
}

absl::Status StatusOf(const RowResult& result) {
  if (!result.ok() || result->code() == 0) return result.status();
  const Json body = Json::Parse(result->body(), "").value_or(Json());
  const std::string* const message = body["error"]["message"].string();
  return {static_cast<absl::StatusCode>(result->code()),
          message != nullptr ? *message : result->body()};
}

BatchRows::BatchRows(std::vector<TextLine> lines, Options options)
    : lines_(std::move(lines)), options_(std::move(options)) {
  for (size_t index = 0; index < size(); ++index) {
    const absl::StatusOr<Json> line = Parse(index);
    if (!line.ok()) continue;
    openai_file_ = IsOpenAiLine(*line);
    break;
  }
}

absl::StatusOr<v1::CallRouteRequest> BatchRows::Request(size_t index) {
  QUIRE_ASSIGN_OR_RETURN(Json body, Parse(index));
  Json defaults = DefaultsOf(options_);
  Json url;
  v1::CallRouteRequest request;
  if (IsOpenAiLine(body)) {
    Json line = std::exchange(body, {});
    if (!line["method"].is_null() && line["method"].Dump() != R"("POST")") {
      return InvalidArgument(R"(method must be "POST", not {})",
                             line["method"].Dump().substr(0, kMaxQuotedBytes));
    }
    url = line["url"];
    body = line.Remove("body");
  } else {
    QUIRE_RETURN_IF_ERROR(ToBody(body));
    SetDefaultLength(body, defaults);
    request.set_chat_logprobs(true);
  }
  if (!url.string()) url = body["messages"].is_null() ? kTextUrl : kChatUrl;
  AddSystemPrompt(*url.string(), body);

  request.set_route(*url.string());
  request.set_body(body.Dump());
  request.set_defaults(defaults.Dump());
  request.set_fingerprint(options_.server.fingerprint());
  return request;
}

std::string BatchRows::Result(size_t index, const RowResult& result) {
  const Json line = Parse(index).value_or(Json());
  const absl::Status status = StatusOf(result);
  Json error;
  if (!status.ok()) {
    error = Json::Object{
        {"code", Lowercase(absl::StatusCodeToString(status.code()))},
        {"message", DescribeFailure(index, status)}};
  }
  if (absl::IsNotFound(status) && line["body"]["model"].string()) {
    NoteOnce(
        "To answer lines that name another model, remove their `model` or give "
        "the server that name with --served-model-name.");
  }
  if (result.ok()) {
    for (const std::string& name : result->ignored_fields()) {
      NoteOnce(fmt::format("The field {} is ignored.", QuotedStart(name)));
    }
  }
  const bool readable =
      !line["prompt"].is_null() || !line["messages"].is_null();
  if (IsOpenAiLine(line) || (openai_file_ && !readable)) {
    return fmt::format(
        R"({{"id":"batch_req_{}","custom_id":{},"response":{},"error":{}}})",
        index, line["custom_id"].Dump(),
        result.ok() ? ResponseText(*result) : "null", error.Dump());
  }
  Json row = Json::Object{{"index", index}};
  for (const char* label : {"id", "custom_id", "prompt"}) {
    if (!line[label].is_null()) row.Set(label, line[label]);
  }
  if (status.ok()) {
    AddPlainAnswer(*result, row);
  } else {
    row.Set("error", std::move(error));
  }
  return row.Dump();
}

std::string BatchRows::DescribeFailure(size_t index,
                                       const absl::Status& error) const {
  return fmt::format("line {}: {}", lines_[index].number, MessageOf(error));
}

absl::StatusOr<Json> BatchRows::Parse(size_t index) const {
  const std::string& text = lines_[index].text;
  Json line = text;
  if (options_.format == BatchFormat::kJsonLines) {
    QUIRE_ASSIGN_OR_RETURN(line,
                           // A line holds its body one level down.
                           Json::Parse(text, "it", Json::kMaxDepth + 1));
  }
  if (line.string() == nullptr) return line;
  return Json(Json::Object{{"prompt", std::move(line)}});
}

absl::Status BatchRows::ToBody(Json& line) {
  QUIRE_RETURN_IF_ERROR(CheckPlainLine(line));
  // A data set's own columns may have these names.
  const std::string* const model = line["model"].string();
  const auto& served = options_.server.model_names();
  if (model != nullptr &&
      std::count(served.begin(), served.end(), *model) == 0) {
    NoteOnce(fmt::format("Requests for the model {} are answered by {}.",
                         QuotedStart(*model), options_.server.model()));
  }
  for (const char* label :
       {"id", "custom_id", "model", "stream", "stream_options"}) {
    line.Remove(label);
  }
  if (const std::string* const prompt = PromptTextOf(line)) {
    if (!raw_) raw_ = NeedsRawPrompt(options_.style, options_.server);
    if (*raw_) {
      line.Set("prompt", RawPrompt(*prompt, options_.style));
    } else {
      line.Set("messages", Json::Array{MessageFrom("user", *prompt)});
      line.Remove("prompt");
    }
  }
  FitLogprobsToRoute(line);
  return absl::OkStatus();
}

void BatchRows::AddSystemPrompt(std::string_view url, Json& body) const {
  const std::string& system = options_.style.system;
  if (system.empty() || body.object() == nullptr) return;
  if (url.starts_with("/v1/responses")) {
    if (body["instructions"].is_null() &&
        !OpensWithInstruction(body["input"])) {
      body.Set("instructions", system);
    }
    return;
  }
  if (url.starts_with("/v1/messages") && !body["system"].is_null()) return;
  Json* const field = body.Find("messages");
  Json::Array* const messages = field != nullptr ? field->array() : nullptr;
  if (!messages || messages->empty() || OpensWithInstruction(*field)) return;
  messages->insert(messages->begin(), MessageFrom("system", system));
}

void BatchRows::NoteOnce(const std::string& note) {
  if (notes_.size() < kMaxNotes && notes_.insert(note).second) PrintNote(note);
}

}  // namespace quire::cli
