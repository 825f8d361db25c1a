#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_PRE_TOKENIZER_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_PRE_TOKENIZER_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/json/reader.h"
#include "scheduler/text/tokenizer/components.h"

namespace quire::scheduler {

// The "pre_tokenizer" of a tokenizer.json: cuts text into the words within
// which tokens merge. Thread-safe.
class PreTokenizer {
 public:
  // Splits or rewrites a non-empty fragment, and gives the sink each result.
  using Step = std::function<absl::Status(Fragment, WorkMeter&, FragmentSink)>;

  // `first`, if given, is a Split that replaces the first component.
  static absl::StatusOr<PreTokenizer> FromJson(
      const JsonReader& json, std::optional<JsonReader> first = {});

  // Calls `sink` with each word in turn. None is empty.
  absl::Status Split(Fragment fragment, WorkMeter& meter,
                     FragmentSink sink) const {
    return RunFrom(0, fragment, meter, sink);
  }

  // What `byte` becomes in a word, wherever it stands. Empty if there is no
  // telling: it may be removed, or is only a part of a character.
  std::string SpellingOf(unsigned char byte) const;

 private:
  absl::Status RunFrom(size_t step, Fragment fragment, WorkMeter& meter,
                       FragmentSink sink) const;

  std::vector<Step> steps_;
  bool removes_text_ = false;
  bool replaces_spaces_ = false;
  int byte_levels_ = 0;  // How many steps apply ToByteLevel.
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_PRE_TOKENIZER_H_
