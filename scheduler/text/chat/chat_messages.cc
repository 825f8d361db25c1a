#include "scheduler/text/chat/chat_messages.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "common/error_details.h"
#include "common/request_fields.h"
#include "common/status.h"

namespace quire::scheduler {
namespace {

// `path` follows "messages[i]".
absl::Status WrongType(std::string_view path, std::string_view expected,
                       const Json& found) {
  if (found.is_null()) return InvalidField(path, "is missing");
  return InvalidField(path, "must be {}, not {}", expected, found.type_name());
}

absl::StatusOr<std::string> JoinParts(const Json::Array& parts) {
  std::string joined;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Json& part = parts[i];
    const std::string* type = part["type"].string();
    if (type != nullptr && *type != "text" && *type != "refusal") {
      return InvalidField(fmt::format(".content[{}].type", i),
                          "is {}, and only text is supported",
                          Json(type->substr(0, 40)).Dump());
    }
    const std::string_view field =
        type != nullptr ? *type : std::string_view("text");
    const Json& text = part.string() != nullptr ? part : part[field];
    if (text.string() == nullptr) {
      return WrongType(fmt::format(".content[{}].{}", i, field), "a string",
                       text);
    }
    if (i > 0) joined += '\n';
    joined += *text.string();
  }
  return joined;
}

// A call is OpenAI's, or just its "function", which templates also take.
absl::Status CheckToolCalls(const Json& calls) {
  if (calls.is_null()) return absl::OkStatus();
  if (calls.array() == nullptr)
    return WrongType(".tool_calls", "a list", calls);
  for (size_t i = 0; i < calls.array()->size(); ++i) {
    const Json& call = (*calls.array())[i];
    const Json& name =
        call["name"].is_null() ? call["function"]["name"] : call["name"];
    if (name.string() == nullptr) {
      return WrongType(fmt::format(".tool_calls[{}].function.name", i),
                       "a string", name);
    }
  }
  return absl::OkStatus();
}

void AliasReasoning(Json& message) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    if (message[name].is_null()) continue;
    Json reasoning = message[name];
    Json thinking =
        message["thinking"].is_null() ? reasoning : message["thinking"];
    RemoveField(message, "thinking");
    Json::Object& fields = *message.object();
    fields.emplace(fields.begin(), "thinking", std::move(thinking));
    return message.Set("reasoning_content", std::move(reasoning));
  }
}

bool IsOneOf(std::string_view word,
             std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

absl::Status ResolveRole(const jinja::Literals& literals, Json& message) {
  const std::string* role = message["role"].string();
  if (role == nullptr) return WrongType(".role", "a string", message["role"]);
  // A template has texts such as "" and "\n" too, which name nothing.
  const bool named = IsWord(*role) && literals.texts.contains(*role);
  if (named || IsOneOf(*role, {"system", "user", "assistant", "tool"})) {
    return absl::OkStatus();
  }
  if (*role != "developer") {
    return InvalidField(
        ".role",
        "is {}; it must be system, developer, user, assistant, tool, or "
        "one that the chat template names",
        Json(role->substr(0, 40)).Dump());
  }
  message.Set("role", "system");
  return absl::OkStatus();
}

// An assistant may give its text as a `refusal`, which no template reads.
absl::Status JoinContent(Json& message) {
  const Json& content = message["content"];
  if (content.array() != nullptr) {
    QUIRE_ASSIGN_OR_RETURN(std::string text, JoinParts(*content.array()));
    message.Set("content", std::move(text));
  } else if (content.string() == nullptr &&
             (!content.is_null() || *message["role"].string() != "assistant")) {
    return WrongType(".content", "a string or a list of text parts", content);
  }
  if (const std::string* refusal = message["refusal"].string()) {
    message.Set("content", JoinTexts(ContentOf(message), *refusal, "\n"));
  }
  return absl::OkStatus();
}

absl::Status Normalize(const jinja::Literals& literals, Json& message) {
  if (message.object() == nullptr) return WrongType("", "an object", message);
  QUIRE_RETURN_IF_ERROR(ResolveRole(literals, message));
  QUIRE_RETURN_IF_ERROR(CheckToolCalls(message["tool_calls"]));
  if (const auto name = UnsupportedMessageField(message)) {
    return InvalidField(fmt::format(".{}", *name), "is not supported");
  }
  QUIRE_RETURN_IF_ERROR(JoinContent(message));
  std::erase_if(*message.object(),
                [](const auto& field) { return field.second.is_null(); });
  AliasReasoning(message);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Conversation> NormalizeMessages(
    const Json& messages, const jinja::Literals& literals) {
  if (messages.array() == nullptr)
    return WrongType("messages", "a list", messages);
  if (messages.array()->empty())
    return InvalidField("messages", "must not be empty");
  Conversation conversation;
  for (Json json : *messages.array()) {
    const size_t index = conversation.size();
    if (const absl::Status status = Normalize(literals, json); !status.ok()) {
      return WithField(
          InvalidArgument("messages[{}]{}", index, MessageOf(status)),
          fmt::format("messages[{}]{}", index, FieldOf(status)));
    }
    Message& message =
        conversation.emplace_back(Message{std::move(json), index});
    message.trusted =
        IsOneOf(message.role(), {"system", "developer", "assistant"});
  }
  return conversation;
}

bool Message::IsAllAnswer() const {
  const std::string* reasoning = json["reasoning_content"].string();
  return reasoning != nullptr && !reasoning->empty() &&
         ContentOf(json).find("<think>") == std::string_view::npos;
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

std::string JoinTexts(std::string_view first, std::string_view second,
                      std::string_view separator) {
  if (first.empty() || second.empty()) separator = "";
  return fmt::format("{}{}{}", first, separator, second);
}

std::span<Json> CallsOf(Json& message) {
  Json* calls = message.Find("tool_calls");
  return calls != nullptr ? *calls->array() : std::span<Json>();
}

Json& FunctionOf(Json& call) {
  return call["function"]["name"].string() != nullptr ? *call.Find("function")
                                                      : call;
}

bool ParseArguments(Json& function) {
  const std::string* text = function["arguments"].string();
  if (text == nullptr) return false;
  absl::StatusOr<Json> parsed =
      Json::Parse(text->empty() ? "{}" : *text, "arguments");
  if (!parsed.ok() || parsed->object() == nullptr) return false;
  function.Set("arguments", *std::move(parsed));
  return true;
}

void RemoveField(Json& object, std::string_view name) {
  std::erase_if(*object.object(),
                [name](const auto& field) { return field.first == name; });
}

void WrapTextsInParts(Json::Array& messages) {
  for (Json& message : messages) {
    Json* content = message.Find("content");
    if (content == nullptr || content->string() == nullptr) continue;
    Json part = Json::Object{{"type", "text"}};
    part.Set("text", std::move(*content));
    *content = Json::Array();
    content->array()->push_back(std::move(part));
  }
}

}  // namespace quire::scheduler
