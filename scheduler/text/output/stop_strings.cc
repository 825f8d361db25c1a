#include "scheduler/text/output/stop_strings.h"

#include <algorithm>

namespace quire::scheduler {

StopStringFilter::Needle::Needle(const std::string& stop)
    : text(stop), border(stop.size() + 1) {
  for (size_t size = 2; size <= text.size(); ++size) {
    border[size] = Advance(border[size - 1], text[size - 1]);
  }
}

uint32_t StopStringFilter::Needle::Advance(uint32_t matched, char byte) const {
  while (matched > 0 && text[matched] != byte) matched = border[matched];
  return text[matched] == byte ? matched + 1 : 0;
}

StopStringFilter::StopStringFilter(std::span<const std::string> stops)
    : needles_(
          std::make_shared<std::vector<Needle>>(stops.begin(), stops.end())),
      matched_(stops.size()) {}

uint32_t StopStringFilter::Advance(char byte) {
  uint32_t completed = 0;
  for (size_t i = 0; i < matched_.size(); ++i) {
    const Needle& needle = (*needles_)[i];
    matched_[i] = needle.Advance(matched_[i], byte);
    if (matched_[i] == needle.text.size()) {
      completed = std::max(completed, matched_[i]);
      matched_[i] = needle.border.back();
    }
  }
  return completed;
}

bool StopStringFilter::Add(std::string_view text, bool may_stop,
                           std::string& passed) {
  if (matched_.empty()) {
    passed += text;
    return false;
  }
  for (const char byte : text) {
    held_ += byte;
    const uint32_t completed = Advance(byte);
    if (completed > 0 && may_stop) {
      found_ = held_.substr(held_.size() - completed);
      held_.erase(held_.size() - completed);
      Flush(passed);
      return true;
    }
  }
  const size_t safe =
      held_.size() - *std::max_element(matched_.begin(), matched_.end());
  passed.append(held_, 0, safe);
  held_.erase(0, safe);
  return false;
}

void StopStringFilter::Flush(std::string& passed) {
  passed += held_;
  held_.clear();
}

}  // namespace quire::scheduler
