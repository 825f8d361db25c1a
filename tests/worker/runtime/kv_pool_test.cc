#include "worker/runtime/kv_pool.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "kernels/reference/reference_backend.h"
#include "tests/support/status_matchers.h"

namespace quire::worker {
namespace {

constexpr kernels::KvShape kShape = {kernels::DType::kF16, 4, 2, 8};
constexpr int kLayerBytes = 256;
constexpr CacheSpec kFull = CacheSpec::Full();
constexpr CacheSpec kWindow = CacheSpec::Window(8);

std::vector<LayerConfig> Layers(int sliding, int full) {
  std::vector<LayerConfig> layers(sliding, {.cache = kWindow});
  layers.resize(sliding + full);
  return layers;
}

TEST(KvLayoutTest, RealModelsHaveFewGroups) {
  struct Case {
    int sliding, full, groups, size;
  };
  const std::vector<Case> cases = {
      {15, 3, 6, 3},                    // Gemma 3 270M
      {22, 4, 7, 4},                    // 1B
      {29, 5, 7, 5},                    // 4B
      {40, 8, 6, 8},                    // 12B
      {52, 10, 7, 10},                  // 27B
      {32, 0, 1, 32},                   // Mistral 7B
      {0, 30, 1, 30},  {16, 12, 7, 4},  // Few enough without padding.
      {25, 11, 10, 4},  // Groups of 11 would pad 25 layers to 33.
      {27, 1, 28, 1},   // Padding would double what grows with the context.
  };
  for (const Case& each : cases) {
    const auto layout = KvLayout::Of(Layers(each.sliding, each.full), kShape);
    EXPECT_EQ(layout.groups.size(), each.groups) << each.sliding;
    EXPECT_EQ(layout.BlockBytes(), each.size * kLayerBytes) << each.sliding;
  }
}

TEST(KvLayoutTest, EveryLayerIsInOneGroupOfItsTypeAndLittleIsPadding) {
  for (int sliding = 0; sliding <= 64; ++sliding) {
    for (int full = 1; full <= 24; ++full) {
      const std::vector<LayerConfig> layers = Layers(sliding, full);
      const auto layout = KvLayout::Of(layers, kShape);
      std::set<int32_t> seen;
      for (const CacheGroup& group : layout.groups) {
        for (const int32_t layer : group.layers) {
          ASSERT_EQ(layers.at(layer).cache, group.spec);
          ASSERT_TRUE(seen.insert(layer).second);
        }
      }
      ASSERT_EQ(seen.size(), layers.size());
      for (const auto& [spec, count] :
           {std::pair(kFull, full), {kWindow, sliding}}) {
        const int room = layout.BlockBytes() / kLayerBytes *
                         std::ranges::count(layout.Specs(), spec);
        ASSERT_LE(6 * room, 7 * count) << sliding << " + " << full;
      }
    }
  }
}

TEST(KvPoolTest, GroupsAreEqualAndABlockHoldsOneGroupContiguously) {
  const std::vector<LayerConfig> layers = {{kWindow}, {kWindow}, {kFull},
                                           {kWindow}, {kWindow}, {kFull}};
  const KvLayout layout = KvLayout::Of(layers, kShape);
  EXPECT_EQ(layout.Specs(), std::vector({kFull, kWindow, kWindow}));
  EXPECT_EQ(layout.BlockBytes(), 2 * 256);

  const auto backend = kernels::MakeReferenceBackend();
  ASSERT_OK_AND_ASSIGN(const KvPool pool, KvPool::Create(layout, 3, *backend));
  const auto keys = [&](int layer) {
    return static_cast<char*>(pool.caches()[layer].view.keys);
  };
  const std::vector<int> groups = {1, 1, 0, 2, 2, 0};
  const std::vector<int> offsets = {0, 256, 0, 0, 256, 256};
  for (int i = 0; i < 6; ++i) {
    EXPECT_EQ(pool.caches()[i].group, groups[i]);
    EXPECT_EQ(keys(i) - keys(0), offsets[i]);
    EXPECT_EQ(pool.caches()[i].view.block_stride, 256);
  }
  EXPECT_TRUE(FailsWith(KvPool::Create(layout, 0, *backend), "0 blocks"));
}

TEST(KvPoolTest, EachGroupHasItsOwnShapeAndABlockHoldsTheLargest) {
  const KvLayout layout = {{{kFull, {kernels::DType::kF16, 4, 2, 24}, {0}},
                            {kWindow, kShape, {1, 2}}}};
  EXPECT_EQ(layout.BlockBytes(), 3 * kLayerBytes);
  const auto backend = kernels::MakeReferenceBackend();
  ASSERT_OK_AND_ASSIGN(const KvPool pool, KvPool::Create(layout, 3, *backend));
  const auto caches = pool.caches();
  EXPECT_EQ(caches[0].view.shape.head_dim, 24);
  EXPECT_EQ(caches[2].view.shape.head_dim, 8);
  EXPECT_EQ(static_cast<char*>(caches[2].view.keys) -
                static_cast<char*>(caches[0].view.keys),
            kLayerBytes);
}

TEST(KvPoolTest, AShortGroupLeavesTheEndOfItsBlocksUnused) {
  const KvLayout layout = KvLayout::Of(Layers(22, 4), kShape);
  EXPECT_EQ(layout.BlockBytes(), 4 * 256);
  const auto backend = kernels::MakeReferenceBackend();
  ASSERT_OK_AND_ASSIGN(const KvPool pool, KvPool::Create(layout, 3, *backend));
  ASSERT_EQ(pool.caches().size(), 26);
  for (int i = 0; i < 26; ++i) {
    const LayerCache& cache = pool.caches()[i];
    const int place = (i < 22 ? i : i - 22) % 4;
    EXPECT_EQ(cache.group, i < 22 ? 1 + i / 4 : 0) << i;
    EXPECT_EQ(cache.first_of_group, place == 0) << i;
    EXPECT_EQ(static_cast<char*>(cache.view.keys) -
                  static_cast<char*>(pool.caches()[0].view.keys),
              place * 256)
        << i;
  }
}

}  // namespace
}  // namespace quire::worker
