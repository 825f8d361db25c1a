#ifndef QUIRE_KERNELS_LIBRARY_VERSIONED_H_
#define QUIRE_KERNELS_LIBRARY_VERSIONED_H_

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string_view>

#include "common/status.h"
#include "kernels/library/quire_attention.h"

namespace quire::kernels::library {

// Each struct's size in API version 1, which must be accepted for ever.
template <typename T>
inline constexpr size_t kVersion1Size = 0;
template <>
inline constexpr size_t kVersion1Size<QuireKvCache> = 104;
template <>
inline constexpr size_t kVersion1Size<QuireContextOptions> = 40;
template <>
inline constexpr size_t kVersion1Size<QuireBatch> = 88;
template <>
inline constexpr size_t kVersion1Size<QuireRun> = 304;
template <>
inline constexpr size_t kVersion1Size<QuireAppend> = 88;
template <>
inline constexpr size_t kVersion1Size<QuireMerge> = 208;
template <>
inline constexpr size_t kVersion1Size<QuirePageLists> = 48;

// Copies a caller's struct of any version. Fields that the caller lacks become
// zero, and fields that this version lacks must be zero.
template <typename T>
absl::StatusOr<T> ReadVersioned(std::string_view name, const T* given) {
  static_assert(kVersion1Size<T> > 0 && kVersion1Size<T> <= sizeof(T));
  constexpr size_t kMaxSize = 4096;
  if (given == nullptr) return InvalidArgument("{} is null", name);
  const size_t size = given->struct_size;
  if (size < kVersion1Size<T> || size > kMaxSize) {
    return InvalidArgument("struct_size of {} is {}; set it to its sizeof, {}",
                           name, size, sizeof(T));
  }
  const size_t known = std::min(size, sizeof(T));
  const char* const bytes = reinterpret_cast<const char*>(given);
  if (std::any_of(bytes + known, bytes + size, [](char c) { return c != 0; })) {
    return InvalidArgument("{} sets a field that API version {} lacks", name,
                           QUIRE_ATTENTION_API_VERSION);
  }
  T copy = {};
  std::memcpy(&copy, given, known);
  return copy;
}

}  // namespace quire::kernels::library

#endif  // QUIRE_KERNELS_LIBRARY_VERSIONED_H_
