#ifndef QUIRE_TESTS_FUZZ_HEAP_METER_H_
#define QUIRE_TESTS_FUZZ_HEAP_METER_H_

#include <cstdint>

namespace quire::fuzz {

// Measures this thread's use of the heap while it exists, through ASan's
// allocator. A thread may have one at a time.
class HeapMeter {
 public:
  HeapMeter();
  HeapMeter(const HeapMeter&) = delete;
  ~HeapMeter();

  // The most that has been allocated, less what had been freed by then.
  int64_t peak_bytes() const { return peak_bytes_; }

 private:
  static void Count(int64_t bytes);

  int64_t bytes_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace quire::fuzz

#endif  // QUIRE_TESTS_FUZZ_HEAP_METER_H_
