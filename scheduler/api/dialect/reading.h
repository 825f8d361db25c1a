// Small steps of reading a request. An error is left in `body`.

#ifndef QUIRE_SCHEDULER_API_DIALECT_READING_H_
#define QUIRE_SCHEDULER_API_DIALECT_READING_H_

#include <string>
#include <string_view>

#include "common/json/reader.h"
#include "scheduler/api/dialect/body_fields.h"

namespace quire::scheduler::dialect {

// More than the tree of a message or a tool takes beside its strings.
inline constexpr size_t kEntryBytes = 1024;

// Both give an empty string after an error. The view is of the body.
std::string_view RequiredText(BodyFields& body, const JsonReader& field);
std::string_view TextOr(BodyFields& body, const JsonReader& field,
                        std::string_view fallback);

// Fails with "`field` is "its text", `why`".
void RefuseWord(BodyFields& body, const JsonReader& field,
                std::string_view why);

// Appends `more` to `text`, with `separator` between them if both have any.
void Join(BodyFields& body, std::string_view separator, std::string_view more,
          std::string& text);

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_READING_H_
