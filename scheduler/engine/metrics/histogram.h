#ifndef QUIRE_SCHEDULER_ENGINE_METRICS_HISTOGRAM_H_
#define QUIRE_SCHEDULER_ENGINE_METRICS_HISTOGRAM_H_

#include <initializer_list>
#include <vector>

#include "prometheus/client_metric.h"
#include "prometheus/counter.h"

namespace quire::scheduler {

// A thread-safe, lock-free histogram. prometheus::Histogram shares a mutex
// between Observe and Collect, so a scraper that was descheduled would stall a
// step.
//
// Buckets and count always agree; the sum may be off by observations under way.
class Histogram {
 public:
  // `bounds` must ascend. One more bucket counts values above the last bound.
  Histogram(std::initializer_list<double> bounds)
      : bounds_(bounds), counts_(bounds.size() + 1) {}

  void Observe(double value);
  prometheus::ClientMetric Collect() const;

 private:
  const std::vector<double> bounds_;
  std::vector<prometheus::Counter> counts_;
  prometheus::Counter sum_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_METRICS_HISTOGRAM_H_
