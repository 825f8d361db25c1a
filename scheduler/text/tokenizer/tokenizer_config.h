// What a model's folder says about its tokenizer beyond tokenizer.json, read as
// transformers' AutoTokenizer reads it.

#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKENIZER_CONFIG_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKENIZER_CONFIG_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/hub/model_files.h"
#include "common/json/reader.h"
#include "common/json/tree.h"
#include "scheduler/text/tokenizer/added_tokens.h"
#include "scheduler/text/tokenizer/tokenizer_class.h"

namespace quire::scheduler {

// The default leaves tokenizer.json as it is.
struct TokenizerConfig {
  // From tokenizer_config.json, special_tokens_map.json, added_tokens.json and
  // config.json. A file that does not parse is an error.
  static absl::StatusOr<TokenizerConfig> Load(ModelFiles& files);

  // These take the parsed `tokenizer_json`.

  // Its "normalizer", "pre_tokenizer", "decoder" and options of "model", or
  // what takes their place.
  JsonReader StagesFor(const JsonReader& json) const;
  // What replaces the first component of that "pre_tokenizer", if anything.
  std::optional<JsonReader> FirstPreTokenizerFor(const JsonReader& json) const;
  // In the order in which they are added, with no ids yet.
  absl::StatusOr<std::vector<AddedToken>> AddedTokensFor(
      const JsonReader& json) const;

  // The text of tokenizer.json, or its like for vocab.json and merges.txt. It
  // is slow to parse, so that is left for later.
  std::string tokenizer_json;
  std::string tokenizer_path;  // For errors.
  std::optional<TokenizerClass> tokenizer_class;
  // By the id that the files give them, which only decides their order.
  std::map<TokenId, AddedToken> listed_tokens;
  // Whether that is "added_tokens_decoder", which hides tokenizer.json's own
  // tokens from a class.
  bool list_is_complete = false;
  std::vector<AddedToken> special_tokens;
  Json named_tokens;      // Such as {"bos_token": "<s>"}, for templates.
  std::string eos_token;  // Empty unless the files themselves name one.
  bool split_special_tokens = false;
  bool fix_mistral_regex = false;
  // In place of a post-processor: the tokens that go round a raw prompt.
  std::string added_before;
  std::string added_after;
  std::optional<JsonReader> chat_template;
  // Added tokens that a template writes in ways that cannot be seen.
  std::vector<std::string> chat_control_tokens;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKENIZER_CONFIG_H_
