#include "scheduler/text/chat/call_writer.h"

#include <string>
#include <string_view>
#include <utility>

#include "scheduler/text/chat/chat_messages.h"

namespace quire::scheduler {
namespace {

class CallWriter {
 public:
  explicit CallWriter(const ToolFormat& format)
      : format_(format), form_(format.forms.front()) {}

  GuardedText Write(std::span<Json> calls) && {
    for (Json& call : calls) {
      const bool first = &call == &calls.front();
      if (first || !form_.separator) {
        if (!first) out_.text += '\n';
        // Where the marker is optional, templates leave it out.
        if (format_.bare_separators.empty()) out_.text += format_.open;
        AddMarkup(form_.start);
      } else {
        AddMarkup(*form_.separator);
      }
      AddCall(FunctionOf(call));
      if (&call == &calls.back() || !form_.separator) AddMarkup(form_.close);
    }
    return std::move(out_);
  }

 private:
  // Optional white space is written where JSON and Markdown usually have it.
  void AddMarkup(Markup markup) {
    for (size_t i = 0; i < markup.size(); ++i) {
      const std::string_view before = markup.substr(0, i);
      if (markup[i] != '~') {
        out_.text += markup[i];
      } else if (before.ends_with(':') || before.ends_with(',')) {
        out_.text += ' ';
      } else if (before.ends_with("```json") ||
                 markup.substr(i).starts_with("~```")) {
        out_.text += '\n';
      }
    }
  }

  void AddText(std::string_view text) {
    if (text.empty()) return;
    out_.guarded.push_back({out_.text.size(), out_.text.size() + text.size()});
    out_.text += text;
  }

  void AddCall(const Json& function) {
    AddMarkup(form_.before_name.front());
    if (format_.escapes_names()) {
      const std::string quoted = function["name"].Dump();
      AddText(std::string_view(quoted).substr(1, quoted.size() - 2));
    } else {
      AddText(*function["name"].string());
    }
    AddMarkup(form_.after_name.front());
    AddArguments(function["arguments"]);
    if (!form_.after_arguments.empty()) {
      AddMarkup(form_.after_arguments.front());
    }
  }

  void AddArguments(const Json& arguments) {
    using Kind = ArgumentSyntax::Kind;
    const Kind kind = format_.arguments.kind;
    const std::string* text = arguments.string();
    if (arguments.is_null() || (text != nullptr && text->empty())) {
      if (kind != Kind::kTagged) out_.text += "{}";
    } else if (arguments.object() == nullptr || kind == Kind::kJson) {
      AddValue(arguments);
    } else if (kind == Kind::kTagged) {
      AddTagged(*arguments.object());
    } else {
      AddWithBareKeys(arguments);
    }
    out_.text += format_.arguments.end;
  }

  void AddValue(const Json& value) {
    if (const std::string* text = value.string()) return AddText(*text);
    AddText(value.Dump());
  }

  void AddTagged(const Json::Object& arguments) {
    const ArgumentSyntax& syntax = format_.arguments;
    const std::string_view padding = syntax.pads_values ? "\n" : "";
    for (const auto& [key, value] : arguments) {
      out_.text += syntax.before_key;
      AddText(key);
      AddMarkup(syntax.after_key);
      out_.text += padding;
      AddValue(value);
      out_.text.append(padding).append(syntax.after_value);
    }
  }

  void AddWithBareKeys(const Json& value) {
    if (const Json::Object* fields = value.object()) {
      out_.text += '{';
      for (const auto& field : *fields) {
        if (&field != &fields->front()) out_.text += ',';
        AddText(field.first);
        out_.text += ':';
        AddWithBareKeys(field.second);
      }
      out_.text += '}';
    } else if (const Json::Array* items = value.array()) {
      out_.text += '[';
      for (const Json& item : *items) {
        if (&item != &items->front()) out_.text += ',';
        AddWithBareKeys(item);
      }
      out_.text += ']';
    } else if (const std::string* text = value.string()) {
      out_.text += format_.arguments.quote;
      AddText(*text);
      out_.text += format_.arguments.quote;
    } else {
      out_.text += value.Dump();
    }
  }

  const ToolFormat& format_;
  const CallForm& form_;
  GuardedText out_;
};

}  // namespace

GuardedText WriteCalls(const ToolFormat& format, std::span<Json> calls) {
  return CallWriter(format).Write(calls);
}

}  // namespace quire::scheduler
