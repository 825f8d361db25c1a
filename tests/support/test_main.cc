// The main function of every GoogleTest program. Under CI=true a test that
// cannot run fails. One that has no meaning for its parameter may still skip,
// with a reason that starts "not applicable".

#include <cstdlib>
#include <iostream>
#include <string_view>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace {

bool CouldNotRun(const testing::TestResult& result) {
  for (int i = 0; i < result.total_part_count(); ++i) {
    const testing::TestPartResult& part = result.GetTestPartResult(i);
    const std::string_view reason = part.message();
    if (part.skipped() && !reason.starts_with("not applicable")) return true;
  }
  return false;
}

bool EveryTestRan() {
  const testing::UnitTest& program = *testing::UnitTest::GetInstance();
  bool all_ran = true;
  for (int s = 0; s < program.total_test_suite_count(); ++s) {
    const testing::TestSuite& suite = *program.GetTestSuite(s);
    for (int t = 0; t < suite.total_test_count(); ++t) {
      const testing::TestInfo& test = *suite.GetTestInfo(t);
      if (!CouldNotRun(*test.result())) continue;
      // tools/suites.py looks for these words, and then remembers no pass.
      std::cout << suite.name() << "." << test.name() << " could not run.\n";
      all_ran = false;
    }
  }
  return all_ran;
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  if (RUN_ALL_TESTS() != 0) return EXIT_FAILURE;
  const char* const ci = std::getenv("CI");
  const bool under_ci = ci != nullptr && std::string_view(ci) == "true";
  return EveryTestRan() || !under_ci ? EXIT_SUCCESS : EXIT_FAILURE;
}
