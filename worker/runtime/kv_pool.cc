#include "worker/runtime/kv_pool.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "common/rounding.h"
#include "common/status.h"
#include "kernels/kv_range.h"

namespace quire::worker {
namespace {

// Each group costs a sequence a block table, and a step an attention plan. Up
// to this many groups, saving that cost is not worth wasting any memory.
constexpr int32_t kFewGroups = 8;
// Padding may add one layer for every so many real layers of a spec.
constexpr int32_t kLayersPerPad = 6;

// `counts` has the number of layers of each cache spec.
int32_t GroupSize(const std::vector<int32_t>& counts) {
  int32_t exact = 0;
  for (const int32_t count : counts) exact = std::gcd(exact, count);
  if (std::reduce(counts.begin(), counts.end()) <= kFewGroups * exact) {
    return exact;
  }
  int32_t size = *std::min_element(counts.begin(), counts.end());
  const auto wastes_much = [&size](int32_t count) {
    return (RoundUp(count, size) - count) * kLayersPerPad > count;
  };
  while (std::any_of(counts.begin(), counts.end(), wastes_much)) --size;
  return size;
}

}  // namespace

KvLayout KvLayout::Of(std::span<const LayerConfig> layers,
                      const kernels::KvShape& shape) {
  std::map<CacheSpec, std::vector<int32_t>> by_spec;
  for (int32_t i = 0; i < std::ssize(layers); ++i) {
    by_spec[layers[i].cache].push_back(i);
  }
  std::vector<int32_t> counts;
  counts.reserve(by_spec.size());
  for (const auto& [spec, members] : by_spec)
    counts.push_back(std::ssize(members));
  const int32_t group_size = GroupSize(counts);
  KvLayout layout;
  for (const auto& [spec, members] : by_spec) {
    for (int32_t i = 0; i < std::ssize(members); ++i) {
      if (i % group_size == 0) layout.groups.push_back({spec, shape});
      layout.groups.back().layers.push_back(members[i]);
    }
  }
  return layout;
}

int64_t KvLayout::BlockBytes() const {
  int64_t bytes = 0;
  for (const CacheGroup& group : groups) {
    bytes =
        std::max(bytes, std::ssize(group.layers) * group.shape.BlockBytes());
  }
  return bytes;
}

std::vector<CacheSpec> KvLayout::Specs() const {
  std::vector<CacheSpec> specs;
  specs.reserve(groups.size());
  for (const CacheGroup& group : groups) specs.push_back(group.spec);
  return specs;
}

absl::StatusOr<KvPool> KvPool::Create(const KvLayout& layout,
                                      int32_t num_blocks,
                                      kernels::Backend& backend) {
  const std::string what = fmt::format("a KV pool of {} blocks of {} bytes",
                                       num_blocks, layout.BlockBytes());
  int64_t bytes = 0;
  if (num_blocks < 1 ||
      __builtin_mul_overflow(layout.BlockBytes(), num_blocks, &bytes)) {
    return InvalidArgument("there cannot be {}", what);
  }
  auto memory = backend.Allocate(bytes);
  if (!memory.ok()) return WithContext(memory.status(), what);

  KvPool pool;
  pool.memory_ = *std::move(memory);
  if (std::ranges::any_of(layout.groups, [](const CacheGroup& group) {
        return kernels::HasNarrowRange(group.shape.dtype);
      })) {
    QUIRE_ASSIGN_OR_RETURN(pool.saturated_, backend.Allocate(sizeof(uint64_t)));
    QUIRE_RETURN_IF_ERROR(pool.ClearSaturated(backend));
  }
  for (int32_t group = 0; group < std::ssize(layout.groups); ++group) {
    const auto& [spec, shape, layers] = layout.groups[group];
    if (layers.back() >= std::ssize(pool.caches_)) {
      pool.caches_.resize(layers.back() + 1);
    }
    for (int32_t i = 0; i < std::ssize(layers); ++i) {
      std::byte* base = pool.memory_.get() + i * shape.BlockBytes();
      pool.caches_[layers[i]] = {
          .view = backend.ViewKvCache(shape, base, layout.BlockBytes()),
          .group = group,
          .first_of_group = i == 0,
          .saturated = kernels::DataOf<uint64_t>(pool.saturated_)};
    }
  }
  return pool;
}

absl::Status KvPool::ClearSaturated(kernels::Device& device) {
  const uint64_t zero = 0;
  if (saturated_) device.Upload(&zero, sizeof(zero), saturated_.get());
  return device.Wait();
}

}  // namespace quire::worker
