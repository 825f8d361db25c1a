#include "kernels/cpu/attention/split_prefetcher.h"

#include <algorithm>

#include "common/rounding.h"

namespace quire::kernels {

void SplitFetcher::Start(const KvCacheView& cache, const KvSplit& split) {
  Stop();
  num_stretches_ = 0;
  lines_ = 0;
  // A strided cache's lines are read twice: to be copied, and in a product.
  pace_ = cache.order == KvOrder::kCpuTiles ? kLine : kLine / 2;
  if (split.range.empty()) return;
  ListStretches(cache, split);
  ShareAmongStreams();
}

void SplitFetcher::ListStretches(const KvCacheView& cache,
                                 const KvSplit& split) {
  KeyRange range = split.range;
  if (cache.order == KvOrder::kCpuTiles) {
    range = {RoundDown(range.begin, kKvTile), RoundUp(range.end, kKvTile)};
  }
  const KvShape& shape = cache.shape;
  const int size = SizeOf(shape.dtype);
  const auto address = [size](const void* base, int64_t offset) {
    return reinterpret_cast<uintptr_t>(base) + offset * size;
  };
  const int64_t stride = cache.token_stride * size;
  const int64_t bytes = shape.value_dim() * size;
  BlockCursor at(cache, split, range.begin);
  for (int left = range.end - range.begin; left > 0;) {
    const int rows = std::min(at.left_in_block(), left);
    const int64_t offset = cache.Offset(at.block(), at.token(), split.head);
    AddRows(address(cache.keys, offset), rows, stride, bytes);
    if (shape.latent()) {
      AddRows(address(cache.rotary_keys,
                      cache.RotaryOffset(at.block(), at.token())),
              rows, cache.rotary_token_stride * size,
              shape.rotary_key_dim() * size);
    } else {
      AddRows(address(cache.values, offset), rows, stride, bytes);
    }
    at.Advance(rows);
    left -= rows;
  }
}

void SplitFetcher::AddRows(uintptr_t first, int rows, int64_t stride,
                           int64_t bytes) {
  // Tiles of V follow those of K.
  if (stride == bytes && num_stretches_ > 0) {
    Stretch& last = stretches_[num_stretches_ - 1];
    if (last.first + last.lines * kLine == first) {
      const int64_t lines = DivideUp(rows * bytes, kLine);
      last.lines += lines;
      lines_ += lines;
      return;
    }
  }
  // A block begins with a walk of the page tables, which holds up its stream.
  // Begun here, the walks of a whole split overlap.
  FetchLine(reinterpret_cast<const void*>(first));
  if (stride == bytes) {
    bytes *= rows;
    rows = 1;
  }
  for (int i = 0; i < rows; ++i, first += stride) {
    const int64_t lines = DivideUp(first % kLine + bytes, kLine);
    stretches_[num_stretches_++] = {RoundDown(first, kLine), lines};
    lines_ += lines;
  }
}

void SplitFetcher::ShareAmongStreams() {
  // Streams that are level in their pages come slower. An odd number of
  // quarter pages from each to the next keeps all four apart.
  constexpr int kQuarterPage = 1024 / kLine;
  int64_t share = DivideUp(lines_, kStreams);
  if (share > 4 * kQuarterPage && share % (2 * kQuarterPage) == 0) {
    share += kQuarterPage;
  }

  int stretch[kStreams];
  int64_t done[kStreams];  // Lines of that stretch.
  for (int s = 0; s < kStreams; ++s) {
    stretch[s] = s == 0 ? 0 : stretch[s - 1];
    done[s] = s == 0 ? 0 : done[s - 1] + share;
    while (stretch[s] < num_stretches_ &&
           done[s] >= stretches_[stretch[s]].lines) {
      done[s] -= stretches_[stretch[s]++].lines;
    }
  }
  const int pairs_per_line = pace_ == kLine ? kStreams / 2 : kStreams;
  while (share > 0) {
    Run& run = runs_[num_runs_++];
    int64_t lines = share;
    for (int s = 0; s < kStreams; ++s) {
      if (stretch[s] == num_stretches_) {
        run.next[s] = run.next[0];  // It has finished, unlike the first.
        continue;
      }
      run.next[s] = stretches_[stretch[s]].first + done[s] * kLine;
      lines = std::min(lines, stretches_[stretch[s]].lines - done[s]);
    }
    run.pairs = lines * pairs_per_line;
    share -= lines;
    for (int s = 0; s < kStreams && stretch[s] < num_stretches_; ++s) {
      done[s] += lines;
      if (done[s] < stretches_[stretch[s]].lines) continue;
      done[s] = 0;
      ++stretch[s];
    }
  }
}

}  // namespace quire::kernels
