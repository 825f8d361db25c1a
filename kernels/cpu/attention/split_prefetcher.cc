#include "kernels/cpu/attention/split_prefetcher.h"

#include <algorithm>

#include "common/rounding.h"

namespace quire::kernels {

void SplitPrefetcher::Start(const KvCacheView& cache, const KvSplit& split) {
  Stop();
  num_extents_ = 0;
  lines_ = 0;
  // A strided cache takes twice the steps: both the copy and a product read it.
  advance_ = cache.order == KvOrder::kCpuTiles ? kLine : kLine / 2;
  if (split.range.empty()) return;
  ListExtents(cache, split);
  ShareAmongStreams();
}

void SplitPrefetcher::ListExtents(const KvCacheView& cache,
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

void SplitPrefetcher::AddRows(uintptr_t first, int rows, int64_t stride,
                              int64_t bytes) {
  // Extend the last extent if this one follows it, as V tiles follow K tiles.
  if (stride == bytes && num_extents_ > 0) {
    Extent& last = extents_[num_extents_ - 1];
    if (last.first + last.lines * kLine == first) {
      const int64_t lines = DivideUp(rows * bytes, kLine);
      last.lines += lines;
      lines_ += lines;
      return;
    }
  }
  // A block's first access misses the TLB, which would stall its stream.
  // Touching every block here overlaps the page walks of the whole split.
  PrefetchLine(reinterpret_cast<const void*>(first));
  if (stride == bytes) {
    bytes *= rows;
    rows = 1;
  }
  for (int i = 0; i < rows; ++i, first += stride) {
    const int64_t lines = DivideUp(first % kLine + bytes, kLine);
    extents_[num_extents_++] = {RoundDown(first, kLine), lines};
    lines_ += lines;
  }
}

void SplitPrefetcher::ShareAmongStreams() {
  // Streams at the same offset within their pages are slower. Spacing them by
  // an odd number of quarter pages keeps all four at different offsets.
  constexpr int kQuarterPage = 1024 / kLine;
  int64_t share = DivideUp(lines_, kStreams);
  if (share > 4 * kQuarterPage && share % (2 * kQuarterPage) == 0) {
    share += kQuarterPage;
  }

  int extent[kStreams];
  int64_t done[kStreams];  // Lines already covered in that extent.
  for (int s = 0; s < kStreams; ++s) {
    extent[s] = s == 0 ? 0 : extent[s - 1];
    done[s] = s == 0 ? 0 : done[s - 1] + share;
    while (extent[s] < num_extents_ && done[s] >= extents_[extent[s]].lines) {
      done[s] -= extents_[extent[s]++].lines;
    }
  }
  const int pairs_per_line = advance_ == kLine ? kStreams / 2 : kStreams;
  while (share > 0) {
    Run& run = runs_[num_runs_++];
    int64_t lines = share;
    for (int s = 0; s < kStreams; ++s) {
      if (extent[s] == num_extents_) {
        run.next[s] = run.next[0];  // A finished stream repeats stream 0.
        continue;
      }
      run.next[s] = extents_[extent[s]].first + done[s] * kLine;
      lines = std::min(lines, extents_[extent[s]].lines - done[s]);
    }
    run.pairs = lines * pairs_per_line;
    share -= lines;
    for (int s = 0; s < kStreams && extent[s] < num_extents_; ++s) {
      done[s] += lines;
      if (done[s] < extents_[extent[s]].lines) continue;
      done[s] = 0;
      ++extent[s];
    }
  }
}

}  // namespace quire::kernels
