// Reads the kinds of value that recur in Anthropic's requests. An error is left
// in `body`.

#ifndef QUIRE_SCHEDULER_API_ANTHROPIC_VALUES_H_
#define QUIRE_SCHEDULER_API_ANTHROPIC_VALUES_H_

#include <initializer_list>
#include <string_view>

#include "common/json/reader.h"
#include "scheduler/api/dialect/body_fields.h"

namespace quire::scheduler::anthropic {

// Returns the one of `words` that `field` is, or else "".
std::string_view ReadWord(dialect::BodyFields& body, const JsonReader& field,
                          std::initializer_list<std::string_view> words);

// Refuses a block or a tool by the name of its "type".
void RefuseType(dialect::BodyFields& body, const JsonReader& object,
                std::string_view advice);

}  // namespace quire::scheduler::anthropic

#endif  // QUIRE_SCHEDULER_API_ANTHROPIC_VALUES_H_
