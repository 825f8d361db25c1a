#include "scheduler/api/anthropic/history.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "common/error_details.h"
#include "scheduler/api/anthropic/signature.h"
#include "scheduler/api/anthropic/values.h"
#include "scheduler/api/dialect/reading.h"

namespace quire::scheduler::anthropic {
namespace {

using dialect::kEntryBytes;
using dialect::RequiredText;

// Claude Code starts `system` with a line for Anthropic's accounts. The line
// changes with each request, so it would keep the prompt out of the cache.
std::string_view WithoutBillingLine(std::string_view text) {
  if (!text.starts_with("x-anthropic-billing-header:")) return text;
  const size_t rest = text.find_first_not_of('\n', text.find('\n'));
  return text.substr(std::min(rest, text.size()));
}

void Append(Json& message, std::string_view list, Json entry) {
  if (message[list].is_null()) message.Set(list, Json::Array());
  message.Find(list)->array()->push_back(std::move(entry));
}

class HistoryReader {
 public:
  HistoryReader(dialect::BodyFields& body, dialect::ClientPaths& paths)
      : body_(body), paths_(paths) {}

  History Read() && {
    if (const JsonReader system = body_["system"]; !system.missing()) {
      AddContent("system", system, &HistoryReader::AddSystemBlock);
    }
    body_.Require("messages", "a list");
    const JsonReader messages = body_["messages"];
    body_.Fail(messages.CheckOptionalList());
    if (messages.size() == 0) body_.Refuse("messages", "must not be empty");
    size_t last_user_turn = 0;
    for (size_t i = 0; i < messages.size() && ok(); ++i) {
      const std::string* role = (*messages.value().array())[i]["role"].string();
      if (role != nullptr && *role == "user") last_user_turn = i;
    }
    for (size_t i = 0; i < messages.size() && ok(); ++i) {
      origin_ = fmt::format("messages[{}]", i);
      AddMessage(messages.At(i), /*is_past=*/i < last_user_turn);
    }
    if (ok() && IsOpen("assistant")) EndInPrefill();
    return std::move(history_);
  }

 private:
  using AddBlock = void (HistoryReader::*)(std::string_view type,
                                           const JsonReader& block);

  bool ok() const { return body_.status().ok(); }

  // A message is past if a user's message follows it.
  void AddMessage(const JsonReader& message, bool is_past) {
    if (!message.is_object()) return body_.Fail(message.WrongType("an object"));
    const std::string_view role =
        ReadWord(body_, message["role"], {"user", "assistant", "system"});
    if (role == "user") {
      AddContent(role, message["content"], &HistoryReader::AddUserBlock);
      // An empty turn is still a turn, and what precedes it is no prefill.
      if (!IsOpen("tool")) Turn(role);
    } else if (role == "assistant") {
      AddContent(role, message["content"], &HistoryReader::AddAssistantBlock);
    } else if (role == "system") {
      AddSystemMessage(message, is_past);
    }
  }

  void AddSystemMessage(const JsonReader& message, bool is_past) {
    if (auto effort =
            body_.Get<std::string>(message["output_config"]["effort"])) {
      history_.effort = *std::move(effort);
    }
    const JsonReader clear_at = message["clear_at"];
    const bool clears =
        !clear_at.missing() &&
        ReadWord(body_, clear_at, {"never", "next_user_message"}) != "never";
    if ((clears && is_past) || message["content"].missing()) return;
    AddContent("system", message["content"], &HistoryReader::AddSystemBlock);
  }

  // Adds the text to a message of `role`, and gives other blocks to `add`.
  void AddContent(std::string_view role, const JsonReader& content,
                  AddBlock add) {
    if (content.is_string()) return AddText(role, RequiredText(body_, content));
    if (!content.is_array()) {
      return body_.Fail(content.WrongType("a string or a list of blocks"));
    }
    for (size_t i = 0; i < content.size() && ok(); ++i) {
      const JsonReader block = content.At(i);
      if (!block.is_object()) return body_.Fail(block.WrongType("an object"));
      const std::string_view type = RequiredText(body_, block["type"]);
      if (type == "text") {
        AddText(role, RequiredText(body_, block["text"]));
      } else {
        (this->*add)(type, block);
      }
    }
  }

  void AddSystemBlock(std::string_view type, const JsonReader& block) {
    if (type != "tool_addition" && type != "tool_removal") {
      return RefuseType(body_, block, "a system prompt takes only text");
    }
    ReadWord(body_, block["tool"]["type"], {"tool_reference"});
    ChangeTool(RequiredText(body_, block["tool"]["name"]),
               type == "tool_addition");
  }

  void AddUserBlock(std::string_view type, const JsonReader& block) {
    if (type != "tool_result") {
      return RefuseType(body_, block,
                        "a user's message takes only text and tool_result");
    }
    if (!body_.MayCopy(block["tool_use_id"])) return;
    StartMessage("tool").Set("tool_call_id",
                             RequiredText(body_, block["tool_use_id"]));
    // Templates have no place for the flag, and the model must know.
    const bool is_error = body_.Get<bool>(block["is_error"]).value_or(false);
    if (is_error || body_.Get<std::string>(block["status"]) == "failed") {
      AddText("tool", "Error:");
    }
    if (block["content"].missing()) return;
    AddContent("tool", block["content"], &HistoryReader::AddResultBlock);
  }

  void AddResultBlock(std::string_view type, const JsonReader& block) {
    if (type != "tool_reference") {
      return RefuseType(body_, block,
                        "a tool_result takes only text and tool_reference");
    }
    const std::string_view name = RequiredText(body_, block["tool_name"]);
    if (!body_.Charge(name.size())) return;
    AddText("tool", fmt::format("The tool {} is now available.", name));
    ChangeTool(name, /*is_loaded=*/true);
  }

  void AddAssistantBlock(std::string_view type, const JsonReader& block) {
    if (type == "tool_use") return AddCall(block);
    if (type == "thinking") return AddThinking(block);
    // Only the server that redacted the thinking can read it.
    if (type == "redacted_thinking") return;
    RefuseType(body_, block,
               "an assistant's message takes only text, thinking, "
               "redacted_thinking and tool_use");
  }

  void AddCall(const JsonReader& block) {
    const JsonReader input = block["input"];
    if (!input.is_object()) return body_.Fail(input.WrongType("an object"));
    if (!body_.MayCopy(block) || !body_.Charge(kEntryBytes)) return;
    Json function;
    function.Set("name", RequiredText(body_, block["name"]));
    function.Set("arguments", input.value());
    Json call;
    call.Set("id", RequiredText(body_, block["id"]));
    call.Set("type", "function");
    call.Set("function", std::move(function));
    Append(Turn("assistant"), "tool_calls", std::move(call));
  }

  void AddThinking(const JsonReader& block) {
    std::string_view text = RequiredText(body_, block["thinking"]);
    std::string omitted;
    if (text.empty() && body_.MayCopy(block["signature"])) {
      omitted =
          OmittedThinkingOf(dialect::TextOr(body_, block["signature"], ""));
      text = omitted;
    }
    if (text.empty()) return;
    Json& turn = Turn("assistant");
    if (turn["reasoning_content"].is_null()) turn.Set("reasoning_content", "");
    dialect::Join(body_, "\n", text, *turn.Find("reasoning_content")->string());
  }

  void AddText(std::string_view role, std::string_view text) {
    if (role == "system") text = WithoutBillingLine(text);
    if (text.empty() || !body_.Charge(kEntryBytes + text.size())) return;
    Json part = Json::Object{{"type", "text"}};
    part.Set("text", text);
    Append(Turn(role), "content", std::move(part));
  }

  void ChangeTool(std::string_view name, bool is_loaded) {
    if (!body_.Charge(kEntryBytes + name.size())) return;
    history_.tool_changes[std::string(name)] = is_loaded;
  }

  // The model continues the text of a final assistant's message.
  void EndInPrefill() {
    const Json& last = history_.messages.back();
    if (!last["tool_calls"].is_null()) {
      body_.Fail(InvalidField(origin_,
                              "has a tool_use, and no tool_result follows it"));
    } else if (last["content"].is_null()) {
      history_.messages.pop_back();
    } else {
      history_.ends_in_prefill = true;
    }
  }

  bool IsOpen(std::string_view role) const {
    return !history_.messages.empty() &&
           *history_.messages.back()["role"].string() == role;
  }

  // Messages of one role that follow each other make one turn.
  Json& Turn(std::string_view role) {
    return IsOpen(role) ? history_.messages.back() : StartMessage(role);
  }

  Json& StartMessage(std::string_view role) {
    body_.Charge(kEntryBytes);
    paths_.Add(fmt::format("messages[{}]", history_.messages.size()), origin_);
    return history_.messages.emplace_back(Json::Object{
        {"role", role},
        {"content", role == "assistant" ? Json() : Json(Json::Array())}});
  }

  dialect::BodyFields& body_;
  dialect::ClientPaths& paths_;
  History history_;
  std::string origin_ = "system";  // The path of what is being read.
};

}  // namespace

History ReadHistory(dialect::BodyFields& body, dialect::ClientPaths& paths) {
  return HistoryReader(body, paths).Read();
}

}  // namespace quire::scheduler::anthropic
