#include "common/process/background_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "common/files.h"
#include "common/log.h"
#include "common/status.h"
#include "common/text.h"
#include "gmock/gmock.h"

namespace quire {
namespace {

// A writer's thread never ends, so each test runs in a process of its own.
class BackgroundWriterDeathTest : public testing::Test {
 protected:
  BackgroundWriterDeathTest() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }
};

std::string ReadLine(int fd) {
  std::string line;
  for (char letter = 0; read(fd, &letter, 1) == 1 && letter != '\n';) {
    line += letter;
  }
  return line;
}

// Every number is either read, in order, or counted in the gap where it was.
void OverfillAPipe(int flags) {
  constexpr uint64_t kLines = 50'000;
  std::array<int, 2> ends{};
  QUIRE_CHECK(pipe(ends.data()) == 0 && fcntl(ends[1], F_SETFL, flags) == 0);
  BackgroundWriter& writer = BackgroundWriter::Start(
      ends[1], 8192,
      [](uint64_t count) { return fmt::format("-{}\n", count); });
  for (uint64_t i = 0; i < kLines; ++i) writer.Write(fmt::format("{}\n", i));
  QUIRE_CHECK(writer.dropped() > 0);
  QUIRE_CHECK((fcntl(ends[1], F_GETFL) & O_NONBLOCK) == flags);

  uint64_t next = 0;
  uint64_t missed = 0;
  while (next < kLines) {
    const int64_t number = ParseNumber<int64_t>(ReadLine(ends[0])).value();
    QUIRE_CHECK(number < 0 || static_cast<uint64_t>(number) == next);
    next += number < 0 ? -number : 1;
    missed += number < 0 ? -number : 0;
  }
  QUIRE_CHECK(next == kLines && missed == writer.dropped());
  writer.Write("more\n");
  QUIRE_CHECK(ReadLine(ends[0]) == "more");
  std::_Exit(0);
}

TEST_F(BackgroundWriterDeathTest, DropsAndCountsWhatAReaderHasNoRoomFor) {
  EXPECT_EXIT(OverfillAPipe(0), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(OverfillAPipe(O_NONBLOCK), testing::ExitedWithCode(0), "");
}

constexpr int kBurst = 10'000;

void LogABurst() {
  LogInBackground();
  for (int i = 0; i < kBurst; ++i) LogInfo("line {}", i);
}

MATCHER_P(HasTheBurstAndThen, ending, "") {
  size_t at = 0;
  for (int i = 0; i < kBurst && at != std::string::npos; ++i) {
    at = arg.find(fmt::format(": line {}\n", i), at);
  }
  return at != std::string::npos && arg.find(ending, at) != std::string::npos;
}

void Throw() { throw std::runtime_error("oops"); }
// NOLINTNEXTLINE(bugprone-exception-escape)
void LetAnExceptionEscape() noexcept { Throw(); }

TEST_F(BackgroundWriterDeathTest, TheLogIsWholeHoweverTheProcessEnds) {
  EXPECT_EXIT((LogABurst(), std::exit(3)), testing::ExitedWithCode(3),
              HasTheBurstAndThen("\n"));
  EXPECT_EXIT((LogABurst(), CheckFailed("a.cc", 1, "x")),
              testing::KilledBySignal(SIGABRT), HasTheBurstAndThen("bug: x"));
  EXPECT_EXIT((LogABurst(), LetAnExceptionEscape()),
              testing::KilledBySignal(SIGABRT),
              HasTheBurstAndThen("uncaught exception: oops"));
}

void LogIntoAnUnreadPipe() {
  std::array<int, 2> ends{};
  QUIRE_CHECK(pipe(ends.data()) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
  LogABurst();
}

TEST_F(BackgroundWriterDeathTest, ExitDoesNotWaitForAReaderThatHasStopped) {
  EXPECT_EXIT((LogIntoAnUnreadPipe(), std::exit(3)), testing::ExitedWithCode(3),
              "");
}

}  // namespace
}  // namespace quire
