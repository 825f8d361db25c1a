#include "common/process/heartbeat.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "common/text.h"
#include "fmt/core.h"

namespace quire {
namespace {

// In the order of WorkerStage.
constexpr std::array<std::string_view, 4> kStages = {"starting", "loaded",
                                                     "serving", "dismissed"};

}  // namespace

void SendHeartbeat(int fd, const Heartbeat& heartbeat) {
  const std::string line =
      fmt::format("{} {} {} {}\n", heartbeat.rank,
                  kStages[static_cast<size_t>(heartbeat.stage)],
                  heartbeat.timeout.count(), heartbeat.model);
  // A write this short is atomic on a pipe, so ranks' lines never interleave.
  [[maybe_unused]] const ssize_t written = write(fd, line.data(), line.size());
}

std::vector<Heartbeat> ReadHeartbeats(int fd) {
  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t n = 0; (n = read(fd, buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), n);
  }
  std::vector<Heartbeat> heartbeats;
  for (const std::string_view line : SplitAt(text, "\n")) {
    const std::vector<std::string_view> words = SplitAt(line, " ");
    if (words.size() < 3) continue;
    const auto rank = ParseNumber<int>(words[0]);
    const auto* stage = std::find(kStages.begin(), kStages.end(), words[1]);
    const auto millis = ParseNumber<int>(words[2]);
    if (!rank || stage == kStages.end() || !millis) continue;
    heartbeats.push_back({*rank,
                          static_cast<WorkerStage>(stage - kStages.begin()),
                          std::chrono::milliseconds(*millis),
                          std::string(words.size() > 3 ? words[3] : "")});
  }
  return heartbeats;
}

}  // namespace quire
