#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_POST_PROCESSOR_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_POST_PROCESSOR_H_

#include <vector>

#include "absl/status/statusor.h"
#include "common/json/reader.h"
#include "common/step/ids.h"

namespace quire::scheduler {

// The "post_processor" of a tokenizer.json: the special tokens around one text.
struct PostProcessor {
  static absl::StatusOr<PostProcessor> FromJson(const JsonReader& json);

  std::vector<TokenId> before;
  std::vector<TokenId> after;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_POST_PROCESSOR_H_
