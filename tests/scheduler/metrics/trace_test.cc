#include "scheduler/engine/metrics/trace.h"

#include <sys/stat.h>

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"
#include "common/json/tree.h"
#include "common/text.h"
#include "gmock/gmock.h"
#include "scheduler/engine/metrics/timeline.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace quire::scheduler {
namespace {

using std::chrono::microseconds;
using testing::ElementsAre;

// Times are in microseconds.
StepRecord Step(uint64_t epoch, uint64_t step, int submitted, int answered,
                int busy, int idle) {
  return {.epoch = epoch,
          .step = step,
          .submitted = Time(microseconds(submitted)),
          .answered = Time(microseconds(answered)),
          .busy_seconds = busy * 1e-6,
          .idle_seconds = idle * 1e-6};
}

// "START+LENGTH", or "START", of each event of that name.
std::vector<std::string> Spans(const Json& events, std::string_view name) {
  std::vector<std::string> spans;
  for (const Json& event : *events.array()) {
    if (*event["name"].string() != name) continue;
    spans.push_back(event["ts"].Dump());
    if (!event["dur"].is_null()) spans.back() += "+" + event["dur"].Dump();
  }
  return spans;
}

TEST(TimelineTest, LaysOutStepsWithoutOverlap) {
  Timeline timeline(Time{});
  timeline.AddStep(Step(1, 0, 0, 100, 90, 0), {.free_blocks = 5});
  timeline.AddStep(Step(1, 1, 5, 200, 70, 20), {.free_blocks = 5});
  // Its answer came sooner after the last one than the step was long.
  timeline.AddStep(Step(1, 2, 105, 250, 80, 10), {.free_blocks = 4});
  timeline.AddStep(Step(2, 0, 900, 1000, 50, 0), {.free_blocks = 4});
  ASSERT_OK_AND_ASSIGN(const Json events,
                       Json::Parse(timeline.TakeText() + "]", "trace"));
  EXPECT_THAT(Spans(events, "step"),
              ElementsAre("10+90", "130+70", "200+50", "950+50"));
  EXPECT_THAT(Spans(events, "idle"), ElementsAre("110+20"));
  EXPECT_THAT(Spans(events, "in flight"),
              ElementsAre("0+100", "5+195", "105+145", "900+100"));
  EXPECT_THAT(Spans(events, "epoch 1"), ElementsAre("0"));
  EXPECT_THAT(Spans(events, "epoch 2"), ElementsAre("900"));
  EXPECT_THAT(Spans(events, "KV blocks"), ElementsAre("100", "250"));
}

TEST(TraceTest, WritesAllBeforeItCloses) {
  const TempFolder folder;
  const std::string path = folder.path() / "trace";
  ASSERT_OK_AND_ASSIGN(auto trace, Trace::Open(path));
  trace->RecordReady(true);
  trace->Start();
  for (int i = 0; i < 10; ++i) trace->RecordStep(Step(1, i, 0, 0, 0, 0), {});
  trace.reset();
  ASSERT_OK_AND_ASSIGN(const std::string text, ReadFile(path));
  ASSERT_OK_AND_ASSIGN(const Json events, Json::Parse(text, path));
  EXPECT_EQ(Spans(events, "workers serve").size(), 1);
  EXPECT_EQ(Spans(events, "step").size(), 10);
}

TEST(TraceTest, AccountsForEveryRecordOfAFlood) {
  constexpr int kRecords = 40'000;
  const TempFolder folder;
  const std::string path = folder.path() / "trace";
  ASSERT_OK_AND_ASSIGN(auto trace, Trace::Open(path));
  trace->Start();
  for (int i = 0; i < kRecords; ++i) trace->RecordReady(true);
  trace.reset();
  ASSERT_OK_AND_ASSIGN(const std::string text, ReadFile(path));
  int accounted = 0;
  for (const std::string_view word : SplitAt(text, "\"")) {
    if (word == "workers serve") ++accounted;
    if (word.ends_with(" records dropped")) {
      accounted += std::stoi(std::string(word));
    }
  }
  EXPECT_EQ(accounted, kRecords);
}

TEST(TraceTest, NamesAFileThatItCannotWrite) {
  const TempFolder folder;
  const std::string fifo = folder.path() / "fifo";
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  for (const std::string& path :
       {(folder.path() / "absent/trace").string(), folder.path().string(), fifo,
        std::string("/dev/full")}) {
    EXPECT_TRUE(FailsWith(Trace::Open(path), path));
  }
}

}  // namespace
}  // namespace quire::scheduler
