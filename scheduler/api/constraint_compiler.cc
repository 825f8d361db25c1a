#include "scheduler/api/constraint_compiler.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/error_details.h"
#include "scheduler/api/lease_meter.h"

namespace quire::scheduler {
namespace {

using Clock = std::chrono::steady_clock;

// The quick thread takes on no more than this.
constexpr size_t kQuickBytes = size_t{256} << 10;
// For all the checks of a grammar together. Each also has a limit on CPU time.
constexpr std::chrono::seconds kSlowTime{30};
// The memory of a job or of a cache entry, besides its text.
constexpr size_t kOverheadBytes = size_t{1} << 10;

// A LeaseMeter that also stops at a deadline.
class TimedMeter final : public LeaseMeter {
 public:
  TimedMeter(std::shared_ptr<Caller> caller, Clock::duration time,
             absl::Status lateness, const std::atomic<bool>& closed)
      : LeaseMeter(std::move(caller), "the grammar"),
        deadline_(Clock::now() + time),
        lateness_(std::move(lateness)),
        closed_(closed) {}

 private:
  absl::Status CheckWanted() const override {
    if (closed_) return ShuttingDown();
    return Clock::now() < deadline_ ? LeaseMeter::CheckWanted() : lateness_;
  }

  const Clock::time_point deadline_;
  const absl::Status lateness_;
  const std::atomic<bool>& closed_;
};

}  // namespace

struct ConstraintCompiler::Job {
  MemoryLease memory;
  GrammarBuilder builder;
  std::string key;
  Callback done;
};

ConstraintCompiler::ConstraintCompiler(ConstraintCompilerOptions options)
    : quick_time_(options.quick_time), cache_(options.cache_bytes) {}

ConstraintCompiler::~ConstraintCompiler() { Close(); }

void ConstraintCompiler::Compile(const std::shared_ptr<Caller>& caller,
                                 GrammarBuilder builder, Callback done) {
  std::string key =
      fmt::format("{}:{}", caller->client().tenant, builder.Fingerprint());
  if (auto known = cache_.Find(key)) return done(*std::move(known));
  MemoryLease memory(caller);
  const absl::Status fits =
      memory.Resize(kOverheadBytes + builder.bytes(), "the grammar");
  if (!fits.ok()) return done(fits);
  Lane& lane = builder.bytes() <= kQuickBytes ? quick_ : slow_;
  Post(lane, std::make_unique<Job>(Job{std::move(memory), std::move(builder),
                                       std::move(key), std::move(done)}));
}

void ConstraintCompiler::Close() {
  closed_ = true;
  quick_.queue.Close();
  slow_.queue.Close();
}

void ConstraintCompiler::Post(Lane& lane, std::unique_ptr<Job> job) {
  const ClientId client = job->memory.caller()->client();
  // Size says little about a grammar's time, so clients simply take turns.
  lane.queue.Post(
      client, /*bytes=*/1,
      [this, &lane, job = std::move(job)](const absl::Status& queued) mutable {
        Result result = queued.ok() ? Run(lane, *job) : queued;
        if (absl::IsDeadlineExceeded(result.status())) {
          return Post(slow_, std::move(job));
        }
        Callback done = std::move(job->done);
        job.reset();
        done(std::move(result));
      });
}

// Only the quick lane gives DEADLINE_EXCEEDED.
ConstraintCompiler::Result ConstraintCompiler::Run(Lane& lane, const Job& job) {
  // Requests with one new grammar often come together.
  if (auto known = cache_.Find(job.key)) return *std::move(known);
  const bool is_quick = &lane == &quick_;
  TimedMeter meter(
      job.memory.caller(), is_quick ? quick_time_ : kSlowTime,
      is_quick
          ? DeadlineExceeded("the grammar is slow")
          : InvalidArgument("the request's schemas take too long to compile"),
      closed_);
  const auto check = [&](const std::string& grammar) {
    QUIRE_RETURN_IF_ERROR(meter.Check());
    absl::Status status = lane.checker.Check(
        grammar, is_quick ? quick_time_ : grammar::Checker::kMaxCpuTime);
    if (is_quick || !absl::IsDeadlineExceeded(status)) return status;
    return InvalidArgument("{}", MessageOf(status));
  };
  QUIRE_RETURN_IF_ERROR(meter.Check());
  QUIRE_ASSIGN_OR_RETURN(std::string grammar, job.builder.Finish(check, meter));
  grammar.shrink_to_fit();
  const size_t bytes = kOverheadBytes + grammar.size();
  auto checked = std::make_shared<const CheckedGrammar>(
      CheckedGrammar{std::move(grammar), job.key});
  cache_.Insert(job.key, checked, bytes);
  return checked;
}

}  // namespace quire::scheduler
