#ifndef QUIRE_SCHEDULER_ENGINE_METRICS_PAGE_H_
#define QUIRE_SCHEDULER_ENGINE_METRICS_PAGE_H_

#include <string>
#include <vector>

#include "prometheus/metric_family.h"
#include "scheduler/engine/metrics/histogram.h"

namespace quire::scheduler {

// The metric families of one scrape:
//
//   page.Gauge("quire_kv_blocks", "Blocks.").Add(7, {{"state", "free"}});
class Page {
 public:
  // Values must be well-formed UTF-8.
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  // Each of these starts a new metric family.
  Page& Gauge(const char* name, const char* help);
  Page& Counter(const char* name, const char* help);

  // Adds a series to the last family.
  Page& Add(double value, Labels labels = {});

  void AddHistogram(const char* name, const char* help,
                    const Histogram& histogram);

  std::string Text() const;

 private:
  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_METRICS_PAGE_H_
