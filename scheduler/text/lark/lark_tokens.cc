#include "scheduler/text/lark/lark_tokens.h"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "absl/strings/ascii.h"

namespace quire::scheduler::lark {
namespace {

using Kind = Token::Kind;
using Body = std::span<const Token>;

constexpr size_t kNone = std::string_view::npos;

size_t NameSize(std::string_view text) {
  size_t size = 1;
  while (size < text.size() && (absl::ascii_isalnum(text[size]) ||
                                text[size] == '_' || text[size] == '-')) {
    ++size;
  }
  return size;
}

// The size of the string or regex that `text` starts with, without its flags.
size_t DelimitedSize(std::string_view text) {
  for (size_t i = 1; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    if (text[i] == text[0]) return i + 1;
  }
  return kNone;
}

size_t ObjectSize(std::string_view text) {
  size_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '{') ++depth;
    if (text[i] == '}' && --depth == 0) return i + 1;
    if (text[i] != '"') continue;
    const size_t size = DelimitedSize(text.substr(i));
    if (size == kNone) break;
    i += size - 1;
  }
  return text.size();
}

Token FirstToken(std::string_view text, bool wants_json) {
  const char first = text[0];
  if (first == '\n') return {Kind::kNewline, text.substr(0, 1)};
  if (first == '{' && wants_json) {
    return {Kind::kJson, text.substr(0, ObjectSize(text))};
  }
  if (first == '"' || first == '/') {
    const size_t size = DelimitedSize(text);
    if (size == kNone) return {Kind::kSymbol, text};
    const char* const flags = first == '"' ? "i" : "imslux";
    return {Kind::kText, text.substr(0, text.find_first_not_of(flags, size))};
  }
  const Kind kind = first == '%'                 ? Kind::kDirective
                    : absl::ascii_isdigit(first) ? Kind::kNumber
                    : absl::ascii_isalpha(first) || first == '_'
                        ? Kind::kName
                        : Kind::kSymbol;
  if (kind != Kind::kSymbol) return {kind, text.substr(0, NameSize(text))};
  return {kind, text.substr(0, text.starts_with("::") ? 2 : 1)};
}

bool Opens(const Token& token) {
  return token.text == "(" || token.text == "[";
}
bool Closes(const Token& token) {
  return token.text == ")" || token.text == "]";
}

struct Definitions {
  std::unordered_map<std::string_view, Body> bodies;
  std::vector<std::string_view> names;  // In order.
};

Definitions Split(Body tokens) {
  Definitions result;
  while (!tokens.empty()) {
    // An alternative may start a new line.
    size_t size = 0;
    for (bool line_ended = false; size < tokens.size(); ++size) {
      const bool is_newline = tokens[size].kind == Kind::kNewline;
      if (line_ended && !is_newline && tokens[size].text != "|") break;
      line_ended = is_newline;
    }
    const Body item = tokens.first(size);
    tokens = tokens.subspan(size);
    const auto name = std::ranges::find(item, Kind::kName, &Token::kind);
    const auto colon = std::ranges::find(item, ":", &Token::text);
    if (item[0].kind != Kind::kDirective && name < colon &&
        colon != item.end()) {
      result.bodies.emplace(name->text, Body(colon + 1, item.end()));
      result.names.push_back(name->text);
    }
  }
  return result;
}

// Whether an alternative of `body` avoids the `endless` names.
bool HasWayOut(Body body, const std::unordered_set<std::string_view>& endless) {
  struct Group {
    bool any = false;  // Of the earlier alternatives.
    bool all = true;   // Of this one's atoms.
  };
  std::vector<Group> open(1);
  for (size_t i = 0; i < body.size(); ++i) {
    const Token& token = body[i];
    bool finishes = true;
    if (Opens(token)) {
      open.emplace_back();
    } else if (token.text == "|") {
      open.back() = {open.back().any || open.back().all, true};
    } else if (Closes(token) && open.size() > 1) {
      finishes = token.text == "]" || open.back().any || open.back().all;
      open.pop_back();
    } else if (i == 0 || body[i - 1].text != ">") {  // Not an alias.
      finishes = !endless.contains(token.text);
    }
    // Counts and parameters get the benefit of the doubt.
    const std::string_view next = i + 1 < body.size() ? body[i + 1].text : "";
    if (!finishes && next != "?" && next != "*" && next != "{" && next != "~" &&
        next != "::") {
      open.back().all = false;
    }
  }
  return open[0].any || open[0].all;
}

}  // namespace

std::vector<Token> Tokenize(std::string_view lark, Effort& effort) {
  std::vector<Token> tokens;
  bool wants_json = false;
  while (!lark.empty() && effort.Spend(1)) {
    if (lark[0] == ' ' || lark[0] == '\t' || lark[0] == '\r') {
      lark.remove_prefix(1);
    } else if (lark[0] == '#' || lark.starts_with("//")) {
      lark.remove_prefix(std::min(lark.find('\n'), lark.size()));
    } else {
      const Token token = FirstToken(lark, wants_json);
      if (token.kind != Kind::kNewline) {
        wants_json = token.text == "%json" || token.text == "%regex" ||
                     token.text == "%llguidance";
      }
      effort.Update(effort.memory().MakeRoom(tokens, 1));
      tokens.push_back(token);
      lark.remove_prefix(token.text.size());
    }
  }
  return tokens;
}

bool CanFinish(const std::vector<Token>& tokens, Effort& effort) {
  const Definitions definitions = Split(tokens);
  std::unordered_set<std::string_view> endless(definitions.names.begin(),
                                               definitions.names.end());
  for (size_t before = kNone; endless.size() < before && effort.ok();) {
    before = endless.size();
    // Grammars are mostly written from the top down.
    for (size_t i = definitions.names.size(); i-- > 0 && effort.Spend(1);) {
      const std::string_view name = definitions.names[i];
      const Body body = definitions.bodies.at(name);
      if (endless.contains(name) && effort.Spend(body.size()) &&
          HasWayOut(body, endless)) {
        endless.erase(name);
      }
    }
  }
  return !endless.contains("start");
}

}  // namespace quire::scheduler::lark
