// What `quire bench` prints, for people and as JSON.

#ifndef QUIRE_CLI_BENCH_BENCH_REPORT_H_
#define QUIRE_CLI_BENCH_BENCH_REPORT_H_

#include <optional>
#include <string>

#include "cli/bench/load_driver.h"

namespace quire::cli {

struct BenchReport {
  std::string model;
  std::string protocol;  // "grpc" or "http".
  LoadOptions load;
  LoadResult result;
  // The fraction of time that workers spent between steps while there was work
  // to do.
  std::optional<double> worker_idle_share;
};

std::string AsText(const BenchReport& report);
std::string AsJson(const BenchReport& report);

}  // namespace quire::cli

#endif  // QUIRE_CLI_BENCH_BENCH_REPORT_H_
