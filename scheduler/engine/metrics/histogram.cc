#include "scheduler/engine/metrics/histogram.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace quire::scheduler {

void Histogram::Observe(double value) {
  if (!std::isfinite(value)) return;  // The sum would never recover.
  const auto bound = std::lower_bound(bounds_.begin(), bounds_.end(), value);
  counts_[bound - bounds_.begin()].Increment();
  sum_.Increment(value);
}

prometheus::ClientMetric Histogram::Collect() const {
  prometheus::ClientMetric metric;
  prometheus::ClientMetric::Histogram& out = metric.histogram;
  out.bucket.reserve(counts_.size());
  for (size_t i = 0; i < counts_.size(); ++i) {
    out.sample_count += static_cast<uint64_t>(counts_[i].Value());
    out.bucket.push_back(
        {out.sample_count, i < bounds_.size()
                               ? bounds_[i]
                               : std::numeric_limits<double>::infinity()});
  }
  out.sample_sum = sum_.Value();
  return metric;
}

}  // namespace quire::scheduler
