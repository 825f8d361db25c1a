#include "scheduler/text/lark/lark_writer.h"

#include <optional>
#include <unordered_set>
#include <utility>

#include "common/json/tree.h"
#include "common/text.h"
#include "scheduler/text/lark/lark_tokens.h"

namespace quire::scheduler::lark {
namespace {

std::optional<size_t> IndexOf(std::string_view name) {
  if (!name.starts_with("q_") && !name.starts_with("Q_")) return std::nullopt;
  return ParseNumber<size_t>(name.substr(2));
}

}  // namespace

std::string Join(const std::vector<std::string>& parts,
                 std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) {
    if (&part != parts.data()) result += separator;
    result += part;
  }
  return result;
}

std::string TextWithout(std::string_view marker) {
  const auto spell = [marker](size_t index) {
    return fmt::format("\\x{:02x}", static_cast<int>(marker[index]));
  };
  // What may follow the first i bytes of the marker, up to its next start.
  std::string rest;
  for (size_t i = marker.size() - 1; i > 0; --i) {
    if (!rest.empty()) rest.insert(0, "|" + spell(i));
    rest = fmt::format("([^{0}{1}][^{0}]*{2})?", spell(0), spell(i), rest);
  }
  return fmt::format("/[^{0}]*({0}{1})*/", spell(0), rest);
}

std::string Repeated(std::string_view atom, Range times) {
  if (times.max == 0) return Literal("");
  if (times.is_everything()) return fmt::format("{}*", atom);
  if (times.max == Range::kNoLimit) {
    return fmt::format("{}{{{},}}", atom, times.min);
  }
  return fmt::format("{}{{{},{}}}", atom, times.min, times.max);
}

std::string LarkWriter::Terminal(std::string body, Effort& effort) {
  if (body.starts_with('Q') && IndexOf(body)) return body;
  return Intern("Q_", terminals_, std::move(body), effort);
}

std::string LarkWriter::Rule(std::string body, Effort& effort) {
  if (IndexOf(body)) return body;
  return Intern("q_", rules_, std::move(body), effort);
}

std::string LarkWriter::Declare(bool is_parametric) {
  std::string name = fmt::format("q_{}", definitions_.size());
  definitions_.push_back({is_parametric ? name + "::_" : name, ""});
  return name;
}

void LarkWriter::Define(std::string_view name, std::string body,
                        Effort& effort) {
  SetBody(IndexOf(name).value_or(0), std::move(body), effort);
}

std::string LarkWriter::Complete(std::string_view rules, Effort& effort) const {
  // With this, %json shares our class of lexemes, and may be one of several
  // alternatives.
  std::string lark = "%llguidance {\"ignore_once\": true}\n";
  lark.append(rules).push_back('\n');
  std::unordered_set<size_t> reached;
  for (size_t scanned = 0; scanned < lark.size() && effort.ok();) {
    const std::string added = lark.substr(std::exchange(scanned, lark.size()));
    for (const Token& token : Tokenize(added, effort)) {
      const std::optional<size_t> index = IndexOf(token.text);
      if (!index || !reached.insert(*index).second) continue;
      const Definition& definition = definitions_[*index];
      lark += fmt::format("{}: {}\n", definition.head, definition.body);
    }
  }
  return lark;
}

std::string LarkWriter::Intern(std::string_view prefix, Names& names,
                               std::string body, Effort& effort) {
  if (!effort.Spend(4 + body.size() / 8)) return "UNUSED";
  auto known = names.find(body);
  if (known == names.end()) {
    const size_t index = definitions_.size();
    definitions_.push_back({fmt::format("{}{}", prefix, index), ""});
    SetBody(index, std::move(body), effort);
    known = names.emplace(definitions_[index].body, index).first;
  }
  return definitions_[known->second].head;
}

void LarkWriter::SetBody(size_t index, std::string body, Effort& effort) {
  effort.Update(memory_.Add(2 * sizeof(Definition) + body.size()));
  // llguidance's work on the text counts too.
  effort.Spend(16 + body.size());
  definitions_[index].body = std::move(body);
}

std::string GrammarList(const std::vector<std::string>& grammars) {
  Json::Array list;
  for (const std::string& lark : grammars) {
    list.emplace_back(Json::Object{{"name", SubgrammarName(list.size())},
                                   {"lark_grammar", lark}});
  }
  Json root;
  root.Set("grammars", std::move(list));
  return root.Dump();
}

std::string SubgrammarName(size_t index) {
  return fmt::format("grammar{}", index);
}

}  // namespace quire::scheduler::lark
