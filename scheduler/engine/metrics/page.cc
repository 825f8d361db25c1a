#include "scheduler/engine/metrics/page.h"

#include <utility>

#include "prometheus/text_serializer.h"

namespace quire::scheduler {

using prometheus::MetricType;

Page& Page::Gauge(const char* name, const char* help) {
  families_.push_back({name, help, MetricType::Gauge, {}});
  return *this;
}

Page& Page::Counter(const char* name, const char* help) {
  families_.push_back({name, help, MetricType::Counter, {}});
  return *this;
}

void Page::AddHistogram(const char* name, const char* help,
                        const Histogram& histogram) {
  families_.push_back(
      {name, help, MetricType::Histogram, {histogram.Collect()}});
}

Page& Page::Add(double value, Labels labels) {
  prometheus::MetricFamily& family = families_.back();
  prometheus::ClientMetric& series = family.metric.emplace_back();
  series.label = std::move(labels);
  (family.type == MetricType::Counter ? series.counter.value
                                      : series.gauge.value) = value;
  return *this;
}

std::string Page::Text() const {
  return prometheus::TextSerializer().Serialize(families_);
}

}  // namespace quire::scheduler
