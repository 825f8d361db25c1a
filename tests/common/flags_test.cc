#include <map>

#include "common/flags/service_flags.h"
#include "gtest/gtest.h"

namespace quire {
namespace {

template <typename CommandLine>
struct Outcome {
  CommandLine line;
  std::optional<int> exit_code;
  std::string out;
  std::string error;
};

template <typename CommandLine>
Outcome<CommandLine> ParseAs(Arguments arguments) {
  arguments.insert(arguments.begin(), "program");
  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());
  Outcome<CommandLine> outcome;
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  outcome.exit_code = ParseCommandLine(static_cast<int>(argv.size()),
                                       argv.data(), &outcome.line);
  outcome.out = testing::internal::GetCapturedStdout();
  outcome.error = testing::internal::GetCapturedStderr();
  return outcome;
}

Outcome<SchedulerCommandLine> ParseScheduler(Arguments arguments) {
  arguments.insert(arguments.begin(), {"m", "--worker-listen", "unix:s"});
  return ParseAs<SchedulerCommandLine>(arguments);
}

template <typename CommandLine>
testing::AssertionResult IsRefused(const Outcome<CommandLine>& outcome,
                                   const std::string& words) {
  if (outcome.exit_code == kExitUsage && outcome.out.empty() &&
      outcome.error.find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "stderr: " << outcome.error;
}

TEST(FlagsTest, KeepsDefaultsAndTakesTheLastValue) {
  const auto parsed = ParseScheduler({"--tp", "2", "--tp=3"});
  ASSERT_EQ(parsed.exit_code, std::nullopt);
  EXPECT_EQ(parsed.line.scheduler.tp, 3);
  EXPECT_EQ(parsed.line.scheduler.grpc_port, 50051);
  EXPECT_EQ(parsed.line.scheduler.host, "127.0.0.1");
}

TEST(FlagsTest, ReadsSizes) {
  const std::map<std::string, int64_t> sizes = {
      {"4096", 4096},       {"4GiB", 4294967296},  {"4Gi", 4294967296},
      {"1.5g", 1610612736}, {"500 MB", 500000000}, {"64KiB", 65536}};
  for (const auto& [text, bytes] : sizes) {
    EXPECT_EQ(ParseScheduler({"--kv-memory", text}).line.scheduler.kv_memory,
              bytes);
  }
}

TEST(FlagsTest, NamesTheFlagOfABadValue) {
  const std::vector<Arguments> cases = {
      {"--tp", "0"},           {"--tp", "two"},
      {"--tp", "1.5"},         {"--tp", "4294967297"},
      {"--grpc-port", "-1"},   {"--grpc-port", "65536"},
      {"--block-size", "0"},   {"--step-timeout", "nan"},
      {"--kv-memory", "0"},    {"--kv-memory", "4GiBs"},
      {"--kv-memory", "GiB"},  {"--kv-memory", "99999999T"},
      {"--log-level", "loud"}, {"--worker-listen", "host"},
      {"--host", ""},          {"--worker-listen", "http://host:1"}};
  for (const Arguments& bad : cases) {
    EXPECT_TRUE(IsRefused(ParseScheduler(bad), bad[0] + " must be")) << bad[1];
  }
  EXPECT_TRUE(IsRefused(ParseAs<WorkerCommandLine>(
                            {"m", "--scheduler", "h:1", "--kv-dtype", "fp4"}),
                        "--kv-dtype must be one of auto|f32|f16|bf16|fp8"));
}

TEST(FlagsTest, RefusesUnknownMissingAndConflictingFlags) {
  EXPECT_TRUE(IsRefused(ParseScheduler({"--threads", "2"}), "--threads"));
  EXPECT_TRUE(IsRefused(ParseScheduler({"--tp"}), "--tp"));
  EXPECT_TRUE(IsRefused(ParseScheduler({"second-model"}), "second-model"));
  EXPECT_TRUE(IsRefused(ParseAs<WorkerCommandLine>({"m"}), "--scheduler"));
  EXPECT_TRUE(
      IsRefused(ParseScheduler({"--num-blocks", "8", "--kv-memory", "1G"}),
                "--num-blocks cannot be used with --kv-memory"));
}

TEST(FlagsTest, PrintsHelpAndVersionOnStdout) {
  const auto help = ParseAs<WorkerCommandLine>({"--help"});
  EXPECT_EQ(help.exit_code, 0);
  EXPECT_NE(help.out.find("Example:\n  quire-worker "), std::string::npos);
  const auto version = ParseAs<WorkerCommandLine>({"--version"});
  EXPECT_EQ(version.exit_code, 0);
  EXPECT_EQ(version.out, VersionLine() + "\n");
}

TEST(FlagsTest, HandsEverySchedulerFlagOn) {
  const Arguments arguments = {"--revision",
                               "v1",
                               "--worker-listen",
                               "unix:/a b",
                               "--ready-fd",
                               "7",
                               "--log-level",
                               "error",
                               "--tp",
                               "3",
                               "--host",
                               "::1",
                               "--grpc-port",
                               "0",
                               "--served-model-name",
                               "-x",
                               "--served-model-name",
                               "y",
                               "--block-size",
                               "16",
                               "--kv-memory",
                               "4294967296",
                               "--max-model-len",
                               "99",
                               "--max-batch-tokens",
                               "64",
                               "--max-seqs",
                               "5",
                               "--max-waiting",
                               "6",
                               "--step-timeout",
                               "0.25",
                               "--",
                               "-folder"};
  const auto parsed = ParseAs<SchedulerCommandLine>(arguments);
  ASSERT_EQ(parsed.exit_code, std::nullopt) << parsed.error;
  EXPECT_EQ(parsed.line.log_level, LogLevel::kError);
  EXPECT_EQ(parsed.line.scheduler.step_timeout_seconds, 0.25);
  EXPECT_EQ(ToArguments(parsed.line), arguments);
}

TEST(FlagsTest, HandsOnOnlyTheWorkerFlagsThatWereChosen) {
  EXPECT_EQ(
      ToArguments(WorkerCommandLine{
          .model = {"m"},
          .worker = {.threads = 4, .kv_dtype = "f16", .no_cuda_graphs = true},
          .scheduler = "h:1",
          .rank = 2}),
      (Arguments{"--scheduler", "h:1", "--rank", "2", "--threads", "4",
                 "--kv-dtype", "f16", "--no-cuda-graphs", "m"}));
}

}  // namespace
}  // namespace quire
