#include "worker/model/checkpoint/weights_hasher.h"

#include <set>

#include "tests/support/status_matchers.h"
#include "tests/worker/tiny_model.h"

namespace quire::worker {
namespace {

using Tensors = std::map<std::string, TinyTensor>;

// `first` is added before the rest.
std::string HashOf(const Tensors& tensors, int threads = 1,
                   const std::vector<std::string>& first = {}) {
  const TempFolder folder;
  folder.Write("config.json", "{}");
  folder.Write("model.safetensors", SafetensorsBytes(tensors));
  const auto files = ModelFiles::Open(folder.path()).value();
  const Checkpoint checkpoint = Checkpoint::Open(*files).value();
  WeightsHasher hasher(checkpoint, threads);
  hasher.Add(first);
  return hasher.Finish();
}

// The large one is several pieces, and ends within one.
Tensors TwoTensors() {
  return {{"a", {{2, 3}, {1, 2, 3, 4, 5, 6}}},
          {"large", {{200'000}, std::vector<float>(200'000, 1)}}};
}

TEST(WeightsHasherTest, ThreadsAndOrderChangeNothing) {
  EXPECT_EQ(HashOf(TwoTensors(), 3, {"large", "a", "large"}),
            HashOf(TwoTensors()));
}

TEST(WeightsHasherTest, EveryPartOfEveryTensorCounts) {
  std::vector<Tensors> variants(7, TwoTensors());
  variants[1]["large"].values[0] = 2;
  variants[2]["large"].values[65'536] = 2;
  variants[3]["large"].values.back() = 2;
  variants[4]["a"].shape = {3, 2};
  variants[5]["a"].type = "I32";
  variants[6]["b"] = variants[6].extract("a").mapped();
  std::set<std::string> hashes;
  for (const Tensors& tensors : variants) hashes.insert(HashOf(tensors));
  EXPECT_EQ(hashes.size(), variants.size());
}

}  // namespace
}  // namespace quire::worker
