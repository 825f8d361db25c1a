#include "scheduler/text/chat/chat_messages.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "common/json/reader.h"
#include "common/status.h"

namespace quire::scheduler {
namespace {

// Joining parts and aliasing reasoning copy a message's text a few times over.
constexpr size_t kCopiesWhileNormalizing = 5;

// Quotes the start of a name that a client gave, for an error.
std::string Excerpt(const std::string& name) {
  return Json(name.substr(0, 40)).Dump();
}

absl::StatusOr<std::string> JoinParts(const JsonReader& parts) {
  std::string joined;
  for (size_t i = 0; i < parts.size(); ++i) {
    const JsonReader part = parts.At(i);
    const std::string* given = part.value()["type"].string();
    const std::string type = given != nullptr ? *given : "text";
    if (type != "text" && type != "refusal") {
      return part["type"].Error(
          fmt::format("is {}, and only text is supported", Excerpt(type)));
    }
    QUIRE_ASSIGN_OR_RETURN(
        const std::string text,
        (part.is_string() ? part : part[type]).As<std::string>());
    if (i > 0) joined += '\n';
    joined += text;
  }
  return joined;
}

// A call has OpenAI's shape, or is just the "function" object from that shape,
// which templates also accept.
absl::Status CheckToolCalls(const JsonReader& calls) {
  QUIRE_RETURN_IF_ERROR(calls.CheckOptionalList());
  for (size_t i = 0; i < calls.size(); ++i) {
    const JsonReader call = calls.At(i);
    const JsonReader name =
        call["name"].missing() ? call["function"]["name"] : call["name"];
    if (!name.is_string()) return name.WrongType("a string");
  }
  return absl::OkStatus();
}

// Whether `value` is null, an empty list, or an object with only null fields.
bool IsBlank(const Json& value) {
  if (const Json::Object* fields = value.object()) {
    return std::ranges::all_of(
        *fields, [](const auto& field) { return field.second.is_null(); });
  }
  return value.is_null() ||
         (value.array() != nullptr && value.array()->empty());
}

void AliasReasoning(const jinja::Literals& literals, Json& message) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    if (message[name].is_null()) continue;
    Json reasoning = message[name];
    Json thinking =
        message["thinking"].is_null() ? reasoning : message["thinking"];
    if (literals.fields.contains("reasoning") ||
        literals.texts.contains("reasoning")) {
      message.Set("reasoning", reasoning);
    }
    message.Remove("thinking");
    Json::Object& fields = *message.object();
    fields.emplace(fields.begin(), "thinking", std::move(thinking));
    return message.Set("reasoning_content", std::move(reasoning));
  }
}

bool IsOneOf(std::string_view word,
             std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

absl::StatusOr<std::string> ResolveRole(const jinja::Literals& literals,
                                        const JsonReader& field) {
  QUIRE_ASSIGN_OR_RETURN(std::string role, field.As<std::string>());
  // A template also has literals such as "" and "\n", which are not roles.
  const bool named = IsWord(role) && literals.texts.contains(role);
  if (named || IsOneOf(role, {"system", "user", "assistant", "tool"})) {
    return role;
  }
  if (role == "developer") return "system";
  return field.Error(fmt::format(
      "is {}; it must be system, developer, user, assistant, tool, or one that "
      "the chat template names",
      Excerpt(role)));
}

absl::StatusOr<Json> Normalize(const jinja::Literals& literals,
                               const JsonReader& given) {
  if (!given.is_object()) return given.WrongType("an object");
  QUIRE_ASSIGN_OR_RETURN(const std::string role,
                         ResolveRole(literals, given["role"]));
  QUIRE_RETURN_IF_ERROR(CheckToolCalls(given["tool_calls"]));
  // No template would pass these fields on to the model.
  for (const char* name : {"function_call", "audio", "images"}) {
    if (!IsBlank(given.value()[name]))
      return given[name].Error("is not supported");
  }
  Json message = given.value();
  message.Set("role", role);
  if (const JsonReader content = given["content"]; content.is_array()) {
    QUIRE_ASSIGN_OR_RETURN(*message.Find("content"), JoinParts(content));
  } else if (!content.is_string() &&
             (!content.missing() || role != "assistant")) {
    return content.WrongType("a string or a list of text parts");
  }
  // An assistant may give its text as a `refusal`, which no template reads.
  if (const std::string* refusal = message["refusal"].string()) {
    std::string text(ContentOf(message));
    if (!text.empty() && !refusal->empty()) text += '\n';
    message.Set("content", text + *refusal);
  }
  std::erase_if(*message.object(),
                [](const auto& field) { return field.second.is_null(); });
  AliasReasoning(literals, message);
  return message;
}

absl::Status CheckTool(const JsonReader& tool) {
  if (!tool.is_object()) return tool.WrongType("an object");
  if (tool["type"].AsOr<std::string>("function").value_or("") != "function") {
    return tool["type"].Error(R"(is not supported except as "function")");
  }
  // Some clients put these flags beside the function, and some inside it.
  for (const JsonReader& place : {tool, tool["function"]}) {
    QUIRE_RETURN_IF_ERROR(place["strict"].AsOr(false).status());
    if (place["defer_loading"].AsOr(false).value_or(true)) {
      return place["defer_loading"].Error("is not supported except as false");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckTools(const Json& tools) {
  const JsonReader list = JsonReader::OfRequest(tools, "tools");
  QUIRE_RETURN_IF_ERROR(list.CheckOptionalList());
  for (size_t i = 0; i < list.size(); ++i) {
    QUIRE_RETURN_IF_ERROR(CheckTool(list.At(i)));
  }
  return absl::OkStatus();
}

void CompleteTool(Json& tool) {
  if (tool["function"].object() == nullptr) {
    Json function = std::exchange(tool, Json::Object{{"type", "function"}});
    function.Remove("type");
    tool.Set("function", std::move(function));
  }
  Json& function = *tool.Find("function");
  if (function["description"].is_null()) function.Set("description", "");
  if (IsBlank(function["parameters"])) {
    function.Set("parameters", Json::Object{{"type", "object"}});
  }
  Json& parameters = *function.Find("parameters");
  if (parameters.object() != nullptr && parameters["properties"].is_null()) {
    parameters.Set("properties", Json::Object());
  }
}

absl::Status ParseArguments(Json& call, MemoryCharge& charge) {
  Json* arguments = FunctionOf(call).Find("arguments");
  if (arguments == nullptr || arguments->string() == nullptr) {
    return absl::OkStatus();
  }
  const std::string_view text = *arguments->string();
  absl::StatusOr<Json> parsed =
      Json::Parse(text.empty() ? "{}" : text, "arguments", charge);
  if (!parsed.ok()) return charge.meter().Check();
  if (parsed->object() != nullptr) *arguments = *std::move(parsed);
  return absl::OkStatus();
}

absl::StatusOr<Conversation> NormalizeMessages(const Json& messages,
                                               const jinja::Literals& literals,
                                               MemoryCharge& charge) {
  const JsonReader list = JsonReader::OfRequest(messages, "messages");
  if (!list.is_array()) return list.WrongType("a list");
  if (list.size() == 0) return list.Error("must not be empty");
  Conversation conversation;
  QUIRE_RETURN_IF_ERROR(charge.MakeRoom(conversation, list.size()));
  for (size_t i = 0; i < list.size(); ++i) {
    const JsonReader given = list.At(i);
    MemoryCharge scratch(charge.meter());
    QUIRE_RETURN_IF_ERROR(
        scratch.Add(kCopiesWhileNormalizing * given.value().MemoryBytes()));
    QUIRE_ASSIGN_OR_RETURN(Json json, Normalize(literals, given));
    QUIRE_RETURN_IF_ERROR(scratch.Resize(0));
    QUIRE_RETURN_IF_ERROR(charge.Add(json.MemoryBytes()));
    ChatMessage& message =
        conversation.emplace_back(ChatMessage{std::move(json), i});
    message.trusted = message.IsInstruction() || message.role() == "assistant";
    if (!message.trusted) message.GuardContent();
  }
  return conversation;
}

size_t MemoryBytesOf(const Conversation& conversation) {
  size_t bytes = conversation.capacity() * sizeof(ChatMessage);
  for (const ChatMessage& message : conversation) {
    bytes += message.json.MemoryBytes() +
             message.guarded.capacity() * sizeof(TextRange);
  }
  return bytes;
}

bool ChatMessage::IsAllAnswer() const {
  const std::string* reasoning = json["reasoning_content"].string();
  return reasoning != nullptr && !reasoning->empty() &&
         ContentOf(json).find("<think>") == std::string_view::npos;
}

void ChatMessage::Append(std::string_view separator, std::string_view text,
                         std::span<const TextRange> guarded_parts) {
  if (json["content"].is_null()) json.Set("content", "");
  if (text.empty()) return;
  std::string& content = *json.Find("content")->string();
  if (!content.empty()) content += separator;
  for (const TextRange part : guarded_parts) {
    guarded.push_back({content.size() + part.begin, content.size() + part.end});
  }
  content += text;
}

void ChatMessage::GuardContent() {
  guarded.clear();
  if (const size_t size = ContentOf(json).size(); size > 0) {
    guarded.push_back({0, size});
  }
}

bool IsWord(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char byte) {
    return std::isalnum(byte) != 0 || byte == '_' || byte == '-';
  });
}

std::string_view ContentOf(const Json& message) {
  const std::string* content = message["content"].string();
  return content != nullptr ? *content : std::string_view();
}

std::span<Json> CallsOf(Json& message) {
  Json* calls = message.Find("tool_calls");
  return calls != nullptr ? *calls->array() : std::span<Json>();
}

Json& FunctionOf(Json& call) {
  return call["function"]["name"].string() != nullptr ? *call.Find("function")
                                                      : call;
}

}  // namespace quire::scheduler
