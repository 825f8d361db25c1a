#include "common/grammar/matcher_cache.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <utility>

#include "absl/functional/function_ref.h"
#include "common/grammar/limits.h"
#include "common/grammar/watchdog.h"
#include "common/status.h"

namespace quire::grammar {
namespace {

constexpr size_t kCapacityBytes = size_t{128} << 20;

// llguidance does not say how much memory a matcher holds. The most intricate
// grammars fill half a kilobyte a microsecond, and a Checker bounds their size.
size_t EstimateBytes(std::chrono::nanoseconds compile_time) {
  const size_t microseconds = compile_time / std::chrono::microseconds(1);
  return std::clamp(512 * microseconds, size_t{128} << 10,
                    4 * kMaxMatcherBytes);
}

// Other threads' stacks depend on `ulimit -s`.
absl::Status RunOnLargeStack(absl::FunctionRef<void()> function) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 2 * kMaxStackBytes);
  const auto run = [](void* argument) -> void* {
    (*static_cast<absl::FunctionRef<void()>*>(argument))();
    return nullptr;
  };
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run, &function);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    return ResourceExhausted("cannot start a thread to compile the grammar");
  }
  pthread_join(thread, nullptr);
  return absl::OkStatus();
}

}  // namespace

MatcherCache::MatcherCache(Vocabulary vocabulary)
    : vocabulary_(std::move(vocabulary)), compiled_(kCapacityBytes) {}

std::optional<Matcher> MatcherCache::Find(std::string_view key) {
  const auto found = compiled_.Find(key);
  if (!found) return std::nullopt;
  return (*found)->Clone();
}

absl::StatusOr<Matcher> MatcherCache::Get(std::string_view key,
                                          const std::string& grammar) {
  if (std::optional<Matcher> found = Find(key)) return *std::move(found);
  absl::StatusOr<Matcher> matcher;
  size_t bytes = 0;
  QUIRE_RETURN_IF_ERROR(RunOnLargeStack([&] {
    matcher = Matcher::Compile(vocabulary_, grammar);
    bytes = EstimateBytes(ThreadCpuTime());
  }));
  if (!matcher.ok()) return matcher;
  const auto kept = std::make_shared<const Matcher>(*std::move(matcher));
  compiled_.Insert(key, kept, bytes);
  return kept->Clone();
}

}  // namespace quire::grammar
