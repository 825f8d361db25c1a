#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_NORMALIZER_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_NORMALIZER_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/json/reader.h"
#include "scheduler/text/tokenizer/components.h"

namespace quire::scheduler {

// The "normalizer" of a tokenizer.json: rewrites text before it is split.
// Thread-safe.
class Normalizer {
 public:
  // Returns the new text, which it adds to `charge`. A step that drops the
  // beginning clears `starts_input`. A step may fail once the text is longer
  // than `max_bytes`.
  using Step = std::function<absl::StatusOr<std::string>(
      Fragment& fragment, size_t max_bytes, MemoryCharge& charge)>;

  static absl::StatusOr<Normalizer> FromJson(const JsonReader& json);

  // Calls `sink` once.
  absl::Status Apply(Fragment fragment, WorkMeter& meter,
                     FragmentSink sink) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_NORMALIZER_H_
