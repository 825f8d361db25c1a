#ifndef QUIRE_SCHEDULER_TEXT_GRAMMAR_MARKUP_RULES_H_
#define QUIRE_SCHEDULER_TEXT_GRAMMAR_MARKUP_RULES_H_

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "scheduler/text/grammar/grammar_builder.h"
#include "scheduler/text/output/tool_format.h"

namespace quire::scheduler {

// Writes the Lark of an output's markup into a builder.
class MarkupRules {
 public:
  // The static functions return part of a terminal's body.
  static std::string Spell(Markup markup);
  static std::string SpellAny(const Spellings& spellings);

  explicit MarkupRules(GrammarBuilder& builder) : builder_(builder) {}

  // These define a body once, and return its name. A lazy terminal ends at its
  // first match, and then no other terminal goes on.
  std::string Terminal(const std::string& body);
  std::string LazyTerminal(const std::string& body);
  std::string Rule(const std::string& body);

  GrammarBuilder& builder() { return builder_; }

 private:
  std::string Intern(std::string_view prefix, std::string_view options,
                     const std::string& body);

  GrammarBuilder& builder_;
  absl::flat_hash_map<std::string, std::string> names_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_GRAMMAR_MARKUP_RULES_H_
