#include "scheduler/api/responses/input.h"

#include <string>
#include <utility>

#include "fmt/core.h"

namespace quire::scheduler::responses {
namespace {

using dialect::kEntryBytes;

class InputReader {
 public:
  InputReader(BodyFields& body, ToolReader& tools, ClientPaths& paths)
      : body_(body), tools_(tools), paths_(paths) {}

  Json Read() && {
    if (const JsonReader instructions = body_["instructions"];
        !TextOr(body_, instructions, "").empty()) {
      Start("system", "instructions").Set("content", Copy(instructions));
    }
    const JsonReader input = body_["input"];
    if (input.is_string()) {
      Start("user", "input").Set("content", Copy(input));
    } else if (!input.is_array()) {
      body_.Fail(input.WrongType("a string or a list of items"));
    }
    for (size_t i = 0; i < input.size() && body_.status().ok(); ++i) {
      AddItem(input.At(i), fmt::format("input[{}]", i));
    }
    return std::move(messages_);
  }

 private:
  void AddItem(const JsonReader& item, const std::string& path) {
    if (!item.is_object()) return body_.Fail(item.WrongType("an object"));
    if (!body_.Charge(2 * kEntryBytes)) return;
    const bool is_bare_id = item["role"].missing() && !item["id"].missing();
    const std::string_view type =
        TextOr(body_, item["type"], is_bare_id ? "item_reference" : "message");
    if (type == "message") {
      AddMessage(item, path);
    } else if (type == "reasoning") {
      AddReasoning(item, path);
    } else if (type == "function_call" || type == "custom_tool_call") {
      AddCall(item, path, /*is_custom=*/type == "custom_tool_call");
    } else if (type == "function_call_output" ||
               type == "custom_tool_call_output") {
      AddOutput(item, path);
    } else if (type == "additional_tools") {
      tools_.Add(item["tools"], path + ".tools");
    } else if (type == "item_reference") {
      body_.Fail(item.Error(
          "is an item_reference, and no item is stored: send the item itself, "
          "as clients do when store is false"));
    } else {
      RefuseWord(body_, item["type"], "which is not supported");
    }
  }

  void AddMessage(const JsonReader& item, const std::string& path) {
    const std::string_view role = RequiredText(body_, item["role"]);
    const bool instructs = role == "system" || role == "developer";
    if (!instructs && role != "user" && role != "assistant") {
      return RefuseWord(body_, item["role"],
                        "and must be system, developer, user or assistant");
    }
    // Many templates have a place for only one opening system message.
    const bool extends_opening = instructs && messages_.size() == 1 &&
                                 (LastIs("system") || LastIs("developer"));
    Json& message = extends_opening       ? messages_.back()
                    : role == "assistant" ? AssistantTurn(path)
                                          : Start(role, path);
    Append(ReadText(item["content"]), message, "content");
  }

  void AddReasoning(const JsonReader& item, const std::string& path) {
    const std::string_view sealed =
        TextOr(body_, item["encrypted_content"], "");
    std::string text;
    if (!item["content"].missing()) text = ReadText(item["content"]);
    if (text.empty() && sealed.starts_with(kReasoningPrefix)) {
      Join(body_, "", sealed.substr(kReasoningPrefix.size()), text);
    }
    if (text.empty() && !item["summary"].missing()) {
      text = ReadText(item["summary"]);
    }
    if (text.empty()) return;
    Append(std::move(text), AssistantTurn(path), "reasoning_content");
  }

  void AddCall(const JsonReader& item, const std::string& path,
               bool is_custom) {
    Json function = Json::Object{{"name", ReadFunctionName(body_, item)}};
    function.Set("arguments", is_custom
                                  ? ArgumentsOfCustomInput(Copy(item["input"]))
                                  : Json(Copy(item["arguments"])));
    Json call =
        Json::Object{{"id", Copy(item["call_id"])}, {"type", "function"}};
    call.Set("function", std::move(function));

    Json& turn = AssistantTurn(path);
    if (turn["tool_calls"].is_null()) turn.Set("tool_calls", Json::Array());
    Json::Array& calls = *turn.Find("tool_calls")->array();
    const std::string served = fmt::format("messages[{}].tool_calls[{}]",
                                           messages_.size() - 1, calls.size());
    paths_.Add(served, path);
    paths_.Add(served + ".function", path);
    calls.push_back(std::move(call));
  }

  void AddOutput(const JsonReader& item, const std::string& path) {
    Json& message = Start("tool", path);
    const std::string served =
        fmt::format("messages[{}]", messages_.size() - 1);
    paths_.Add(served + ".content", path + ".output");
    paths_.Add(served + ".tool_call_id", path + ".call_id");
    message.Set("content", ReadText(item["output"]));
    if (!item["call_id"].missing()) {
      message.Set("tool_call_id", Copy(item["call_id"]));
    }
    if (!item["name"].missing()) {
      message.Set("name", ReadFunctionName(body_, item));
    }
  }

  Json& Start(std::string_view role, const std::string& path) {
    paths_.Add(fmt::format("messages[{}]", messages_.size()), path);
    return messages_.emplace_back(
        Json::Object{{"role", role}, {"content", ""}});
  }

  // The items of one response were one turn of the model's.
  Json& AssistantTurn(const std::string& path) {
    return LastIs("assistant") ? messages_.back() : Start("assistant", path);
  }

  bool LastIs(std::string_view role) const {
    return !messages_.empty() && *messages_.back()["role"].string() == role;
  }

  std::string Copy(const JsonReader& field) {
    std::string text;
    Join(body_, "", RequiredText(body_, field), text);
    return text;
  }

  // `content` is a string or a list of parts, which are joined as in a chat.
  std::string ReadText(const JsonReader& content) {
    if (content.is_string()) return Copy(content);
    if (!content.is_array()) {
      body_.Fail(content.WrongType("a string or a list of text parts"));
    }
    std::string text;
    for (size_t i = 0; i < content.size() && body_.status().ok(); ++i) {
      const JsonReader part = content.At(i);
      const std::string_view type = RequiredText(body_, part["type"]);
      if (type != "refusal" && type != "text" && !type.ends_with("_text")) {
        RefuseWord(body_, part["type"], "and only text is supported");
      }
      Join(body_, "\n",
           RequiredText(body_, part[type == "refusal" ? type : "text"]), text);
    }
    return text;
  }

  void Append(std::string text, Json& message, std::string_view key) {
    Json* const field = message.Find(key);
    if (field == nullptr || field->string()->empty()) {
      return message.Set(key, std::move(text));
    }
    Join(body_, "\n\n", text, *field->string());
  }

  BodyFields& body_;
  ToolReader& tools_;
  ClientPaths& paths_;
  Json::Array messages_;
};

}  // namespace

Json ReadMessages(BodyFields& body, ToolReader& tools, ClientPaths& paths) {
  return InputReader(body, tools, paths).Read();
}

}  // namespace quire::scheduler::responses
