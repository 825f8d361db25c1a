// The random numbers for sampling. The generator has no state, so any back end
// can compute any draw, in any order.

#ifndef QUIRE_KERNELS_RANDOM_H_
#define QUIRE_KERNELS_RANDOM_H_

#include <array>
#include <cstdint>

namespace quire::kernels {

// The counter-based generator Philox4x32-10.
constexpr std::array<uint32_t, 4> Philox(uint64_t key,
                                         std::array<uint32_t, 4> counter) {
  auto key_low = static_cast<uint32_t>(key);
  auto key_high = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * counter[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * counter[2];
    counter = {static_cast<uint32_t>(second >> 32) ^ counter[1] ^ key_low,
               static_cast<uint32_t>(second),
               static_cast<uint32_t>(first >> 32) ^ counter[3] ^ key_high,
               static_cast<uint32_t>(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

// Returns the number in [0, 1) that selects the token at output `position`.
constexpr double UniformDraw(uint64_t seed, uint32_t choice_index,
                             uint32_t position) {
  const std::array<uint32_t, 4> words =
      Philox(seed, {position, choice_index, 0, 0});
  const uint64_t bits = uint64_t{words[0]} << 32 | words[1];
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_RANDOM_H_
