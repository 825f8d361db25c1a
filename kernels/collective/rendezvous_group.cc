#include "kernels/collective/rendezvous_group.h"

#include "common/status.h"

namespace quire::kernels {

// On the wire, an offer is a status code in one byte, then data or a message.
absl::StatusOr<std::vector<std::string>> RendezvousGroup::AllGather(
    const absl::StatusOr<std::string>& offer) {
  std::string bytes(1, static_cast<char>(offer.status().code()));
  bytes += offer.ok() ? *offer : MessageOf(offer.status());

  absl::StatusOr<std::vector<std::string>> offers = rendezvous_(bytes);
  if (offers.ok() && std::ssize(*offers) != num_ranks_) {
    offers = Internal("the rendezvous gave {} offers for {} ranks",
                      offers->size(), num_ranks_);
  }
  broken_ = !offers.ok();
  if (broken_) return offers;

  for (int rank = 0; rank < num_ranks_; ++rank) {
    std::string& text = (*offers)[rank];
    const auto code = static_cast<absl::StatusCode>(text[0]);
    text.erase(0, 1);
    if (code != absl::StatusCode::kOk) {
      return ErrorMaker{code}("rank {}: {}", rank, text);
    }
  }
  return offers;
}

absl::Status RendezvousGroup::Agree(const absl::Status& outcome) {
  return (outcome.ok() ? AllGather(std::string()) : AllGather(outcome))
      .status();
}

}  // namespace quire::kernels
