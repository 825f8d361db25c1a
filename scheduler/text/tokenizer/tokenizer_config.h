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

// A default-constructed config leaves tokenizer.json as it is.
struct TokenizerConfig {
  // Reads tokenizer_config.json, special_tokens_map.json, added_tokens.json and
  // config.json. A file that does not parse is an error.
  static absl::StatusOr<TokenizerConfig> Load(ModelFiles& files);

  // Returns the tokens in the order in which they are added, without ids.
  // `json` is the parsed `tokenizer_json`.
  absl::StatusOr<std::vector<AddedToken>> AddedTokensFor(
      const JsonReader& json) const;

  // The text of tokenizer.json, or an equivalent made from vocab.json and
  // merges.txt. Parsing it is slow, and so is left to the caller.
  std::string tokenizer_json;
  std::string tokenizer_path;  // For errors.
  std::optional<TokenizerClass> tokenizer_class;
  // Added tokens by the id in the files, which decides only their order.
  std::map<TokenId, AddedToken> listed_tokens;
  // Whether `listed_tokens` comes from "added_tokens_decoder". A tokenizer
  // class then ignores the added tokens of tokenizer.json.
  bool list_is_complete = false;
  std::vector<AddedToken> special_tokens;
  Json named_tokens;      // Such as {"bos_token": "<s>"}, for templates.
  std::string eos_token;  // Empty unless the files themselves name one.
  bool split_special_tokens = false;
  bool fix_mistral_regex = false;
  // If not empty, these replace the post-processor's tokens around a prompt.
  std::string added_before;
  std::string added_after;
  std::optional<JsonReader> chat_template;
  // Extra control tokens, which a template's source does not spell out.
  std::vector<std::string> chat_control_tokens;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKENIZER_CONFIG_H_
