// Shell scripts stand in for the services, so that each can misbehave on cue.

#include "cli/serve/supervisor.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "cli/serve/local_server.h"
#include "common/text.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace quire::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kLong{30};
constexpr char kIdle[] = "\nwhile :; do sleep 0.02; done\n";

class SupervisorTest : public testing::Test {
 protected:
  SupervisorTest() { pthread_sigmask(SIG_SETMASK, nullptr, &mask_); }
  ~SupervisorTest() override { pthread_sigmask(SIG_SETMASK, &mask_, nullptr); }

  // A program that runs in the test's folder.
  fs::path Script(const std::string& name, const std::string& body) const {
    fs::path path = folder_.Write(
        name,
        fmt::format("#!/bin/sh\ncd '{}'\n{}\n", folder_.path().string(), body));
    fs::permissions(path, fs::perms::owner_all);
    return path;
  }

  // Waits for a script to write a whole line there.
  std::string Await(const std::string& name) const {
    const auto deadline = Supervisor::Clock::now() + kLong;
    std::string text;
    while (!text.ends_with('\n') && Supervisor::Clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      text = ReadFile(folder_.path() / name).value_or("");
    }
    return std::string(Trimmed(text));
  }

  // A scheduler that says it is ready and, on a signal, takes a moment to stop.
  void WriteScheduler(int exit_code) const {
    Script("quire-scheduler",
           fmt::format(
               "trap 'sleep 0.1; echo scheduler >> ended; exit {}' TERM INT\n"
               "echo \"$2\" > address; echo here:1 > /dev/fd/$4{}",
               exit_code, kIdle));
  }

  absl::StatusOr<std::unique_ptr<LocalServer>> StartServer(int ranks) const {
    return LocalServer::Start({.model = {"m"}, .scheduler = {.tp = ranks}},
                              folder_.path());
  }

  // A worker whose Nth life is the Nth of `lives`, which may call `heartbeat
  // STAGE MILLISECONDS`.
  void WriteWorker(const std::vector<std::string>& lives) const {
    std::string body =
        "fd=$4; heartbeat() { echo \"0 $1 $2\" > /dev/fd/$fd; }\n"
        "echo life >> lives\ncase $(wc -l < lives) in\n";
    for (size_t i = 0; i < lives.size(); ++i) {
      body += fmt::format("{}) {};;\n", i + 1, lives[i]);
    }
    Script("quire-worker", body + "esac");
  }

  // How the worker that is not replaced ends.
  ChildExit LastExitOfAPool() const {
    const auto supervisor = Supervisor::Create().value();
    return WorkerPool::Start(supervisor.get(), folder_.path(),
                             {.model = {"m"}, .scheduler = "h:1"}, {0, 0})
        .value()
        ->Wait()
        .exit;
  }

  TempFolder folder_;
  sigset_t mask_{};
};

TEST_F(SupervisorTest, ReportsHowEachChildEnds) {
  ASSERT_OK_AND_ASSIGN(auto supervisor, Supervisor::Create());
  ASSERT_OK(supervisor->Start({"one", Script("a", "exit $1"), {"7"}}));
  EXPECT_TRUE(
      FailsWith(supervisor->Wait().exit.AsError(), "one exited with code 7"));
  ASSERT_OK(supervisor->Start({"two", Script("b", "kill -KILL $$")}));
  EXPECT_TRUE(FailsWith(supervisor->Wait().exit.AsError(),
                        "two was killed by signal 9"));
  EXPECT_TRUE(
      FailsWith(supervisor->Start({"three", folder_.path() / "lost"}), "lost"));
  EXPECT_FALSE(supervisor->has_children());
}

TEST_F(SupervisorTest, KillsAChildThatIgnoresTheRequestToStop) {
  ASSERT_OK_AND_ASSIGN(auto supervisor, Supervisor::Create());
  ASSERT_OK(supervisor->Start(
      {"deaf", Script("a", "trap '' INT; echo $$ > pid; exec sleep 600")}));
  const pid_t pid = std::stoi(Await("pid"));
  EXPECT_NE(getpgid(pid), getpgrp());
  EXPECT_EQ(getsid(pid), getsid(0));
  EXPECT_TRUE(FailsWith(supervisor->Stop(std::chrono::milliseconds(50)),
                        "deaf had not stopped"));
  EXPECT_FALSE(supervisor->has_children());
}

TEST_F(SupervisorTest, AChildDiesWithASupervisorThatIsKilled) {
  // The child alone ends up holding this pipe open.
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const FileDescriptor read_end(ends[0]);
  const fs::path script = Script("a", "echo yes > started; exec sleep 60");
  const pid_t parent = fork();
  ASSERT_GE(parent, 0);
  if (parent == 0) {
    const auto supervisor = Supervisor::Create();
    if (supervisor.ok() && (*supervisor)->Start({"child", script}).ok()) {
      (*supervisor)->Wait();
    }
    _exit(1);
  }
  close(ends[1]);
  EXPECT_EQ(Await("started"), "yes");
  kill(parent, SIGKILL);
  waitpid(parent, nullptr, 0);
  pollfd closed{read_end.get(), POLLIN, 0};
  EXPECT_EQ(poll(&closed, 1, 30'000), 1);
}

TEST_F(SupervisorTest, ServerStopsItsSchedulerFirst) {
  WriteScheduler(0);
  // A signal would end these before their last line.
  Script("quire-worker",
         "echo \"$*\" | sed 's/-fd [0-9]*/-fd N/' > \"worker$#\"\n"
         "until [ -e ended ]; do sleep 0.02; done\n"
         "sleep 0.1; echo worker >> ended");
  ASSERT_OK_AND_ASSIGN(auto server, StartServer(2));
  EXPECT_EQ(server->WaitUntilReady().value(), "here:1");
  EXPECT_TRUE(Await("address").starts_with("fd:"));
  const std::string address(SplitAt(Await("worker7"), " ").at(1));
  EXPECT_TRUE(address.starts_with("unix-abstract:"));
  EXPECT_EQ(Await("worker7"),
            "--scheduler " + address + " --local-ranks 2 --pulse-fd N m");
  EXPECT_EQ(Await("worker11"),
            "--scheduler " + address +
                " --rank 1 --local-ranks 2 --pulse-fd N --cuda-device 1 m");

  raise(SIGTERM);
  EXPECT_OK(server->Watch());
  EXPECT_EQ(server->stop_signal(), SIGTERM);
  raise(SIGTERM);  // As when both the process and its group are signalled.
  EXPECT_OK(server->Stop());
  EXPECT_EQ(Await("ended"), "scheduler\nworker\nworker");
}

TEST_F(SupervisorTest, ServerReportsAFailureDuringShutdown) {
  WriteScheduler(23);
  Script("quire-worker", "exec sleep 600");
  ASSERT_OK_AND_ASSIGN(auto server, StartServer(1));
  ASSERT_OK(server->WaitUntilReady());
  EXPECT_TRUE(FailsWith(server->Stop(), "quire-scheduler exited with code 23"));
}

TEST_F(SupervisorTest, ServerStopsTheOthersWhenAWorkerThatNeverServedDies) {
  WriteScheduler(0);
  Script("quire-worker", "until [ -e fail ]; do sleep 0.02; done; exit 1");
  ASSERT_OK_AND_ASSIGN(auto server, StartServer(1));
  ASSERT_OK(server->WaitUntilReady());
  folder_.Write("fail", "");
  EXPECT_TRUE(
      FailsWith(server->Watch(), "quire-worker (rank 0) exited with code 1"));
  EXPECT_EQ(Await("ended"), "scheduler");
}

TEST_F(SupervisorTest, ServerBlamesASchedulerThatReleasedItsWorkersAndFailed) {
  WriteScheduler(1);
  Script("quire-worker", "until [ -e released ]; do sleep 0.02; done");
  ASSERT_OK_AND_ASSIGN(auto server, StartServer(1));
  ASSERT_OK(server->WaitUntilReady());
  folder_.Write("released", "");
  EXPECT_TRUE(FailsWith(server->Watch(), "quire-scheduler exited with code 1"));
}

TEST_F(SupervisorTest, ServerThatIsNeverReadyFailsOrCanBeStopped) {
  Script("quire-worker", "exec sleep 600");
  Script("quire-scheduler", "exit 1");
  ASSERT_OK_AND_ASSIGN(auto failing, StartServer(1));
  EXPECT_TRUE(FailsWith(failing->WaitUntilReady(), "quire-scheduler exited"));

  Script("quire-scheduler", "exec sleep 600");
  ASSERT_OK_AND_ASSIGN(auto loading, StartServer(1));
  raise(SIGINT);
  EXPECT_EQ(loading->WaitUntilReady().value(), std::nullopt);
  EXPECT_OK(loading->Stop());
}

TEST_F(SupervisorTest, ReplacesASilentSchedulerOnItsPortsButNotItsModel) {
  Script("quire-worker", "exec sleep 600");
  Script("quire-scheduler",
         "if [ $3 = --ready-fd ]; then\n"
         "  echo h:11 h:12 > /dev/fd/$4; echo 0 starting 1 one > /dev/fd/$6\n"
         "else\n"
         "  echo \"$*\" > again; echo 0 starting 60000 two > /dev/fd/$6\n"
         "fi; exec sleep 600");
  ASSERT_OK_AND_ASSIGN(
      auto server,
      LocalServer::Start({.model = {"m"}, .commit = "abc"}, folder_.path()));
  ASSERT_OK(server->WaitUntilReady());
  EXPECT_TRUE(FailsWith(server->Watch(), "the files of m have changed"));
  EXPECT_TRUE(Await("again").starts_with("--revision abc "));
  EXPECT_TRUE(Await("again").ends_with(" --grpc-port 11 --http-port 12 m"));
}

TEST_F(SupervisorTest, GivesUpOnASchedulerThatFreezesBeforeItIsReady) {
  Script("quire-worker", "exec sleep 600");
  Script("quire-scheduler", "echo 0 starting 1 > /dev/fd/$6; kill -STOP $$");
  ASSERT_OK_AND_ASSIGN(auto server, StartServer(1));
  EXPECT_TRUE(FailsWith(server->WaitUntilReady(), "scheduler was frozen"));
}

TEST_F(SupervisorTest, ReplacesARankThatHasServedUntilItIsDismissed) {
  WriteWorker({"heartbeat serving 60000; exit 1", "kill -KILL $$",
               "heartbeat serving 1; kill -STOP $$", "exit 1",
               "heartbeat serving 60000; exit 0",
               "heartbeat dismissed 60000; exit 42"});
  EXPECT_EQ(LastExitOfAPool().code, 42);
}

TEST_F(SupervisorTest, GivesUpOnARankWhoseReplacementsCannotStart) {
  WriteWorker({"heartbeat serving 60000; exit 1", "exit 11", "exit 12",
               "exit 13", "exit 14", "heartbeat dismissed 60000"});
  EXPECT_EQ(LastExitOfAPool().code, 14);
}

TEST_F(SupervisorTest, AnApiKeyTravelsInTheSchedulersEnvironmentAlone) {
  unsetenv("QUIRE_API_KEY");
  const std::string report =
      "echo \"$QUIRE_API_KEY|$*\" > $0.saw; exec sleep 600";
  Script("quire-scheduler", report);
  Script("quire-worker", report);
  ASSERT_OK_AND_ASSIGN(
      auto server,
      LocalServer::Start({.model = {"m"}, .scheduler = {.api_key = "hush"}},
                         folder_.path()));
  const std::string seen = Await("quire-scheduler.saw");
  EXPECT_EQ(seen.rfind("hush"), 0) << seen;
  EXPECT_TRUE(Await("quire-worker.saw").starts_with("|--scheduler"));
}

}  // namespace
}  // namespace quire::cli
