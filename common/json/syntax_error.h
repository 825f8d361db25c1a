#ifndef QUIRE_COMMON_JSON_SYNTAX_ERROR_H_
#define QUIRE_COMMON_JSON_SYNTAX_ERROR_H_

#include <string>
#include <string_view>

namespace quire {

// "is not valid JSON: " and the reason, from the text of the JSON library's
// exception. That starts with a tag of its own, and may quote any amount of the
// input, bytes that are not text included.
inline std::string DescribeJsonSyntaxError(std::string_view what) {
  std::string problem = "is not valid JSON: ";
  for (const char byte : what.substr(what.find(' ') + 1, 300)) {
    problem += (byte & 0x80) == 0 ? byte : '?';
  }
  return problem;
}

}  // namespace quire

#endif  // QUIRE_COMMON_JSON_SYNTAX_ERROR_H_
