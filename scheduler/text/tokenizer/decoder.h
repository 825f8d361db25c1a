#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_DECODER_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_DECODER_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/json/reader.h"

namespace quire::scheduler {

// What a decoder removes from the start of the whole text.
struct LeadingStrip {
  char character = ' ';
  int count = 0;  // The maximum number of `character` to remove.
};

// The "decoder" of a tokenizer.json, in a form that can stream: each token has
// its own bytes, and only the start of the text is a special case. A chain that
// does not fit this form is refused. Thread-safe.
class Decoder {
 public:
  using Step = std::function<absl::Status(std::string& token, bool is_first,
                                          size_t max_bytes)>;

  static absl::StatusOr<Decoder> FromJson(const JsonReader& json);

  // Returns the bytes for the spelling `token`. They may be partial characters.
  absl::StatusOr<std::string> Decode(std::string token, bool is_first) const;

  LeadingStrip leading_strip() const { return leading_strip_; }

 private:
  // How far the chain has gone in joining tokens.
  enum class Stage { kTokens, kBytes, kFused };

  absl::Status Add(const std::string& type, const JsonReader& json,
                   Stage& stage);
  absl::Status AddStrip(const JsonReader& json, Stage stage);

  std::vector<Step> steps_;
  LeadingStrip leading_strip_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_DECODER_H_
