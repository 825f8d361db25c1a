// transformers' tokenizer classes. Each takes the vocabulary, the merges and
// the post-processor from tokenizer.json, and brings the other stages itself.

#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKENIZER_CLASS_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKENIZER_CLASS_H_

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/json/reader.h"
#include "common/json/tree.h"

namespace quire::scheduler {

struct TokenizerClass {
  // "normalizer", "pre_tokenizer", "decoder" and the options of "model", as in
  // a tokenizer.json.
  Json stages;
  Json default_tokens;  // Such as {"bos_token": "<s>"}.
  // Whether every token that the files call special loses its other flags.
  bool resets_special_tokens = false;
  // If set, the file's post-processor is ignored too, and this says whether a
  // text starts with the BOS token.
  std::optional<bool> adds_bos;
};

// Returns the class that AutoTokenizer picks, or nothing if it uses
// tokenizer.json unchanged. The arguments are the model's config.json,
// tokenizer_config.json and the unparsed text of tokenizer.json.
absl::StatusOr<std::optional<TokenizerClass>> ChooseTokenizerClass(
    const JsonReader& model_config, const JsonReader& tokenizer_config,
    std::string_view tokenizer_json);

// The Split with which `fix_mistral_regex` replaces the first pre-tokenizer.
JsonReader MistralSplit();

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKENIZER_CLASS_H_
