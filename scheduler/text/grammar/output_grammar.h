#ifndef QUIRE_SCHEDULER_TEXT_GRAMMAR_OUTPUT_GRAMMAR_H_
#define QUIRE_SCHEDULER_TEXT_GRAMMAR_OUTPUT_GRAMMAR_H_

#include "absl/status/status.h"
#include "common/json/tree.h"
#include "scheduler/text/grammar/grammar_builder.h"
#include "scheduler/text/grammar/output_shape.h"
#include "scheduler/text/output/output_format.h"

namespace quire::scheduler {

// Defines `start` as a whole output: reasoning, text or a shape, and calls. An
// OutputParser of the same `format` reads every call in it, and no other.
// `format.tools` was made from `tools`, and `shape` is set if `format.shaped`.
absl::Status WriteOutputGrammar(const OutputFormat& format, const Json& tools,
                                const OutputShape* shape,
                                GrammarBuilder& builder);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_GRAMMAR_OUTPUT_GRAMMAR_H_
