#include "scheduler/text/grammar/markup_rules.h"

#include <algorithm>
#include <vector>

#include "fmt/format.h"
#include "scheduler/text/lark/lark_writer.h"
#include "scheduler/text/output/markup_cursor.h"

namespace quire::scheduler {

using lark::AnyOf;
using lark::Literal;

std::string MarkupRules::Spell(Markup markup) {
  std::vector<std::string> parts;
  do {
    size_t size = 1;
    if (markup.starts_with('~')) {
      parts.push_back(fmt::format(R"(/[ \t\r\n]{{0,{}}}/)", kMaxMarkupSpace));
    } else if (markup.starts_with('#')) {
      parts.push_back(fmt::format("/[0-9A-Za-z_-]{{0,{}}}/", kMaxMarkupId));
    } else {
      size = std::min(markup.find_first_of("~#"), markup.size());
      parts.push_back(Literal(markup.substr(0, size)));
    }
    markup.remove_prefix(size);
  } while (!markup.empty());
  return lark::Join(parts, " ");
}

std::string MarkupRules::SpellAny(const Spellings& spellings) {
  std::vector<std::string> options;
  for (const Markup markup : spellings) options.push_back(Spell(markup));
  return fmt::format("({})", AnyOf(options));
}

std::string MarkupRules::Terminal(const std::string& body) {
  return Intern("MARKUP", "", body);
}

std::string MarkupRules::LazyTerminal(const std::string& body) {
  return Intern("lazy", "[lazy]", body);
}

std::string MarkupRules::Rule(const std::string& body) {
  return Intern("part", "", body);
}

std::string MarkupRules::Intern(std::string_view prefix,
                                std::string_view options,
                                const std::string& body) {
  std::string& name = names_[fmt::format("{} {}", prefix, body)];
  if (name.empty()) {
    name = fmt::format("{}{}", prefix, names_.size());
    builder_.Define(fmt::format("{}{}", name, options), body);
  }
  return name;
}

}  // namespace quire::scheduler
