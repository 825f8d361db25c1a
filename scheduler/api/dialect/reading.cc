#include "scheduler/api/dialect/reading.h"

#include "common/escape.h"
#include "fmt/core.h"

namespace quire::scheduler::dialect {

std::string_view RequiredText(BodyFields& body, const JsonReader& field) {
  if (field.is_string()) return *field.value().string();
  body.Fail(field.WrongType("a string"));
  return {};
}

std::string_view TextOr(BodyFields& body, const JsonReader& field,
                        std::string_view fallback) {
  return field.missing() ? fallback : RequiredText(body, field);
}

void RefuseWord(BodyFields& body, const JsonReader& field,
                std::string_view why) {
  constexpr size_t kMaxQuotedBytes = 40;
  const std::string_view word = RequiredText(body, field);
  body.Fail(field.Error(
      fmt::format("is {}, {}", Quoted(word.substr(0, kMaxQuotedBytes)), why)));
}

void Join(BodyFields& body, std::string_view separator, std::string_view more,
          std::string& text) {
  if (more.empty()) return;
  // A string that is appended to may take twice its size.
  const size_t copies = text.empty() ? 1 : 2;
  if (!body.Charge(copies * (separator.size() + more.size()))) return;
  if (!text.empty()) text += separator;
  text += more;
}

}  // namespace quire::scheduler::dialect
