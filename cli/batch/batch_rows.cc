#include "cli/batch/batch_rows.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>
#include <utility>

#include "cli/batch/openai_reply.h"
#include "cli/output.h"
#include "common/escape.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::cli {
namespace {

constexpr std::string_view kTextUrl = "/v1/completions";
constexpr std::string_view kChatUrl = "/v1/chat/completions";
constexpr int kOpenAiTextTokens = 16;  // Its default. A chat has none.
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

absl::StatusOr<Json> ParseLine(std::string_view text) {
  absl::StatusOr<Json> line = Json::Parse(text, "it");
  if (line.ok()) return line;
  // The parser's count of lines would contradict the file's.
  constexpr std::string_view kOwnCount = "line 1, ";
  std::string message(MessageOf(line.status()));
  const size_t count = message.find(kOwnCount);
  if (count != std::string::npos) message.erase(count, kOwnCount.size());
  return InvalidArgument("{}", message);
}

bool IsOpenAiLine(const Json& line) {
  return line["body"].object() != nullptr ||
         (!line["custom_id"].is_null() && !line["method"].is_null());
}

std::string QuotedStart(std::string_view text) {
  return Quoted(text.substr(0, kMaxQuotedBytes));
}

Json ErrorOf(const absl::Status& error, std::string message) {
  return Json::Object{
      {"code", Lowercase(absl::StatusCodeToString(error.code()))},
      {"message", std::move(message)}};
}

void AddAnswer(const OpenAiRequest& asked, const v1::GenerateResponse& response,
               Json* row) {
  Json::Array choices;
  for (const v1::Choice& choice : response.choices()) {
    choices.emplace_back(PlainChoiceOf(asked, choice));
  }
  if (choices.size() == 1) {
    for (auto& [name, value] : *choices[0].object()) {
      row->Set(name, std::move(value));
    }
  } else {
    row->Set("choices", std::move(choices));
  }
  row->Set("prompt_tokens", response.usage().prompt_tokens());
  row->Set("completion_tokens", response.usage().completion_tokens());
}

void SetDefaultLength(int32_t tokens, OpenAiRequest& asked) {
  v1::Sampling& sampling = *asked.request.mutable_sampling();
  if (asked.unlimited_length || sampling.has_max_tokens()) return;
  sampling.set_max_tokens(std::max(tokens, sampling.min_tokens()));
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

BatchRows::BatchRows(std::vector<TextLine> lines, Options options)
    : lines_(std::move(lines)), options_(std::move(options)) {
  for (size_t index = 0; index < size(); ++index) {
    const absl::StatusOr<Json> line = Parse(index);
    if (!line.ok()) continue;
    openai_file_ = IsOpenAiLine(*line);
    break;
  }
}

absl::StatusOr<v1::GenerateRequest> BatchRows::Request(size_t index) {
  QUIRE_ASSIGN_OR_RETURN(const Json line, Parse(index));
  QUIRE_ASSIGN_OR_RETURN(OpenAiRequest asked, Read(line));
  asked.request.set_fingerprint(options_.server.fingerprint());
  return std::move(asked.request);
}

bool BatchRows::IsCutByPool(const v1::GenerateResponse& response) const {
  const v1::GetStatusResponse& server = options_.server;
  const int32_t room = server.max_length() - response.usage().prompt_tokens();
  return server.max_length() < server.context_length() &&
         std::ranges::any_of(response.choices(), [room](const auto& choice) {
           return choice.finish_reason() == v1::FINISH_REASON_LENGTH &&
                  choice.token_ids_size() >= room;
         });
}

std::string BatchRows::Result(
    size_t index, const absl::StatusOr<v1::GenerateResponse>& response) {
  const Json line = Parse(index).value_or(Json());
  const bool readable =
      !line["prompt"].is_null() || !line["messages"].is_null();
  Json row;
  if (IsOpenAiLine(line) || (openai_file_ && !readable)) {
    row = Json::Object{{"id", fmt::format("batch_req_{}", index)},
                       {"custom_id", line["custom_id"]},
                       {"response", nullptr},
                       {"error", nullptr}};
    if (response.ok()) {
      row.Set("response",
              Json::Object{{"status_code", 200},
                           {"request_id", response->request_id()},
                           {"body", CompletionOf(*Read(line), *response,
                                                 options_.server.model())}});
    }
  } else {
    row.Set("index", index);
    for (const char* label : {"id", "custom_id", "prompt"}) {
      if (!line[label].is_null()) row.Set(label, line[label]);
    }
    if (response.ok()) AddAnswer(*Read(line), *response, &row);
  }
  if (!response.ok()) {
    row.Set("error", ErrorOf(response.status(),
                             DescribeFailure(index, response.status())));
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
    QUIRE_ASSIGN_OR_RETURN(line, ParseLine(text));
  }
  if (line.string() == nullptr) return line;
  return Json(Json::Object{{"prompt", std::move(line)}});
}

absl::StatusOr<OpenAiRequest> BatchRows::Read(const Json& line) {
  QUIRE_ASSIGN_OR_RETURN(OpenAiRequest asked, IsOpenAiLine(line)
                                                  ? ReadOpenAi(line)
                                                  : ReadPlain(line));
  AddSystemPrompt(&asked.request);
  return asked;
}

absl::StatusOr<OpenAiRequest> BatchRows::ReadPlain(const Json& line) {
  QUIRE_ASSIGN_OR_RETURN(OpenAiRequest asked,
                         ReadOpenAiRequest(line, options_.sampling));
  NoteModel(line);
  // Data sets have columns of their own, but so does a slip of the pen.
  for (const std::string& name : asked.unread_fields) {
    if (name == "id" || name == "custom_id") continue;
    NoteOnce(fmt::format("The field {} is ignored.", QuotedStart(name)));
  }
  v1::GenerateRequest& request = asked.request;
  SetDefaultLength(kDefaultMaxTokens, asked);
  if (request.has_prompt()) {
    if (!style_) style_ = FitToServer(options_.style, options_.server);
    SetPrompt(std::string(request.prompt()), *style_, &request);
  }
  return asked;
}

absl::StatusOr<OpenAiRequest> BatchRows::ReadOpenAi(const Json& line) {
  const Json& body = line["body"];
  if (body.object() == nullptr) {
    return InvalidArgument("body must be an object");
  }
  const std::string_view url = body["messages"].is_null() ? kTextUrl : kChatUrl;
  const std::string* const given = line["url"].string();
  if (given != nullptr && *given != kTextUrl && *given != kChatUrl) {
    return InvalidArgument("url must be {} or {}, not {}", kChatUrl, kTextUrl,
                           QuotedStart(*given));
  }
  if (given != nullptr && *given != url) {
    return InvalidArgument("the body for {} needs {}", *given,
                           *given == kTextUrl ? "a prompt" : "messages");
  }
  if (!line["method"].is_null() && line["method"].Dump() != R"("POST")") {
    return InvalidArgument(R"(method must be "POST", not {})",
                           line["method"].Dump().substr(0, kMaxQuotedBytes));
  }
  QUIRE_ASSIGN_OR_RETURN(OpenAiRequest asked,
                         ReadOpenAiRequest(body, options_.sampling));
  for (const std::string& name : asked.unread_fields) {
    NoteOnce(fmt::format("The field {} is ignored.", QuotedStart(name)));
  }
  NoteModel(body);
  v1::Sampling& sampling = *asked.request.mutable_sampling();
  sampling.set_text_offsets(url == kTextUrl && sampling.has_logprobs());
  if (url == kTextUrl) SetDefaultLength(kOpenAiTextTokens, asked);
  return asked;
}

void BatchRows::AddSystemPrompt(v1::GenerateRequest* request) const {
  if (options_.style.system.empty() || !request->has_chat()) return;
  auto& messages = *request->mutable_chat()->mutable_messages();
  if (messages.empty() || messages[0].role() == "system" ||
      messages[0].role() == "developer") {
    return;
  }
  AddMessage("system", options_.style.system, request->mutable_chat());
  std::rotate(messages.pointer_begin(), messages.pointer_end() - 1,
              messages.pointer_end());
}

// A file that was written for a hosted model is still of use.
void BatchRows::NoteModel(const Json& body) {
  const std::string* const model = body["model"].string();
  if (model == nullptr || *model == options_.server.model()) return;
  NoteOnce(fmt::format("Requests for the model {} are answered by {}.",
                       QuotedStart(*model), options_.server.model()));
}

void BatchRows::NoteOnce(const std::string& note) {
  if (notes_.size() < kMaxNotes && notes_.insert(note).second) PrintNote(note);
}

}  // namespace quire::cli
