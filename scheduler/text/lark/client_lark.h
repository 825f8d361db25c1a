#ifndef QUIRE_SCHEDULER_TEXT_LARK_CLIENT_LARK_H_
#define QUIRE_SCHEDULER_TEXT_LARK_CLIENT_LARK_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "scheduler/text/lark/effort.h"

namespace quire::scheduler::lark {

// Returns a client's grammar as llguidance may see it, with the same lines. It
// refuses whatever reaches outside the grammar or changes how it is enforced.
// `add_schema` takes the text of each %json, and returns a sub-grammar's name.
std::string VetLark(std::string_view lark,
                    absl::FunctionRef<std::string(std::string_view)> add_schema,
                    Effort& effort);

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_LARK_CLIENT_LARK_H_
