#include "scheduler/text/tokenizer/tokenizer_config.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <utility>

#include "common/files.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::scheduler {
namespace {

// Special tokens that the vocabulary lacks get their ids in this order.
constexpr std::array<std::string_view, 7> kStandardNames = {
    "bos_token", "eos_token", "unk_token", "sep_token",
    "pad_token", "cls_token", "mask_token"};

struct SpecialTokens {
  // A token with no content is one that a file has set to null.
  std::map<std::string, AddedToken, std::less<>> named;
  std::vector<AddedToken> unnamed;
};

// Returns an empty object if there is no such file.
absl::StatusOr<JsonReader> LoadObject(ModelFiles& files,
                                      const std::string& name) {
  QUIRE_ASSIGN_OR_RETURN(const auto path, files.Find(name));
  QUIRE_ASSIGN_OR_RETURN(JsonReader json, path ? JsonReader::Load(*path)
                                               : JsonReader::Parse("{}", name));
  if (!json.is_object()) return json.Error("must hold an object");
  return json;
}

absl::StatusOr<std::vector<JsonReader>> ElementsIfAny(const JsonReader& list) {
  if (list.missing()) return std::vector<JsonReader>();
  return list.Elements();
}

// Reads a string, or an object whose "content" is the string.
absl::StatusOr<AddedToken> ReadSpecialToken(const JsonReader& json) {
  if (json.is_object()) {
    return ReadAddedToken(json, /*special_by_default=*/true);
  }
  QUIRE_ASSIGN_OR_RETURN(std::string content, json.AsOr<std::string>(""));
  return AddedToken{.content = std::move(content), .special = true};
}

absl::Status ReadNamedTokens(const JsonReader& object, std::string_view suffix,
                             SpecialTokens& tokens) {
  if (!object.is_object()) return absl::OkStatus();
  QUIRE_ASSIGN_OR_RETURN(const auto fields, object.Fields());
  for (const auto& [name, value] : fields) {
    // Booleans such as "add_bos_token" have the suffix too, but are not tokens.
    const bool is_token =
        value.missing() || value.is_string() || value.Contains("content");
    if (!name.ends_with(suffix) || !is_token) continue;
    QUIRE_ASSIGN_OR_RETURN(tokens.named[name], ReadSpecialToken(value));
  }
  return absl::OkStatus();
}

// Names that `tokens` already has are replaced.
absl::Status ReadSpecialTokens(const JsonReader& file, SpecialTokens& tokens) {
  JsonReader extra = file["extra_special_tokens"];
  QUIRE_RETURN_IF_ERROR(ReadNamedTokens(file, "_token", tokens));
  QUIRE_RETURN_IF_ERROR(ReadNamedTokens(extra, "", tokens));
  QUIRE_RETURN_IF_ERROR(
      ReadNamedTokens(file["model_specific_special_tokens"], "", tokens));
  if (extra.is_object() || extra.size() == 0) {
    // The older field is read only if no other has given a list.
    if (!tokens.unnamed.empty()) return absl::OkStatus();
    extra = file["additional_special_tokens"];
  }
  QUIRE_ASSIGN_OR_RETURN(const auto entries, ElementsIfAny(extra));
  for (const JsonReader& entry : entries) {
    QUIRE_ASSIGN_OR_RETURN(tokens.unnamed.emplace_back(),
                           ReadSpecialToken(entry));
  }
  return absl::OkStatus();
}

void SetSpecialTokens(SpecialTokens tokens, TokenizerConfig& config) {
  // Take `eos_token` before adding the class's defaults, since the model may
  // not end its turn with the default one.
  if (tokens.named.contains("eos_token")) {
    config.eos_token = tokens.named["eos_token"].content;
  }
  if (config.tokenizer_class) {
    for (const auto& [name, content] :
         *config.tokenizer_class->default_tokens.object()) {
      tokens.named.try_emplace(
          name, AddedToken{.content = *content.string(), .special = true});
    }
  }
  std::vector<std::pair<std::string, AddedToken>> named(tokens.named.begin(),
                                                        tokens.named.end());
  std::ranges::stable_sort(named, {}, [](const auto& entry) {
    return std::ranges::find(kStandardNames, entry.first);
  });
  Json::Object variables;
  for (auto& [name, token] : named) {
    if (token.content.empty()) continue;
    variables.emplace_back(name, token.content);
    token.special = true;
    config.special_tokens.push_back(std::move(token));
  }
  config.named_tokens = std::move(variables);
  config.special_tokens.insert(config.special_tokens.end(),
                               tokens.unnamed.begin(), tokens.unnamed.end());
}

std::set<std::string> ContentsOf(const std::vector<AddedToken>& tokens) {
  std::set<std::string> contents;
  for (const AddedToken& token : tokens) contents.insert(token.content);
  return contents;
}

absl::Status ReadDecoderList(const JsonReader& list, TokenizerConfig& config) {
  QUIRE_ASSIGN_OR_RETURN(const auto entries, list.Fields());
  for (const auto& [key, entry] : entries) {
    const std::optional<TokenId> id = ParseNumber<TokenId>(key);
    if (!id) return entry.Error("must have an id as its key");
    QUIRE_ASSIGN_OR_RETURN(config.listed_tokens[*id], ReadAddedToken(entry));
  }
  return absl::OkStatus();
}

absl::Status ReadAddedTokensFile(ModelFiles& files, TokenizerConfig& config) {
  QUIRE_ASSIGN_OR_RETURN(const JsonReader file,
                         LoadObject(files, "added_tokens.json"));
  QUIRE_ASSIGN_OR_RETURN(const auto entries, file.Fields());
  const std::set<std::string> specials = ContentsOf(config.special_tokens);
  for (const auto& [content, entry] : entries) {
    QUIRE_ASSIGN_OR_RETURN(const TokenId id, entry.As<TokenId>());
    const bool special = specials.contains(content);
    config.listed_tokens[id] = {
        .content = content, .special = special, .normalized = !special};
  }
  return absl::OkStatus();
}

absl::Status ReadTokens(ModelFiles& files, const JsonReader& json,
                        TokenizerConfig& config) {
  const JsonReader list = json["added_tokens_decoder"];
  config.list_is_complete = !list.missing();
  SpecialTokens tokens;
  QUIRE_RETURN_IF_ERROR(ReadSpecialTokens(json, tokens));
  if (!config.list_is_complete) {
    QUIRE_ASSIGN_OR_RETURN(const JsonReader map,
                           LoadObject(files, "special_tokens_map.json"));
    QUIRE_RETURN_IF_ERROR(ReadSpecialTokens(map, tokens));
  }
  SetSpecialTokens(std::move(tokens), config);
  return config.list_is_complete ? ReadDecoderList(list, config)
                                 : ReadAddedTokensFile(files, config);
}

absl::Status ReadSettings(const JsonReader& json, TokenizerConfig& config) {
  QUIRE_ASSIGN_OR_RETURN(config.split_special_tokens,
                         json["split_special_tokens"].AsOr(false));
  QUIRE_ASSIGN_OR_RETURN(config.chat_control_tokens,
                         json["chat_control_tokens"].AsList<std::string>());
  config.chat_template = json["chat_template"];
  if (const JsonReader others = json["fast_tokenizer_files"];
      others.size() > 0) {
    return others.Error("is not supported");
  }
  const JsonReader clean_up = json
      ["clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_"
       "output"];
  QUIRE_ASSIGN_OR_RETURN(const bool cleans_up, clean_up.AsOr(false));
  return cleans_up ? clean_up.Error("is not supported") : absl::OkStatus();
}

absl::Status NoTokenizer(ModelFiles& files) {
  return NotFound(
      "{}. To make one from a tokenizer's other files, run in Python: "
      "transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained("
      "FOLDER)",
      MessageOf(files.Require("tokenizer.json").status()));
}

// Returns whether there is a tokenizer.json. Tools that use transformers' slow
// tokenizers save only a byte-level vocabulary and its merges.
absl::StatusOr<bool> ReadVocabulary(ModelFiles& files,
                                    TokenizerConfig& config) {
  QUIRE_ASSIGN_OR_RETURN(const auto whole, files.Find("tokenizer.json"));
  if (whole) {
    config.tokenizer_path = *whole;
    QUIRE_ASSIGN_OR_RETURN(config.tokenizer_json, ReadFile(*whole));
    return true;
  }
  QUIRE_ASSIGN_OR_RETURN(const auto vocab_path, files.Find("vocab.json"));
  if (!vocab_path) return NoTokenizer(files);
  QUIRE_ASSIGN_OR_RETURN(const auto merges_path, files.Require("merges.txt"));
  QUIRE_ASSIGN_OR_RETURN(const std::string vocab_text, ReadFile(*vocab_path));
  QUIRE_ASSIGN_OR_RETURN(const std::string merges_text, ReadFile(merges_path));
  QUIRE_ASSIGN_OR_RETURN(Json vocab,
                         Json::Parse(vocab_text, vocab_path->string()));
  const std::vector<std::string_view> lines = SplitAt(merges_text, "\r\n");
  Json json = Json::Object{{"decoder", Json::Object{{"type", "ByteLevel"}}}};
  json.Set("model",
           Json::Object{{"vocab", std::move(vocab)},
                        {"merges", Json::Array(lines.begin(), lines.end())}});
  config.tokenizer_json = json.Dump();
  config.tokenizer_path = vocab_path->string() + " with merges.txt";
  return false;
}

// Files from transformers 5 on are taken to have the right pattern.
absl::StatusOr<bool> FixesMistralRegex(const JsonReader& model_config,
                                       const JsonReader& json) {
  QUIRE_ASSIGN_OR_RETURN(const bool asked,
                         json["fix_mistral_regex"].AsOr(false));
  const auto text = [&](std::string_view name) {
    return model_config[name].As<std::string>().value_or("");
  };
  return asked && text("model_type") == "mistral" &&
         text("transformers_version") < "5";
}

}  // namespace

absl::StatusOr<TokenizerConfig> TokenizerConfig::Load(ModelFiles& files) {
  TokenizerConfig config;
  QUIRE_ASSIGN_OR_RETURN(const JsonReader model_config,
                         LoadObject(files, "config.json"));
  QUIRE_ASSIGN_OR_RETURN(const JsonReader json,
                         LoadObject(files, "tokenizer_config.json"));
  QUIRE_ASSIGN_OR_RETURN(const bool is_whole, ReadVocabulary(files, config));
  QUIRE_ASSIGN_OR_RETURN(
      config.tokenizer_class,
      ChooseTokenizerClass(model_config, json, config.tokenizer_json));
  QUIRE_ASSIGN_OR_RETURN(config.fix_mistral_regex,
                         FixesMistralRegex(model_config, json));
  QUIRE_RETURN_IF_ERROR(ReadTokens(files, json, config));
  QUIRE_RETURN_IF_ERROR(ReadSettings(json, config));
  const std::string* bos = config.named_tokens["bos_token"].string();
  if (bos != nullptr && config.tokenizer_class &&
      config.tokenizer_class->adds_bos == true) {
    config.added_before = *bos;
  }
  if (is_whole) return config;
  if (!config.tokenizer_class) return NoTokenizer(files);
  for (const auto& [name, added] :
       {std::pair<std::string, std::string*>("bos_token", &config.added_before),
        {"eos_token", &config.added_after}}) {
    QUIRE_ASSIGN_OR_RETURN(const bool adds, json["add_" + name].AsOr(false));
    const std::string* token = config.named_tokens[name].string();
    if (adds && token != nullptr) *added = *token;
  }
  return config;
}

absl::StatusOr<std::vector<AddedToken>> TokenizerConfig::AddedTokensFor(
    const JsonReader& json) const {
  std::vector<AddedToken> tokens;
  std::map<TokenId, AddedToken> listed = listed_tokens;
  QUIRE_ASSIGN_OR_RETURN(const auto entries,
                         ElementsIfAny(json["added_tokens"]));
  for (const JsonReader& entry : entries) {
    QUIRE_ASSIGN_OR_RETURN(const AddedToken token, ReadAddedToken(entry));
    if (!tokenizer_class) tokens.push_back(token);
    if (list_is_complete || entry["id"].missing()) continue;
    QUIRE_ASSIGN_OR_RETURN(const TokenId id, entry["id"].As<TokenId>());
    listed[id] = token;
  }
  std::set<std::string_view> named;
  if (const Json::Object* names = named_tokens.object()) {
    for (const auto& entry : *names) named.insert(*entry.second.string());
  }
  for (auto& [id, token] : listed) {
    token.special |= named.contains(token.content);
    tokens.push_back(token);
  }
  std::set<std::string> known = ContentsOf(tokens);
  const bool resets = tokenizer_class && tokenizer_class->resets_special_tokens;
  for (const AddedToken& token : special_tokens) {
    if (resets) {
      tokens.push_back({.content = token.content, .special = true});
    } else if (known.insert(token.content).second) {
      tokens.push_back(token);
    }
  }
  return tokens;
}

}  // namespace quire::scheduler
