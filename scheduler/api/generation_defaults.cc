#include "scheduler/api/generation_defaults.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <string_view>
#include <utility>

#include "common/files.h"
#include "common/json/reader.h"
#include "common/status.h"
#include "common/step/sampling_params.h"
#include "scheduler/api/sampling_options.h"

namespace quire::scheduler {
namespace {

// When transformers acts on a setting.
enum class When { kAlways, kSampling, kNotSampling };

struct Unsupported {
  std::string_view name;
  // The number that turns the setting off. So do false and an empty list.
  std::optional<double> neutral;
  When when = When::kAlways;
};

// These settings and the ones that are read below are all that change the
// output of transformers' `generate`. The rest tune one of these
// (length_penalty needs num_beams), or only its speed and what it returns
// beside the tokens.
constexpr auto kUnsupported = std::to_array<Unsupported>({
    {"begin_suppress_tokens"},
    {"constraints"},
    {"dola_layers"},
    {"encoder_no_repeat_ngram_size", 0},
    {"encoder_repetition_penalty", 1},
    {"epsilon_cutoff", 0, When::kSampling},
    {"eta_cutoff", 0, When::kSampling},
    {"exponential_decay_length_penalty"},
    {"force_bos_token_to_be_generated"},
    {"force_words_ids"},
    {"forced_bos_token_id"},
    {"forced_eos_token_id"},
    {"guidance_scale", 1},
    {"max_time"},
    {"no_repeat_ngram_size", 0},
    {"num_beams", 1},
    {"num_return_sequences", 1},
    {"penalty_alpha", 0, When::kNotSampling},
    {"token_healing"},
    {"top_h", std::nullopt, When::kSampling},
    {"typical_p", 1, When::kSampling},
    {"watermarking_config"},
});

// transformers' own default, which older versions wrote into every config.json.
constexpr int32_t kPlaceholderMaxLength = 20;

// A file of settings. In config.json, the settings of the model's text part
// fill in for any that the top level lacks.
struct Settings {
  static absl::StatusOr<Settings> Load(const std::filesystem::path& path) {
    QUIRE_ASSIGN_OR_RETURN(std::string text, ReadFile(path));
    QUIRE_ASSIGN_OR_RETURN(JsonReader json,
                           JsonReader::ParseFromPython(text, path.string()));
    if (!json.is_object()) return json.Error("must hold an object");
    return Settings{path.string(), std::move(text), std::move(json)};
  }

  JsonReader operator[](std::string_view name) const {
    if (!json[name].missing()) return json[name];
    for (const char* part : {"decoder", "generator"}) {
      if (json[part].is_object()) return json[part][name];
    }
    return json["text_config"][name];
  }

  std::string path;
  std::string text;
  JsonReader json;
};

absl::Status Refusal(const JsonReader& setting, std::string_view problem) {
  return setting.Error(fmt::format(
      "{}. To serve the model without it, pass --generation-config with a copy "
      "of the file that leaves it out",
      problem));
}

bool AsksForNothing(const JsonReader& value, std::optional<double> neutral) {
  if (value.missing() || (value.is_array() && value.size() == 0)) return true;
  if (const auto number = value.As<double>(); number.ok()) {
    return *number == neutral;
  }
  return !value.As<bool>().value_or(true);
}

absl::Status CheckSupported(const Settings& settings) {
  const JsonReader do_sample = settings["do_sample"];
  for (const auto& [name, neutral, when] : kUnsupported) {
    // If the file does not say, Quire samples and transformers does not.
    const When mode = do_sample.As<bool>().value_or(false) ? When::kSampling
                                                           : When::kNotSampling;
    const bool applies =
        when == When::kAlways || when == mode || do_sample.missing();
    if (applies && !AsksForNothing(settings[name], neutral)) {
      return Refusal(settings[name], "is not supported");
    }
  }
  const JsonReader cache = settings["cache_implementation"];
  if (cache.As<std::string>().value_or("") == "quantized") {
    return Refusal(cache, "of \"quantized\" is not supported (see --kv-dtype)");
  }
  return absl::OkStatus();
}

// The elements of a list, or the one value that stands in for a list.
std::vector<JsonReader> OneOrMany(const JsonReader& value) {
  if (value.missing()) return {};
  return value.Elements().value_or(std::vector{value});
}

template <typename T>
absl::StatusOr<std::vector<T>> ReadList(const JsonReader& value) {
  if (value.missing() || value.is_array()) return value.AsList<T>();
  QUIRE_ASSIGN_OR_RETURN(T single, value.As<T>());
  return std::vector<T>{std::move(single)};
}

// The sampler can bias a single token, but not a sequence of tokens.
absl::StatusOr<TokenId> ReadSingleToken(const JsonReader& sequence) {
  QUIRE_ASSIGN_OR_RETURN(const auto tokens, ReadList<TokenId>(sequence));
  if (tokens.size() == 1) return tokens.front();
  return Refusal(sequence, "is not supported except as a single token");
}

absl::StatusOr<std::vector<LogitBias>> ReadBiases(
    const Settings& settings, const std::vector<TokenId>& eos_tokens) {
  constexpr double kBanned = GenerationDefaults::kBanned;
  std::map<TokenId, double> biases;
  for (const JsonReader& entry : OneOrMany(settings["sequence_bias"])) {
    const std::vector<JsonReader> pair = OneOrMany(entry);
    if (pair.size() != 2) {
      return Refusal(entry, "is not supported except as [[token], bias]");
    }
    QUIRE_ASSIGN_OR_RETURN(const TokenId token, ReadSingleToken(pair[0]));
    QUIRE_ASSIGN_OR_RETURN(const double bias, pair[1].As<double>());
    // Written so that NaN bans the token.
    biases[token] = bias > kBanned ? std::min(bias, -kBanned) : kBanned;
  }
  for (const JsonReader& word : OneOrMany(settings["bad_words_ids"])) {
    QUIRE_ASSIGN_OR_RETURN(const TokenId token, ReadSingleToken(word));
    // transformers never counts the end of the sequence as a bad word.
    if (std::count(eos_tokens.begin(), eos_tokens.end(), token) == 0) {
      biases[token] = kBanned;
    }
  }
  QUIRE_ASSIGN_OR_RETURN(const auto suppressed,
                         ReadList<TokenId>(settings["suppress_tokens"]));
  for (const TokenId token : suppressed) biases[token] = kBanned;

  std::vector<LogitBias> list;
  list.reserve(biases.size());
  for (const auto& [token, bias] : biases) {
    list.push_back({token, static_cast<float>(bias)});
  }
  return list;
}

absl::Status ReadKnobs(const Settings& settings, GenerationDefaults& defaults) {
  SamplingKnobs& knobs = defaults.knobs;
  // transformers lacks the last two, but vLLM reads them from this file.
  for (const auto& [name, knob] :
       {std::pair("temperature", &knobs.temperature),
        std::pair("top_p", &knobs.top_p), std::pair("min_p", &knobs.min_p),
        std::pair("repetition_penalty", &knobs.repetition_penalty),
        std::pair("presence_penalty", &knobs.presence_penalty),
        std::pair("frequency_penalty", &knobs.frequency_penalty)}) {
    QUIRE_ASSIGN_OR_RETURN(*knob, settings[name].AsOr<double>(*knob));
  }
  QUIRE_ASSIGN_OR_RETURN(knobs.top_k, settings["top_k"].AsOr(knobs.top_k));
  QUIRE_ASSIGN_OR_RETURN(defaults.do_sample, settings["do_sample"].AsOr(true));
  // transformers checks the temperature only when it samples.
  if (!defaults.do_sample && knobs.temperature < 0) knobs.temperature = 0;
  return WithContext(CheckKnobs(knobs), settings.path);
}

absl::StatusOr<std::optional<int32_t>> ReadLength(const JsonReader& value,
                                                  int32_t min) {
  if (value.missing()) return std::nullopt;
  QUIRE_ASSIGN_OR_RETURN(const int32_t length, value.AsInRange(min));
  return length;
}

absl::Status ReadLengths(const Settings& settings,
                         GenerationDefaults& defaults) {
  QUIRE_ASSIGN_OR_RETURN(defaults.max_new_tokens,
                         ReadLength(settings["max_new_tokens"], 1));
  QUIRE_ASSIGN_OR_RETURN(defaults.min_new_tokens,
                         ReadLength(settings["min_new_tokens"], 0));
  QUIRE_ASSIGN_OR_RETURN(defaults.min_length, settings["min_length"].AsOr(0));
  QUIRE_ASSIGN_OR_RETURN(const int32_t max_length,
                         settings["max_length"].AsOr(kPlaceholderMaxLength));
  if (max_length != kPlaceholderMaxLength) defaults.max_length = max_length;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GenerationDefaults> GenerationDefaults::Load(
    ModelFiles& files, const std::string& replacement) {
  QUIRE_ASSIGN_OR_RETURN(const auto config_path, files.Require("config.json"));
  QUIRE_ASSIGN_OR_RETURN(const Settings config, Settings::Load(config_path));
  QUIRE_ASSIGN_OR_RETURN(const auto path, files.Find("generation_config.json"));
  Settings settings = config;
  JsonReader eos = config["eos_token_id"];
  for (const std::string& file : {path.value_or("").string(), replacement}) {
    if (file.empty()) continue;
    QUIRE_ASSIGN_OR_RETURN(settings, Settings::Load(file));
    const JsonReader given = settings["eos_token_id"];
    if (!OneOrMany(given).empty()) eos = given;
  }

  GenerationDefaults defaults = {.source = settings.text};
  QUIRE_RETURN_IF_ERROR(ReadKnobs(settings, defaults));
  QUIRE_RETURN_IF_ERROR(ReadLengths(settings, defaults));
  QUIRE_RETURN_IF_ERROR(CheckSupported(settings));
  QUIRE_ASSIGN_OR_RETURN(defaults.eos_tokens, ReadList<TokenId>(eos));
  QUIRE_ASSIGN_OR_RETURN(defaults.stop_strings,
                         ReadList<std::string>(settings["stop_strings"]));
  QUIRE_ASSIGN_OR_RETURN(defaults.logit_bias,
                         ReadBiases(settings, defaults.eos_tokens));
  absl::Status status = CheckStopStrings("stop_strings", defaults.stop_strings);
  status.Update(
      CheckCount("suppress_tokens with bad_words_ids and sequence_bias",
                 defaults.logit_bias.size(), kMaxLogitBiases));
  QUIRE_RETURN_IF_ERROR(WithContext(status, settings.path));
  return defaults;
}

}  // namespace quire::scheduler
