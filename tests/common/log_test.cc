#include "common/log.h"

#include <limits>
#include <string>

#include "common/escape.h"
#include "common/json/tree.h"
#include "gmock/gmock.h"
#include "tests/support/status_matchers.h"

namespace quire {
namespace {

using testing::EndsWith;
using testing::MatchesRegex;

TEST(EscapeTest, KeepsTextAndEscapesControls) {
  const std::string text = "caf\u00E9 \u4E2D \U0001F600 \U0010FFFF \"a\\b\"";
  EXPECT_EQ(Printable(text), text);
  EXPECT_EQ(WellFormed(text), text);
  EXPECT_EQ(Printable(std::string("\0\n\r\t\x1B[2J\x7F", 9)),
            R"(\u0000\n\r\t\u001b[2J\u007f)");
  EXPECT_EQ(Printable("\u0085\u2028\u202E\u202C"),
            R"(\u0085\u2028\u202e\u202c)");
}

TEST(EscapeTest, FindsEveryKindOfIllFormedSequence) {
  EXPECT_EQ(Printable("\x80"), R"(\x80)");                  // No lead.
  EXPECT_EQ(Printable("\xE4\xB8"), R"(\xe4\xb8)");          // Cut off.
  EXPECT_EQ(Printable("\xE4\n!"), R"(\xe4\n!)");            // Cut into.
  EXPECT_EQ(Printable("\xC0\x8A"), R"(\xc0\x8a)");          // Too long.
  EXPECT_EQ(Printable("\xED\xA0\x80"), R"(\xed\xa0\x80)");  // A surrogate.
  EXPECT_EQ(Printable("\xF4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");  // Too high.
  EXPECT_EQ(WellFormed("a\xFF!"), "a\uFFFD!");
}

class LogTest : public testing::Test {
 protected:
  void SetUp() override { testing::internal::CaptureStderr(); }
  void TearDown() override { InitLogging("quire"); }
  static std::string Logged() { return testing::internal::GetCapturedStderr(); }
};

TEST_F(LogTest, TextIsOneLineWithFieldsThatCannotBeForged) {
  InitLogging("worker 1", LogLevel::kWarning);
  LogInfo("dropped");
  LogLine(LogLevel::kWarning, "a\nb {} %v",
          {{"request_id", "r-1"}, {"name", "x y=1\n"}, {"tokens", 12}});
  const std::string logged = Logged();
  EXPECT_THAT(logged, EndsWith(R"( warning worker 1: a\nb {} %v request_id=r-1)"
                               R"( name="x y=1\n" tokens=12)"
                               "\n"));
  EXPECT_EQ(logged.find('\n'), logged.size() - 1);
}

TEST_F(LogTest, JsonIsOneLineThatGivesTheTextBack) {
  InitLogging("a \"name\"", LogLevel::kInfo, LogFormat::kJson);
  std::string ascii;
  for (int code = 0; code < 128; ++code) ascii += static_cast<char>(code);
  LogLine(LogLevel::kError, ascii + "\u2028\xFF",
          {{"request_id", "12"},
           {"tokens", 12},
           {"seconds", 0.5},
           {"rate", std::numeric_limits<double>::infinity()}});
  const std::string logged = Logged();
  EXPECT_EQ(logged.find('\n'), logged.size() - 1);
  ASSERT_OK_AND_ASSIGN(const Json event, Json::Parse(logged, "the log"));
  EXPECT_EQ(event["message"].Dump(), Json(ascii + "\u2028\uFFFD").Dump());
  EXPECT_THAT(event["time"].Dump(), MatchesRegex(R"("[-0-9]+T[:.0-9]+Z")"));
  EXPECT_THAT(event.Dump(),
              testing::HasSubstr(R"("level":"error","process":"a \"name\"")"));
  EXPECT_THAT(
      event.Dump(),
      EndsWith(R"("request_id":"12","tokens":12,"seconds":0.5,"rate":"inf"})"));
}

}  // namespace
}  // namespace quire
