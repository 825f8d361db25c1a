#include "common/crypto/content_hash.h"

#include <xxhash.h>
#ifdef __x86_64__
// Makes the calls below use the widest vectors that the processor has.
#include <xxh_x86dispatch.h>
#endif

#include "fmt/core.h"

namespace quire {

std::string ContentHash(std::string_view bytes) {
  // xxHash picks its SIMD code on the first long input, without a lock, so that
  // call is made once here.
  [[maybe_unused]] static const XXH128_hash_t first =
      XXH3_128bits(std::string(1024, '\0').data(), 1024);
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
#ifdef __x86_64__
  // xxHash leaves the upper halves of the vector registers in use, which
  // halves the speed of this thread's SSE code, such as packing, from then on.
  if (__builtin_cpu_supports("avx")) asm volatile("vzeroupper");
#endif
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace quire
