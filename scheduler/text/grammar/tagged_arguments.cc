#include "scheduler/text/grammar/tagged_arguments.h"

#include <optional>
#include <string_view>
#include <vector>

#include "common/escape.h"
#include "common/status.h"
#include "fmt/format.h"
#include "scheduler/text/lark/lark_writer.h"

namespace quire::scheduler {
namespace {

using lark::AnyOf;
using lark::Literal;

// A rule's parameter has a bit for each argument that has been written.
constexpr size_t kMaxCounted = 64;
// Any argument may come next, and llguidance follows at most 2000 ways at once.
constexpr size_t kMaxArguments = 1024;

// The texts that the parser takes for the start of a value that is no string.
std::string NonStrings(const ArgumentSyntax& syntax, TypeSet types) {
  std::vector<std::string> scalars;
  if ((types & kNumberType) != 0)
    scalars.emplace_back(R"(/-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?/)");
  for (const Keyword& keyword : kKeywords) {
    if ((types & keyword.type) == 0) continue;
    scalars.push_back(Literal(keyword.json));
    scalars.push_back(Literal(keyword.python));
  }
  const std::string rest(lark::kAnyBytes);
  std::vector<std::string> options;
  if (!scalars.empty()) {
    options.push_back(fmt::format(R"(({}) (("\n" | {}) {})?)", AnyOf(scalars),
                                  Literal(syntax.after_value.substr(0, 1)),
                                  rest));
  }
  if ((types & kObjectType) != 0) options.push_back(Literal("{") + " " + rest);
  if ((types & kArrayType) != 0) options.push_back(Literal("[") + " " + rest);
  return AnyOf(options);
}

class TaggedWriter {
 public:
  TaggedWriter(const ArgumentSyntax& syntax,
               GrammarBuilder::Parameters parameters, MarkupRules& rules)
      : syntax_(syntax),
        parameters_(parameters),
        rules_(rules),
        text_(rules.Terminal(lark::TextWithout(syntax.after_value))),
        end_(rules.Terminal(Literal(syntax.after_value) + " " +
                            MarkupRules::Spell("~"))) {}

  // One argument, whose key matches the terminal `key`.
  std::string Argument(const std::string& key,
                       std::optional<std::string_view> name,
                       const ArgumentTypes::Argument& argument) {
    const TypeSet types = argument.types;
    std::vector<std::string> values;
    if (argument.is_any_text) {
      // llguidance reuses a mask while the lexer's state stays the same, and
      // here a newline does not change it.
      values.push_back(rules_.Terminal(text_ + " " + end_));
    } else if ((types & kStringType) != 0) {
      values.push_back(String(name, types));
    }
    if (types != kStringType) values.push_back(Other(name));
    // The lexer is greedy, so a first newline is padding, as in the parser.
    const std::string head = rules_.Terminal(
        fmt::format("{} {} {}{}", Literal(syntax_.before_key), key,
                    MarkupRules::Spell(syntax_.after_key), Padding()));
    return fmt::format("{} {}", head, rules_.Rule(AnyOf(values)));
  }

 private:
  std::string_view Padding() const {
    return syntax_.pads_values ? R"( "\n"? )" : " ";
  }

  std::string String(std::optional<std::string_view> name, TypeSet types) {
    std::string text = fmt::format(
        "{} & {}", rules_.builder().AddStringArgument(parameters_, name),
        text_);
    if (types != kStringType)
      text += " & ~" + rules_.Terminal(NonStrings(syntax_, types));
    text = rules_.Terminal(text);
    if (syntax_.pads_values) {
      // A string that ends in a newline needs the padding.
      text = fmt::format(R"(({0} "\n" | ({0} & {1})))", text,
                         rules_.Terminal(R"(/(?s:.*[^\n])?/)"));
    }
    return rules_.Terminal(text + " " + end_);
  }

  std::string Other(std::optional<std::string_view> name) {
    return fmt::format("{} {}",
                       rules_.builder().AddOtherArgument(parameters_, name),
                       rules_.Terminal(fmt::format("{}{}", Padding(), end_)));
  }

  const ArgumentSyntax& syntax_;
  const GrammarBuilder::Parameters parameters_;
  MarkupRules& rules_;
  // A value's text, and its end.
  const std::string text_;
  const std::string end_;
};

}  // namespace

absl::StatusOr<std::string> WriteTaggedArguments(
    const ArgumentSyntax& syntax, const ToolSet::Tool& tool,
    GrammarBuilder::Parameters parameters, MarkupRules& rules) {
  const ArgumentTypes& types = tool.arguments;
  if (tool.strict && !types.other_keyword.empty()) {
    return InvalidArgument(
        "has \"{}\" at its root, which cannot be enforced in this model's "
        "format",
        types.other_keyword);
  }
  TaggedWriter writer(syntax, parameters, rules);
  const std::string rest = fmt::format("arguments{}", tool.index);
  std::vector<std::string> options;
  std::vector<std::string> keys = {Literal("")};
  size_t num_required = 0;
  for (const bool required : {true, false}) {
    for (const auto& [name, argument] : types.declared) {
      if (argument.required != required) continue;
      keys.push_back(Literal(name));
      const bool is_writable =
          argument.types != 0 && options.size() < kMaxArguments &&
          name.find(syntax.after_key[0]) == std::string::npos;
      const size_t bit = options.size();
      if (tool.strict && required && (!is_writable || bit >= kMaxCounted)) {
        return InvalidArgument(
            "has {} in \"required\", which cannot be enforced in this model's "
            "format",
            Quoted(name.substr(0, ToolSet::kMaxNameBytes)));
      }
      if (!is_writable) continue;
      std::string& option = options.emplace_back(
          writer.Argument(keys.back(), name, argument) + " " + rest);
      if (bit < kMaxCounted) {
        option += fmt::format("::set_bit({0}) %if bit_clear({0})", bit);
        if (required) ++num_required;
      } else {
        option += "::_";
      }
    }
  }
  if (types.others != 0) {
    const std::string key = fmt::format(R"((/[^\n{}]*/ & ~({})))",
                                        syntax.after_key[0], AnyOf(keys));
    options.push_back(fmt::format(
        "{} {}::_", writer.Argument(key, std::nullopt, {types.others}), rest));
  }
  if (options.empty()) return Literal(syntax.end);
  options.push_back(Literal(syntax.end));
  if (num_required > 0)
    options.back() += fmt::format(" %if is_ones([0:{}])", num_required);
  rules.builder().Define(rest + "::_", AnyOf(options));
  return rest + "::0";
}

}  // namespace quire::scheduler
