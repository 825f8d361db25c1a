#include "common/grammar/checker/checker.h"

#include <chrono>
#include <csignal>
#include <string>

#include "common/files.h"
#include "common/status.h"
#include "common/utf8.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/common/grammar/small_grammars.h"

namespace quire::grammar {
namespace {

using ::testing::HasSubstr;

std::string Valid() { return Lark(R"(start: "a")"); }

// The process ids, separated by spaces.
std::string Children() {
  return ReadFile("/proc/thread-self/children").value();
}

TEST(Checker, GivesLlguidancesReasonCutAtACharacter) {
  Checker checker;
  EXPECT_EQ(checker.Check(Valid()), absl::OkStatus());
  EXPECT_THAT(checker.Check(Lark("start: absent")).ToString(),
              HasSubstr("absent"));
  for (std::string source : {"start: /(", "start: /(a"}) {
    for (int i = 0; i < 5000; ++i) source += "é";
    const absl::Status status = checker.Check(Lark(source + "/"));
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    EXPECT_LE(status.message().size(), 4096);
    EXPECT_TRUE(IsUtf8(MessageOf(status)));
  }
}

TEST(Checker, OutlivesAStackOverflow) {
  std::string chain = "start: T0\nT50000: \"a\"\n";
  for (int i = 0; i < 50000; ++i) chain += fmt::format("T{}: T{}\n", i, i + 1);
  Checker checker;
  EXPECT_EQ(checker.Check(Lark(chain), std::chrono::minutes(1)),
            InvalidArgument("it nests too deeply"));
  EXPECT_EQ(checker.Check(Valid()), absl::OkStatus());
}

TEST(Checker, StopsAtItsLimitOfMemory) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "not applicable: a sanitizer lifts the limit";
#endif
  std::string options;
  for (int i = 0; i < 20000; ++i) options += "a?";
  Checker checker;
  EXPECT_THAT(
      checker.Check(Lark("start: /" + options + "/"), std::chrono::minutes(1))
          .ToString(),
      HasSubstr("compiling it takes more than 128.0 MiB"));
  EXPECT_EQ(checker.Check(Valid()), absl::OkStatus());
}

TEST(Checker, StopsAtItsTimeLimit) {
  std::string rules = "start: \"a\"\n";
  for (int i = 0; i < 100000; ++i) rules += fmt::format("r{0}: \"{0}\"\n", i);
  Checker checker;
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      checker.Check(Lark(rules), std::chrono::milliseconds(1))));
  EXPECT_EQ(checker.Check(Valid()), absl::OkStatus());
}

TEST(Checker, KeepsOneChildAndReplacesItIfKilled) {
  if (!IsFile("/proc/thread-self/children")) {
    GTEST_SKIP() << "not applicable: this kernel does not list children";
  }
  {
    Checker checker;
    EXPECT_EQ(Children(), "");
    ASSERT_TRUE(checker.Check(Valid()).ok());
    const std::string child = Children();
    ASSERT_FALSE(checker.Check("[").ok());
    ASSERT_EQ(Children(), child);
    kill(std::stoi(child), SIGKILL);
    EXPECT_EQ(checker.Check(Valid()), absl::OkStatus());
  }
  EXPECT_EQ(Children(), "");
}

}  // namespace
}  // namespace quire::grammar
