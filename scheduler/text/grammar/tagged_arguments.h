#ifndef QUIRE_SCHEDULER_TEXT_GRAMMAR_TAGGED_ARGUMENTS_H_
#define QUIRE_SCHEDULER_TEXT_GRAMMAR_TAGGED_ARGUMENTS_H_

#include <string>

#include "absl/status/statusor.h"
#include "scheduler/text/grammar/grammar_builder.h"
#include "scheduler/text/grammar/markup_rules.h"
#include "scheduler/text/output/tool_format.h"
#include "scheduler/text/output/tool_set.h"

namespace quire::scheduler {

// Returns a rule for `tool`'s arguments, in any order, as a kTagged syntax
// writes them. For a strict tool, what cannot be enforced is an error whose
// message is to follow the name of the schema's field.
absl::StatusOr<std::string> WriteTaggedArguments(
    const ArgumentSyntax& syntax, const ToolSet::Tool& tool,
    GrammarBuilder::Parameters parameters, MarkupRules& rules);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_GRAMMAR_TAGGED_ARGUMENTS_H_
