#include "worker/model/forward/matrix_arena.h"

#include <algorithm>

#include "common/status.h"

namespace quire::worker {
namespace {

int64_t BytesOf(const kernels::MatrixView& view) {
  return view.rows * view.stride * SizeOf(view.dtype);
}

}  // namespace

absl::Status MatrixArena::Allocate(
    std::initializer_list<kernels::MatrixView*> views) {
  for (kernels::MatrixView* view : views) {
    if (BytesOf(*view) == 0) continue;
    QUIRE_ASSIGN_OR_RETURN(memory_.emplace_back(),
                           device_.Allocate(BytesOf(*view)));
    view->data = memory_.back().get();
  }
  return absl::OkStatus();
}

absl::Status MatrixArena::Clear(const kernels::MatrixView& view) {
  const int64_t bytes = BytesOf(view);
  const std::vector<std::byte> zeros(std::min<int64_t>(bytes, 1 << 20));
  for (int64_t done = 0; done < bytes; done += std::ssize(zeros)) {
    device_.Upload(zeros.data(), std::min(bytes - done, std::ssize(zeros)),
                   static_cast<std::byte*>(view.data) + done);
  }
  return device_.Wait();
}

}  // namespace quire::worker
