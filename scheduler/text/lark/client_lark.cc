#include "scheduler/text/lark/client_lark.h"

#include <algorithm>
#include <vector>

#include "common/text.h"
#include "scheduler/text/lark/lark_tokens.h"

namespace quire::scheduler::lark {
namespace {

using Kind = Token::Kind;

// Returns why `token` is refused, or nothing.
std::string Objection(const Token& token, const Token& next) {
  const std::string_view text = token.text;
  if (text == "<") return "names a special token, but may match only text";
  if (text == "@") return "refers to another grammar";
  if (text == "~" && next.kind != Kind::kNumber) {
    return "has the negation `~`, which can match ill-formed text";
  }
  if (token.kind == Kind::kName && next.text == "=" && text != "capture" &&
      text != "suffix") {
    return fmt::format("has `{}=`, which is not supported", Excerpt(text));
  }
  if (text == "%llguidance") {
    const bool sets_nothing =
        next.kind == Kind::kJson && SplitAt(next.text, "{} \t\r\n").empty();
    return sets_nothing ? "" : "sets options with `%llguidance`";
  }
  if (text == "%json" || text == "%regex") {
    if (next.kind == Kind::kJson) return "";
    return fmt::format("lacks an object after `{}`", text);
  }
  if (token.kind == Kind::kDirective && text != "%ignore" &&
      text != "%import" && text != "%if") {
    return fmt::format("has `{}`, which is not supported", Excerpt(text));
  }
  if (token.kind == Kind::kSymbol && (text[0] == '"' || text[0] == '/')) {
    return fmt::format("has a `{}` that is never closed", text[0]);
  }
  return "";
}

}  // namespace

std::string VetLark(std::string_view lark,
                    absl::FunctionRef<std::string(std::string_view)> add_schema,
                    Effort& effort) {
  const std::vector<Token> tokens = Tokenize(lark, effort);
  for (size_t i = 1; i < tokens.size(); ++i) {
    if (tokens[i - 1].text == "::" && tokens[i].text == "=") {
      effort.Fail(
          "is in GBNF, but must be in Lark: write `start: ...` for "
          "`root ::= ...`, and /[a-z]+/ for [a-z]+");
    }
  }
  // Only tokens are copied, so nothing can hide in what we take for a comment.
  std::string result;
  const char* copied = lark.data();
  for (size_t i = 0; i < tokens.size() && effort.ok(); ++i) {
    const Token& token = tokens[i];
    const Token next = i + 1 < tokens.size() ? tokens[i + 1] : Token{};
    if (const std::string problem = Objection(token, next); !problem.empty()) {
      effort.Fail("{} (line {})", problem,
                  1 + std::count(lark.data(), token.text.data(), '\n'));
      break;
    }
    if (token.text.data() != copied) result += ' ';
    if (token.text == "%json") {
      result += fmt::format("@{} ", add_schema(next.text));
      ++i;
    } else {
      result += token.text;
    }
    copied = token.text.data() + token.text.size();
  }
  if (!CanFinish(tokens, effort)) effort.Fail("allows no text: it never ends");
  return result;
}

}  // namespace quire::scheduler::lark
