// Bounds the time, memory and stack that a template takes.

#ifndef QUIRE_SCHEDULER_TEXT_JINJA_BUDGET_H_
#define QUIRE_SCHEDULER_TEXT_JINJA_BUDGET_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/work_meter.h"

namespace quire::scheduler::jinja {

// While one exists, its thread's work is charged to it. It is found through the
// thread, not passed, so that allocators can charge it and no code can forget
// to. It must outlive every value made under it.
class Budget {
 public:
  // A step takes about as long as evaluating one node of an expression.
  // All that is charged to the budget is also charged to `meter`.
  Budget(int64_t steps, int64_t bytes, WorkMeter& meter);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  static void Spend(size_t steps = 1);
  // For copying, comparing or searching text.
  static void SpendOnBytes(size_t bytes) { Spend(1 + bytes / 32); }
  // For looking at each of its characters.
  static void SpendOnCharacters(size_t bytes) { Spend(1 + bytes / 4); }

  static void* Allocate(size_t bytes);
  static void Free(void* memory, size_t bytes);

  // Keeps `object` until the budget ends. A mutable object could become part of
  // a reference cycle, so the budget owns it and values only point to it.
  static void Keep(std::shared_ptr<void> object);

  // The line of the template that an error is attributed to.
  static void SetLine(int line);
  int line() const { return line_; }

  // One level of recursion.
  class Level {
   public:
    Level();
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level();
  };

 private:
  const int64_t max_steps_;
  const int64_t max_bytes_;
  const uintptr_t stack_start_;
  MemoryCharge charge_;
  int64_t steps_ = 0;
  int64_t bytes_ = 0;
  int levels_ = 0;
  int line_ = 1;
  std::vector<std::shared_ptr<void>> kept_;
};

// Charges the memory, and the time to fill it.
template <typename T>
struct Metered {
  using value_type = T;

  Metered() = default;
  template <typename U>
  // NOLINTNEXTLINE(google-explicit-constructor): as allocators must convert.
  Metered(const Metered<U>& /*other*/) {}

  T* allocate(size_t count) {
    return static_cast<T*>(Budget::Allocate(count * sizeof(T)));
  }
  void deallocate(T* memory, size_t count) {
    Budget::Free(static_cast<void*>(memory), count * sizeof(T));
  }
  bool operator==(const Metered&) const = default;
};

template <typename T>
using Vector = std::vector<T, Metered<T>>;
using Text = std::basic_string<char, std::char_traits<char>, Metered<char>>;

template <typename T, typename... Args>
std::shared_ptr<T> MakeShared(Args&&... args) {
  return std::allocate_shared<T>(Metered<T>(), std::forward<Args>(args)...);
}

// The size of `count` copies, or of none if it is negative. Fails where no
// budget could hold them.
size_t RepeatedSize(size_t size, int64_t count);

}  // namespace quire::scheduler::jinja

#endif  // QUIRE_SCHEDULER_TEXT_JINJA_BUDGET_H_
