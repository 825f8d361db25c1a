#include "scheduler/api/anthropic/values.h"

#include "fmt/format.h"
#include "scheduler/api/dialect/reading.h"

namespace quire::scheduler::anthropic {

std::string_view ReadWord(dialect::BodyFields& body, const JsonReader& field,
                          std::initializer_list<std::string_view> words) {
  const std::string_view given = dialect::RequiredText(body, field);
  for (const std::string_view word : words) {
    if (given == word) return word;
  }
  dialect::RefuseWord(
      body, field, fmt::format("but it must be {}", fmt::join(words, " or ")));
  return "";
}

void RefuseType(dialect::BodyFields& body, const JsonReader& object,
                std::string_view advice) {
  dialect::RefuseWord(body, object["type"],
                      fmt::format("which is not supported: {}", advice));
}

}  // namespace quire::scheduler::anthropic
