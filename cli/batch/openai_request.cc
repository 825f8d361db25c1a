#include "cli/batch/openai_request.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>

#include "common/request_fields.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::cli {
namespace {

using google::protobuf::Message;
using Field = google::protobuf::FieldDescriptor;

// Served over HTTP, where they change no answer.
constexpr auto kTransport =
    std::to_array<std::string_view>({"model", "stream", "stream_options"});

// Options that only a batch lacks, with the JSON that asks for nothing.
constexpr auto kNeutralOnly =
    std::to_array<std::pair<std::string_view, std::string_view>>(
        {{"best_of", "1"},
         {"echo", "false"},
         {"parallel_tool_calls", "true"},
         {"return_tokens_as_token_ids", "false"}});

absl::Status WrongType(const Json& value, std::string_view name,
                       std::string_view expected) {
  return value.is_null() ? InvalidArgument("{} is missing", name)
                         : InvalidArgument("{} must be {}, not {}", name,
                                           expected, value.type_name());
}

absl::StatusOr<std::string> TextOf(const Json& value, std::string_view name) {
  if (value.string() == nullptr) return WrongType(value, name, "a string");
  return *value.string();
}

absl::StatusOr<bool> BoolOf(const Json& value, std::string_view name) {
  if (value.boolean() != nullptr) return *value.boolean();
  return WrongType(value, name, "true or false");
}

absl::StatusOr<double> NumberOf(const Json& value, std::string_view name) {
  if (value.integer() != nullptr) return static_cast<double>(*value.integer());
  if (value.real() != nullptr) return *value.real();
  return WrongType(value, name, "a number");
}

// Tables that have gaps are exported with 16.0 for 16.
template <typename T>
absl::StatusOr<T> IntegerOf(const Json& value, std::string_view name) {
  constexpr double kMaxExact = 0x1p53;
  std::optional<int64_t> whole;
  if (value.integer() != nullptr) whole = *value.integer();
  if (const double* real = value.real(); real != nullptr &&
                                         std::abs(*real) < kMaxExact &&
                                         *real == std::trunc(*real)) {
    whole = static_cast<int64_t>(*real);
  }
  if (whole && std::in_range<T>(*whole)) return static_cast<T>(*whole);
  if (value.array() != nullptr || value.object() != nullptr ||
      value.string() != nullptr) {
    return WrongType(value, name, "a whole number");
  }
  return InvalidArgument("{} must be a whole number of {} bits, not {}", name,
                         8 * sizeof(T), value.Dump());
}

absl::StatusOr<const Json::Array*> ListOf(const Json& value,
                                          std::string_view name) {
  if (value.array() == nullptr) return WrongType(value, name, "a list");
  return value.array();
}

// The API's settings have the names that OpenAI and vLLM give them.
const Field* ScalarField(const Message& message, const std::string& name) {
  const Field* const field = message.GetDescriptor()->FindFieldByName(name);
  const bool scalar = field != nullptr && !field->is_repeated() &&
                      field->cpp_type() != Field::CPPTYPE_MESSAGE;
  return scalar ? field : nullptr;
}

absl::Status SetScalar(const Field* field, const Json& value,
                       std::string_view name, Message* message) {
  const auto set = [&](const auto& read, auto setter) {
    if (read.ok()) (message->GetReflection()->*setter)(message, field, *read);
    return read.status();
  };
  using Reflection = google::protobuf::Reflection;
  switch (field->cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return set(BoolOf(value, name), &Reflection::SetBool);
    case Field::CPPTYPE_INT32:
      return set(IntegerOf<int32_t>(value, name), &Reflection::SetInt32);
    case Field::CPPTYPE_INT64:
      return set(IntegerOf<int64_t>(value, name), &Reflection::SetInt64);
    case Field::CPPTYPE_FLOAT:
      return set(NumberOf(value, name), &Reflection::SetFloat);
    case Field::CPPTYPE_STRING: {
      QUIRE_ASSIGN_OR_RETURN(std::string text, TextOf(value, name));
      message->GetReflection()->SetString(message, field, std::move(text));
      return absl::OkStatus();
    }
    default:
      return InvalidArgument("{} is not supported in a batch", name);
  }
}

absl::Status ReadIds(const Json& value, std::string_view name,
                     google::protobuf::RepeatedField<int32_t>* ids) {
  QUIRE_ASSIGN_OR_RETURN(const Json::Array* list, ListOf(value, name));
  const std::string each = fmt::format("{}: a token id", name);
  for (const Json& element : *list) {
    QUIRE_ASSIGN_OR_RETURN(*ids->Add(), IntegerOf<int32_t>(element, each));
  }
  return absl::OkStatus();
}

absl::Status ReadStop(const Json& value, v1::Sampling* sampling) {
  sampling->clear_stop();
  if (const std::string* text = value.string()) {
    if (!text->empty()) sampling->add_stop(*text);
    return absl::OkStatus();
  }
  QUIRE_ASSIGN_OR_RETURN(const Json::Array* list, ListOf(value, "stop"));
  for (const Json& element : *list) {
    QUIRE_ASSIGN_OR_RETURN(*sampling->add_stop(), TextOf(element, "stop[]"));
  }
  return absl::OkStatus();
}

absl::Status ReadLogitBias(const Json& value, v1::Sampling* sampling) {
  if (!value.object()) return WrongType(value, "logit_bias", "an object");
  for (const auto& [key, bias] : *value.object()) {
    const std::optional<int32_t> token = ParseNumber<int32_t>(key);
    if (!token) {
      return InvalidArgument("logit_bias must have token ids for keys");
    }
    QUIRE_ASSIGN_OR_RETURN((*sampling->mutable_logit_bias())[*token],
                           NumberOf(bias, "logit_bias: a bias"));
  }
  return absl::OkStatus();
}

absl::Status ReadPrompt(const Json& prompt, v1::GenerateRequest* request) {
  if (const std::string* text = prompt.string()) {
    request->set_prompt(*text);
    return absl::OkStatus();
  }
  const Json::Array* const list = prompt.array();
  if (list == nullptr) {
    return WrongType(prompt, "prompt", "a string or a list of token ids");
  }
  if (list->empty() || (!list->front().string() && !list->front().array())) {
    return ReadIds(prompt, "prompt", request->mutable_tokens()->mutable_ids());
  }
  if (list->size() == 1) return ReadPrompt(list->front(), request);
  return InvalidArgument("prompt is a list of {}; give each a line of its own",
                         list->size());
}

absl::StatusOr<std::string> ContentOf(const Json& content) {
  if (content.array() == nullptr) return TextOf(content, "content");
  std::string text;
  for (const Json& part : *content.array()) {
    const std::string* type = part["type"].string();
    const std::string field = type != nullptr ? *type : "text";
    if ((field != "text" && field != "refusal") ||
        part[field].string() == nullptr) {
      return InvalidArgument("content has a part that is not text");
    }
    if (&part != &content.array()->front()) text += '\n';
    text += *part[field].string();
  }
  return text;
}

absl::Status ReadToolCall(const Json& json, v1::ToolCall* call) {
  const Json& function = json["function"];
  if (const std::string* id = json["id"].string()) call->set_id(*id);
  QUIRE_ASSIGN_OR_RETURN(*call->mutable_name(),
                         TextOf(function["name"], "tool_calls: function.name"));
  const Json& arguments = function["arguments"];
  if (!arguments.is_null()) {
    call->set_arguments(arguments.string() ? *arguments.string()
                                           : arguments.Dump());
  }
  return absl::OkStatus();
}

absl::Status ReadMessage(const Json& json, v1::ChatMessage* message) {
  if (json.object() == nullptr) return WrongType(json, "it", "an object");
  for (const auto& [name, value] : *json.object()) {
    if (value.is_null()) continue;
    if (name == "content") {
      QUIRE_ASSIGN_OR_RETURN(*message->mutable_content(), ContentOf(value));
    } else if (name == "tool_calls") {
      QUIRE_ASSIGN_OR_RETURN(const Json::Array* calls, ListOf(value, name));
      for (const Json& call : *calls) {
        QUIRE_RETURN_IF_ERROR(ReadToolCall(call, message->add_tool_calls()));
      }
    } else if (name == "thinking" || name == "reasoning") {
      if (message->has_reasoning_content()) continue;
      QUIRE_ASSIGN_OR_RETURN(*message->mutable_reasoning_content(),
                             TextOf(value, name));
    } else if (const Field* field = ScalarField(*message, name)) {
      QUIRE_RETURN_IF_ERROR(SetScalar(field, value, name, message));
    }
  }
  if (const std::string* refusal = json["refusal"].string()) {
    std::string& content = *message->mutable_content();
    if (!content.empty() && !refusal->empty()) content += '\n';
    content += *refusal;
  }
  if (const auto name = UnsupportedMessageField(json)) {
    return InvalidArgument("{} is not supported", *name);
  }
  return absl::OkStatus();
}

absl::Status ReadMessages(const Json& value, v1::Chat* chat) {
  QUIRE_ASSIGN_OR_RETURN(const Json::Array* list, ListOf(value, "messages"));
  for (const Json& message : *list) {
    const std::string name = fmt::format("messages[{}]", chat->messages_size());
    QUIRE_RETURN_IF_ERROR(
        WithContext(ReadMessage(message, chat->add_messages()), name));
  }
  return absl::OkStatus();
}

absl::Status ReadTools(const Json& body, v1::Chat* chat) {
  const std::string choice = body["tool_choice"].Dump();
  if (choice == R"("none")") return absl::OkStatus();
  if (choice != "null" && choice != R"("auto")") {
    return InvalidArgument(
        R"(tool_choice is not supported except as "auto" or "none")");
  }
  if (body["tools"].is_null()) return absl::OkStatus();
  QUIRE_ASSIGN_OR_RETURN(const auto* tools, ListOf(body["tools"], "tools"));
  for (const Json& tool : *tools) chat->add_tools(tool.Dump());
  return absl::OkStatus();
}

// A text takes a count, and a chat a switch with a count beside it.
absl::Status ReadLogprobs(const Json& body, v1::Sampling* sampling) {
  const Json& wanted = body["logprobs"];
  const Json& top = body["top_logprobs"];
  int32_t count = 0;
  if (!top.is_null()) {
    QUIRE_ASSIGN_OR_RETURN(count, IntegerOf<int32_t>(top, "top_logprobs"));
  }
  if (wanted.is_null() || wanted.Dump() == "false") {
    if (count == 0) return absl::OkStatus();
    return InvalidArgument("top_logprobs needs logprobs to be true");
  }
  if (wanted.boolean() == nullptr) {
    QUIRE_ASSIGN_OR_RETURN(count, IntegerOf<int32_t>(wanted, "logprobs"));
  }
  sampling->set_logprobs(count);
  return absl::OkStatus();
}

// Reads what is left when the input is known. `name` is a field of `body`.
absl::Status ReadSetting(const Json& body, const std::string& name,
                         const Json& value, OpenAiRequest* result) {
  v1::GenerateRequest& request = result->request;
  v1::Sampling* const sampling = request.mutable_sampling();
  if (name == "prompt" || name == "messages" ||
      std::find(kTransport.begin(), kTransport.end(), name) !=
          kTransport.end()) {
    return absl::OkStatus();
  }
  for (const auto& [option, neutral] : kNeutralOnly) {
    if (name != option) continue;
    if (value.Dump() == neutral) return absl::OkStatus();
    return InvalidArgument("{} is not supported in a batch except as {}", name,
                           neutral);
  }
  if (name == "stop") return ReadStop(value, sampling);
  if (name == "logit_bias") return ReadLogitBias(value, sampling);
  if (name == "stop_token_ids") {
    return ReadIds(value, name, sampling->mutable_stop_token_ids());
  }
  if (name == "logprobs" || name == "top_logprobs") {
    return ReadLogprobs(body, sampling);
  }
  if (name == "return_token_ids") {
    QUIRE_ASSIGN_OR_RETURN(result->return_token_ids, BoolOf(value, name));
    return absl::OkStatus();
  }
  if (name == "max_completion_tokens") {
    return SetScalar(ScalarField(*sampling, "max_tokens"), value, name,
                     sampling);
  }
  if (name == "max_tokens" && !body["max_completion_tokens"].is_null()) {
    return absl::OkStatus();
  }
  std::vector<Message*> owners = {sampling, &request};
  if (request.has_chat()) {
    if (name == "tools" || name == "tool_choice") return absl::OkStatus();
    if (name == "chat_template_kwargs") {
      request.mutable_chat()->set_chat_template_kwargs(value.Dump());
      return absl::OkStatus();
    }
    owners.push_back(request.mutable_chat());
  }
  for (Message* const owner : owners) {
    const Field* const field = ScalarField(*owner, name);
    if (field != nullptr) return SetScalar(field, value, name, owner);
  }
  return InvalidArgument("{} is not supported in a batch", name);
}

}  // namespace

absl::StatusOr<OpenAiRequest> ReadOpenAiRequest(const Json& given,
                                                const v1::Sampling& defaults) {
  if (given.object() == nullptr) {
    return WrongType(given, "a request", "an object");
  }
  const bool is_chat = !given["messages"].is_null();
  if (is_chat != given["prompt"].is_null()) {
    return InvalidArgument(R"(a request needs "prompt" or "messages"{})",
                           is_chat ? ", and not both" : "");
  }
  QUIRE_ASSIGN_OR_RETURN(
      ServedFields served,
      SelectFields(given, is_chat ? Endpoint::kChat : Endpoint::kText));
  const Json& body = served.body;
  OpenAiRequest result = {.unlimited_length = served.unlimited_length,
                          .unread_fields = std::move(served.ignored)};
  v1::Sampling& sampling = *result.request.mutable_sampling();
  sampling = defaults;
  if (result.unlimited_length) sampling.clear_max_tokens();
  if (is_chat) {
    v1::Chat* const chat = result.request.mutable_chat();
    QUIRE_RETURN_IF_ERROR(ReadMessages(body["messages"], chat));
    QUIRE_RETURN_IF_ERROR(ReadTools(body, chat));
  } else {
    QUIRE_RETURN_IF_ERROR(ReadPrompt(body["prompt"], &result.request));
  }
  for (const auto& [name, value] : *body.object()) {
    QUIRE_RETURN_IF_ERROR(ReadSetting(body, name, value, &result));
  }
  return result;
}

}  // namespace quire::cli
