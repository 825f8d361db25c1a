#include "scheduler/text/tokenizer/tokenizer_class.h"

#include <string>
#include <utility>

#include "common/status.h"

namespace quire::scheduler {
namespace {

using Object = Json::Object;

constexpr const char* kQwen2Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kQwen35Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kMistralWords =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kEndOfText = "<|endoftext|>";

Json Stage(const char* type, Object fields = {}) {
  fields.emplace_back("type", type);
  return fields;
}

Json SplitAtRegex(const char* regex) {
  return Stage("Split", {{"pattern", Object{{"Regex", regex}}}});
}

Json Replace(const char* from, const char* to) {
  return Stage("Replace",
               {{"pattern", Object{{"String", from}}}, {"content", to}});
}

Json ByteLevel(bool prefix_space, bool use_regex = true) {
  return Stage("ByteLevel",
               {{"add_prefix_space", prefix_space}, {"use_regex", use_regex}});
}

Json SentencePieceDecoder(bool strips_space) {
  Json::Array steps = {Replace("▁", " "), Stage("ByteFallback"), Stage("Fuse")};
  if (strips_space) {
    steps.push_back(
        Stage("Strip", {{"content", " "}, {"start", 1}, {"stop", 0}}));
  }
  return Stage("Sequence", {{"decoders", steps}});
}

Json ByteLevelStages(Json::Array pre_tokenizers, bool composes) {
  return Object{
      {"normalizer", composes ? Stage("NFC") : Json()},
      {"pre_tokenizer",
       Stage("Sequence", {{"pretokenizers", std::move(pre_tokenizers)}})},
      {"decoder", Stage("ByteLevel")}};
}

TokenizerClass Gpt2(bool prefix_space, bool composes = false) {
  return {ByteLevelStages({ByteLevel(prefix_space)}, composes),
          Object{{"bos_token", kEndOfText},
                 {"eos_token", kEndOfText},
                 {"unk_token", kEndOfText}}};
}

TokenizerClass GptNeoX(bool prefix_space) {
  TokenizerClass neox = Gpt2(prefix_space, /*composes=*/true);
  neox.default_tokens.Set("pad_token", "<|padding|>");
  neox.adds_bos = false;
  return neox;
}

TokenizerClass Qwen(const char* words, bool prefix_space, bool resets) {
  return {ByteLevelStages({SplitAtRegex(words),
                           ByteLevel(prefix_space, /*use_regex=*/false)},
                          /*composes=*/true),
          Object{{"eos_token", kEndOfText},
                 {"unk_token", kEndOfText},
                 {"pad_token", kEndOfText}},
          resets};
}

TokenizerClass Cohere(bool prefix_space) {
  return {ByteLevelStages({Stage("Digits", {{"individual_digits", true}}),
                           ByteLevel(prefix_space)},
                          /*composes=*/true),
          Object{{"bos_token", "<BOS_TOKEN>"},
                 {"eos_token", "<|END_OF_TURN_TOKEN|>"},
                 {"unk_token", "<UNK>"},
                 {"sep_token", "<SEP>"},
                 {"pad_token", "<PAD>"},
                 {"cls_token", "<CLS>"},
                 {"mask_token", "<MASK_TOKEN>"}},
          /*resets_special_tokens=*/true};
}

TokenizerClass Llama(bool prefix_space, bool legacy) {
  const char* scheme = !prefix_space ? "never" : legacy ? "always" : "first";
  return {
      Object{{"model", Object{{"byte_fallback", true}}},
             {"pre_tokenizer", Stage("Metaspace", {{"replacement", "▁"},
                                                   {"prepend_scheme", scheme},
                                                   {"split", false}})},
             {"decoder", SentencePieceDecoder(prefix_space)}},
      Object{
          {"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}}};
}

TokenizerClass CodeLlama(bool prefix_space) {
  TokenizerClass llama = Llama(prefix_space, /*legacy=*/false);
  llama.stages.Set("decoder", SentencePieceDecoder(/*strips_space=*/true));
  llama.adds_bos = true;
  return llama;
}

TokenizerClass Gemma() {
  return {Object{{"model", Object{{"byte_fallback", true},
                                  {"fuse_unk", true},
                                  {"unk_token", "<unk>"}}},
                 {"normalizer", Replace(" ", "▁")},
                 {"decoder", SentencePieceDecoder(/*strips_space=*/false)}},
          Object{{"bos_token", "<bos>"},
                 {"eos_token", "<eos>"},
                 {"unk_token", "<unk>"},
                 {"pad_token", "<pad>"},
                 {"mask_token", "<mask>"}}};
}

// Returns an empty name if no class applies.
absl::StatusOr<std::string> ClassName(const JsonReader& model_config,
                                      const JsonReader& tokenizer_config) {
  QUIRE_ASSIGN_OR_RETURN(const std::string type,
                         model_config["model_type"].AsOr<std::string>(""));
  QUIRE_ASSIGN_OR_RETURN(std::string name,
                         model_config["tokenizer_class"].AsOr<std::string>(""));
  QUIRE_ASSIGN_OR_RETURN(name, tokenizer_config["tokenizer_class"].AsOr(name));
  if (name.ends_with("Fast")) name.resize(name.size() - 4);
  if (name.empty()) {
    if (type.starts_with("qwen")) return "Qwen2Tokenizer";
    if (type.starts_with("gemma")) return "GemmaTokenizer";
    return type == "gpt2" ? "GPT2Tokenizer" : "";
  }
  if (!tokenizer_config["auto_map"].missing()) return name;
  // For these families, transformers ignores the class that the files name.
  if (type == "qwen2") return "Qwen2Tokenizer";
  return type == "mistral" || type == "mixtral" || type == "phi3" ? "" : name;
}

}  // namespace

absl::StatusOr<std::optional<TokenizerClass>> ChooseTokenizerClass(
    const JsonReader& model_config, const JsonReader& tokenizer_config,
    std::string_view tokenizer_json) {
  QUIRE_ASSIGN_OR_RETURN(const std::string name,
                         ClassName(model_config, tokenizer_config));
  if (name.empty()) return std::nullopt;
  // A byte-level class with a SentencePiece vocabulary, or the reverse, would
  // drop every space, so such a class is ignored.
  const bool byte_level =
      tokenizer_json.find(R"("ByteLevel")") != std::string_view::npos;
  QUIRE_ASSIGN_OR_RETURN(
      const bool prefix_space,
      tokenizer_config["add_prefix_space"].AsOr(!byte_level));
  QUIRE_ASSIGN_OR_RETURN(const bool legacy,
                         tokenizer_config["legacy"].AsOr(false));
  if (byte_level) {
    if (name == "GPT2Tokenizer") return Gpt2(prefix_space);
    if (name == "CodeGenTokenizer") return Gpt2(prefix_space);
    if (name == "GPTNeoXTokenizer") return GptNeoX(prefix_space);
    if (name == "CohereTokenizer") return Cohere(prefix_space);
    if (name == "Qwen2Tokenizer") {
      return Qwen(kQwen2Words, prefix_space, /*resets=*/true);
    }
    if (name == "Qwen3_5Tokenizer") {
      return Qwen(kQwen35Words, prefix_space, /*resets=*/false);
    }
  } else {
    if (name == "LlamaTokenizer") return Llama(prefix_space, legacy);
    if (name == "CodeLlamaTokenizer") return CodeLlama(prefix_space);
    if (name == "GemmaTokenizer") return Gemma();
  }
  return std::nullopt;
}

JsonReader MistralSplit() {
  return JsonReader::OfFile(SplitAtRegex(kMistralWords), "fix_mistral_regex");
}

}  // namespace quire::scheduler
