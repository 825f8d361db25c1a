#include "tests/fuzz/heap_meter.h"

#include <algorithm>
#include <cstddef>

#include "common/status.h"

// Their header comes only with the sanitizers, which lint does not need.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
int __sanitizer_install_malloc_and_free_hooks(
    void (*on_malloc)(const volatile void*, size_t),
    void (*on_free)(const volatile void*));
int __sanitizer_get_ownership(const volatile void* memory);
size_t __sanitizer_get_allocated_size(const volatile void* memory);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace quire::fuzz {
namespace {

thread_local HeapMeter* meter = nullptr;

}  // namespace

HeapMeter::HeapMeter() {
  static const int hooks = __sanitizer_install_malloc_and_free_hooks(
      [](const volatile void* /*memory*/, size_t bytes) {
        if (meter != nullptr) Count(static_cast<int64_t>(bytes));
      },
      [](const volatile void* memory) {
        if (meter == nullptr || __sanitizer_get_ownership(memory) == 0) return;
        Count(-static_cast<int64_t>(__sanitizer_get_allocated_size(memory)));
      });
  QUIRE_CHECK(hooks > 0 && meter == nullptr);
  meter = this;
}

HeapMeter::~HeapMeter() { meter = nullptr; }

void HeapMeter::Count(int64_t bytes) {
  meter->bytes_ += bytes;
  meter->peak_bytes_ = std::max(meter->peak_bytes_, meter->bytes_);
}

}  // namespace quire::fuzz
