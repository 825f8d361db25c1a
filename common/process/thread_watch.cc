#include "common/process/thread_watch.h"

#include <pthread.h>
#include <unistd.h>

#include <utility>
#include <vector>

#include "common/mutex.h"
#include "common/status.h"

namespace quire {
namespace {

using std::chrono::nanoseconds;
using std::chrono::seconds;

struct Registry {
  Mutex mutex;
  std::vector<WatchedThread*> threads ABSL_GUARDED_BY(mutex);
};

// Never destroyed: threads may end while the process exits.
Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

nanoseconds Read(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

}  // namespace

WatchedThread::WatchedThread(const char* name) : name_(name) {
  pthread_getcpuclockid(pthread_self(), &cpu_clock_);
  if (gettid() != getpid()) pthread_setname_np(pthread_self(), name);
  Registry& registry = TheRegistry();
  const MutexLock lock(registry.mutex);
  registry.threads.push_back(this);
}

WatchedThread::~WatchedThread() {
  Registry& registry = TheRegistry();
  const MutexLock lock(registry.mutex);
  std::erase(registry.threads, this);
}

absl::Status WatchedThread::CheckAll(const ThreadLimits& limits) {
  Registry& registry = TheRegistry();
  const MutexLock lock(registry.mutex);
  absl::Status status;
  for (WatchedThread* thread : registry.threads) {
    status.Update(thread->Check(limits));
  }
  return status;
}

absl::Status WatchedThread::Check(const ThreadLimits& limits) {
  const nanoseconds cpu = Read(cpu_clock_);
  const bool has_run = std::exchange(cpu_at_check_, cpu) != cpu;
  const bool has_beaten = has_beaten_.exchange(false);
  if (has_beaten) cpu_at_beat_ = cpu;
  silent_for_ =
      has_beaten || has_run ? seconds(0) : silent_for_ + kHeartbeatPeriod;
  if (silent_for_ >= limits.silence) {
    return Unavailable("the thread \"{}\" is frozen", name_);
  }
  if (cpu - cpu_at_beat_ >= limits.work) {
    return Unavailable("the thread \"{}\" is stuck in a loop", name_);
  }
  return absl::OkStatus();
}

}  // namespace quire
