#ifndef QUIRE_TESTS_SCHEDULER_TEXT_TEMPLATE_CASES_H_
#define QUIRE_TESTS_SCHEDULER_TEXT_TEMPLATE_CASES_H_

#include <cstdlib>
#include <string>
#include <vector>

#include "common/files.h"
#include "common/json/tree.h"
#include "common/text.h"

namespace quire::scheduler {

inline Json JsonOf(std::string_view text) {
  return Json::Parse(text, "the test's JSON").value();
}

// The lines of a file that tests/oracle/template_cases.py wrote.
inline std::vector<Json> ReadTemplateCases(const std::string& name) {
  const char* other = std::getenv("QUIRE_TEMPLATE_CASES");
  const std::filesystem::path folder =
      other != nullptr ? other : "tests/data/templates";
  const std::string text = ReadFile(folder / name).value();
  std::vector<Json> rows;
  for (const std::string_view line : SplitAt(text, "\n"))
    rows.push_back(JsonOf(line));
  return rows;
}

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_SCHEDULER_TEXT_TEMPLATE_CASES_H_
