#include "worker/model/checkpoint/weights_hasher.h"

#include <string_view>
#include <utility>
#include <vector>

#include "common/crypto/content_hash.h"
#include "common/rounding.h"
#include "fmt/format.h"

namespace quire::worker {
namespace {

// Threads hash a tensor in pieces of this size. Changing it changes every
// model's hash.
constexpr size_t kPieceBytes = 256 << 10;

}  // namespace

WeightsHasher::WeightsHasher(const Checkpoint& checkpoint, int threads)
    : checkpoint_(checkpoint), pool_(threads) {
  // Allocate the hashes now. Later they would fragment the scratch memory that
  // packing frees after each matrix, and the next matrix would need new pages.
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    hashes_[name].piece_hashes.resize(
        DivideUp(tensor.bytes.size(), kPieceBytes) * kContentHashDigits);
  }
}

void WeightsHasher::Add(std::span<const std::string> names) {
  std::vector<std::pair<std::string_view, char*>> pieces;
  for (const std::string& name : names) {
    Hashes& hashes = hashes_.at(name);
    if (std::exchange(hashes.done, true)) continue;
    const auto stored = checkpoint_.tensors().at(name).bytes;
    const std::string_view bytes(reinterpret_cast<const char*>(stored.data()),
                                 stored.size());
    for (size_t i = 0; i * kPieceBytes < bytes.size(); ++i) {
      pieces.emplace_back(bytes.substr(i * kPieceBytes, kPieceBytes),
                          &hashes.piece_hashes[i * kContentHashDigits]);
    }
  }
  pool_.ForEach(static_cast<int>(pieces.size()), [&pieces](int index, int) {
    const auto [bytes, hash] = pieces[index];
    ContentHash(bytes).copy(hash, kContentHashDigits);
  });
}

std::string WeightsHasher::Finish() {
  std::string listing;
  for (const auto& [name, tensor] : checkpoint_.tensors()) {
    if (!hashes_.at(name).done) {
      Add({&name, 1});
      checkpoint_.DropPages(tensor);
    }
    listing += fmt::format("{}:{} {} [{}] {}\n", name.size(), name,
                           tensor.type_name, fmt::join(tensor.shape, ","),
                           hashes_.at(name).piece_hashes);
  }
  return ContentHash(listing);
}

}  // namespace quire::worker
