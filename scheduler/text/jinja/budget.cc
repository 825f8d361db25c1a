#include "scheduler/text/jinja/budget.h"

#include "common/status.h"
#include "scheduler/text/jinja/error.h"

namespace quire::scheduler::jinja {
namespace {

constexpr int kMaxLevels = 1000;
// Optimised code reaches kMaxLevels long before this; instrumented code, with
// far larger frames, might not.
constexpr uintptr_t kMaxStackBytes = 2 << 20;

// What the allocator adds to each block.
constexpr size_t kOverheadBytes = 16;

thread_local Budget* current = nullptr;

// Stacks grow downwards on every platform that we build for.
uintptr_t StackPosition() {
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
}

[[noreturn]] void OutOfMemory() {
  throw LimitError("the template takes more memory than the limit");
}

// The meter keeps its error, for Template to return.
void Obey(const absl::Status& metered) {
  if (!metered.ok()) throw LimitError("the meter stopped the template");
}

}  // namespace

Budget::Budget(int64_t steps, int64_t bytes, WorkMeter& meter)
    : max_steps_(steps),
      max_bytes_(bytes),
      stack_start_(StackPosition()),
      charge_(meter) {
  QUIRE_CHECK(current == nullptr);
  current = this;
}

Budget::~Budget() {
  kept_.clear();
  current = nullptr;
}

void Budget::Spend(size_t steps) {
  Budget& budget = *current;
  if (steps > static_cast<size_t>(budget.max_steps_ - budget.steps_)) {
    throw LimitError(
        fmt::format("the template takes too long: the limit is {} steps",
                    budget.max_steps_));
  }
  budget.steps_ += static_cast<int64_t>(steps);
  Obey(budget.charge_.meter().Spend(steps));
}

void* Budget::Allocate(size_t bytes) {
  if (bytes > static_cast<size_t>(current->max_bytes_ - current->bytes_)) {
    OutOfMemory();
  }
  SpendOnBytes(bytes);
  Obey(current->charge_.Add(bytes + kOverheadBytes));
  void* memory = operator new(bytes);
  current->bytes_ += static_cast<int64_t>(bytes);
  return memory;
}

void Budget::Free(void* memory, size_t bytes) {
  current->bytes_ -= static_cast<int64_t>(bytes);
  current->charge_.Remove(bytes + kOverheadBytes);
  operator delete(memory);
}

void Budget::Keep(std::shared_ptr<void> object) {
  if (current->kept_.empty() || current->kept_.back() != object) {
    current->kept_.push_back(std::move(object));
  }
}

void Budget::SetLine(int line) { current->line_ = line; }

Budget::Level::Level() {
  Spend();
  if (current->levels_ == kMaxLevels ||
      StackPosition() + kMaxStackBytes < current->stack_start_) {
    throw LimitError("the template recurses too deeply: past the depth limit");
  }
  ++current->levels_;
}

Budget::Level::~Level() { --current->levels_; }

size_t RepeatedSize(size_t size, int64_t count) {
  if (count <= 0 || size == 0) return 0;
  if (static_cast<size_t>(count) > (size_t{1} << 40) / size) OutOfMemory();
  return size * count;
}

}  // namespace quire::scheduler::jinja
