#include "worker/model/weights_hasher.h"

#include <string_view>
#include <utility>

#include "common/crypto/content_hash.h"
#include "common/rounding.h"
#include "fmt/format.h"

namespace quire::worker {
namespace {

// Threads share a tensor in pieces. Another size gives every model a new hash.
constexpr size_t kPieceBytes = 256 << 10;

}  // namespace

void WeightsHasher::Add(std::span<const std::string> names) {
  std::vector<std::pair<std::string_view, std::string*>> pieces;
  for (const std::string& name : names) {
    const auto stored = checkpoint_.tensors().at(name).bytes;
    const std::string_view bytes(reinterpret_cast<const char*>(stored.data()),
                                 stored.size());
    const auto [entry, is_new] =
        hashes_.try_emplace(name, DivideUp(bytes.size(), kPieceBytes));
    if (!is_new) continue;
    for (size_t i = 0; i < entry->second.size(); ++i) {
      pieces.emplace_back(bytes.substr(i * kPieceBytes, kPieceBytes),
                          &entry->second[i]);
    }
  }
  pool_.ForEach(static_cast<int>(pieces.size()), [&pieces](int index, int) {
    *pieces[index].second = ContentHash(pieces[index].first);
  });
}

std::string WeightsHasher::Finish() {
  std::string listing;
  for (const auto& [name, tensor] : checkpoint_.tensors()) {
    if (!hashes_.contains(name)) {
      Add({&name, 1});
      checkpoint_.DropPages(tensor);
    }
    listing += fmt::format("{}:{} {} [{}] {}\n", name.size(), name,
                           tensor.type_name, fmt::join(tensor.shape, ","),
                           fmt::join(hashes_.at(name), ""));
  }
  return ContentHash(listing);
}

}  // namespace quire::worker
