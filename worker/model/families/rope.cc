#include "worker/model/families/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>

#include "fmt/core.h"

namespace quire::worker {
namespace {

constexpr char kOriginalContext[] = "original_max_position_embeddings";
constexpr char kPartial[] = "partial_rotary_factor";
constexpr char kFull[] = "full_attention";
constexpr char kSliding[] = "sliding_attention";
// A bound on what RoPE scaling multiplies attention scores by. It is far above
// any real model's, and far from overflowing a score.
constexpr double kMaxScoreGain = 1e3;

Llama3Scaling ReadLlama3Scaling(const ConfigReader& json, int32_t original) {
  const Llama3Scaling scaling = {
      .factor = json.Positive("factor"),
      .low_freq_factor = json.Positive("low_freq_factor"),
      .high_freq_factor = json.Positive("high_freq_factor"),
      .original_max_positions = original,
  };
  if (scaling.high_freq_factor < scaling.low_freq_factor) {
    json.Refuse("high_freq_factor", "must not be below low_freq_factor");
  }
  return scaling;
}

// For the fields in which transformers takes 0 to mean the default.
double PositiveUnlessZero(const ConfigReader& json, std::string_view key,
                          double fallback) {
  return json.Number(key, 0) == 0 ? fallback : json.Positive(key);
}

double YarnGain(double factor, double weight) {
  return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
}

double ReadYarnAmplitude(const ConfigReader& json, double factor) {
  const double above = PositiveUnlessZero(json, "mscale", 0);
  const double below = PositiveUnlessZero(json, "mscale_all_dim", 0);
  return json.Positive("attention_factor",
                       above > 0 && below > 0
                           ? YarnGain(factor, above) / YarnGain(factor, below)
                           : YarnGain(factor, 1));
}

void ReadYarn(const ConfigReader& json, int32_t original, int32_t max_positions,
              RopeConfig& rope) {
  if (rope.theta <= 1) json.Refuse("rope_theta", "must be above 1 for YaRN");
  const double factor = json.IsNull("factor")
                            ? static_cast<double>(max_positions) / original
                            : json.Positive("factor");
  rope.scaling =
      YarnScaling{.factor = factor,
                  .beta_fast = PositiveUnlessZero(json, "beta_fast", 32),
                  .beta_slow = PositiveUnlessZero(json, "beta_slow", 1),
                  .original_max_positions = original,
                  .truncate = json.Flag("truncate", !json.IsNull("truncate"))};
  rope.amplitude = ReadYarnAmplitude(json, factor);
}

void ReadLongRope(const ConfigReader& json, int32_t original,
                  const ModelConfig& config, RopeConfig& rope) {
  const int32_t pairs = config.rotary_dim / 2;
  rope.scaling =
      LongRopeScaling{.short_factors = json.Positives("short_factor", pairs),
                      .long_factors = json.Positives("long_factor", pairs),
                      .original_max_positions = original};
  if (original == 1) json.Refuse(kOriginalContext, "must be above 1");
  const double factor = json.Positive(
      "factor", static_cast<double>(config.max_positions) / original);
  rope.amplitude = json.Positive(
      "attention_factor",
      std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(original)));
}

void RefuseOtherRotations(const ConfigReader& json, bool may_be_partial) {
  json.RefuseIfSet("rope_interleaved");
  const double share = json.Positive(kPartial, 1);
  if (share != 1 && !may_be_partial) {
    json.RefuseValue(kPartial, fmt::format("{}", share), "1");
  }
}

int32_t ReadRotaryDim(const ConfigReader& json, int32_t head_dim) {
  const double share = json.Positive(kPartial, 1);
  const auto dim = static_cast<int32_t>(head_dim * std::min(share, 1.0));
  if (share <= 1 && dim > 0 && dim % 2 == 0) return dim;
  json.Refuse(kPartial,
              fmt::format("must pick whole pairs of a head of {}", head_dim));
  return head_dim;
}

// `fields` is the object that describes one RoPE. An original context length in
// `outer` overrides the one in `fields`.
RopeConfig ReadOneRope(const ConfigReader& fields, const ConfigReader& outer,
                       const RopeDefaults& defaults,
                       const ModelConfig& config) {
  RefuseOtherRotations(fields, defaults.may_be_partial);
  RopeConfig rope = {.theta = fields.Positive("rope_theta", defaults.theta)};
  const auto original = [&] {
    return (outer.Has(kOriginalContext) ? outer : fields)
        .Size(kOriginalContext, kMaxPositions, config.max_positions);
  };
  const auto type_key = fields.Either("rope_type", "type");
  const std::string type = fields.Text(type_key, "default");
  const std::optional<int32_t> phi3_original = defaults.original_max_positions;
  // The first Phi-3 configs had other names for LongRoPE.
  if (type == "longrope" || type == "su" ||
      (phi3_original && type == "yarn" && fields.Has("long_factor"))) {
    ReadLongRope(fields,
                 phi3_original ? outer.Size(kOriginalContext, kMaxPositions,
                                            phi3_original)
                               : original(),
                 config, rope);
  } else if (type == "linear") {
    rope.scaling = LinearScaling{fields.Positive("factor")};
  } else if (type == "llama3") {
    rope.scaling = ReadLlama3Scaling(fields, original());
  } else if (type == "yarn") {
    ReadYarn(fields, original(), config.max_positions, rope);
  } else if (type != "default") {
    fields.RefuseValue(type_key, type,
                       "default, linear, llama3, longrope, yarn");
  }
  return rope;
}

ConfigReader SharedRopeFields(const ConfigReader& json) {
  const ConfigReader scaling = json.Object("rope_scaling");
  return scaling.HasFields() ? scaling : json.Object("rope_parameters");
}

int32_t ShortLengthOf(const RopeConfig& rope) {
  const auto* scaling = std::get_if<LongRopeScaling>(&rope.scaling);
  return scaling == nullptr ? 0 : scaling->original_max_positions;
}

// A position multiplies any error in a frequency, so the functions below round
// to fp32 exactly where transformers does. That includes dividing a number by a
// tensor as PyTorch does: by multiplying with the tensor's reciprocal.
float F32(double value) { return static_cast<float>(value); }

float ScaleForLlama3(float frequency, const Llama3Scaling& scaling) {
  const double context = scaling.original_max_positions;
  const float wavelength = 1 / frequency * F32(2 * std::numbers::pi);
  if (wavelength <= F32(context / scaling.high_freq_factor)) return frequency;
  if (wavelength > F32(context / scaling.low_freq_factor)) {
    return frequency / F32(scaling.factor);
  }
  const float blend =
      (1 / wavelength * F32(context) - F32(scaling.low_freq_factor)) /
      F32(scaling.high_freq_factor - scaling.low_freq_factor);
  return (1 - blend) * frequency / F32(scaling.factor) + blend * frequency;
}

// How much of its own frequency a pair keeps under YaRN, from 0 to 1.
float KeptByYarn(int32_t pair, int32_t rotary_dim, double theta,
                 const YarnScaling& yarn) {
  const auto pair_that_turns = [&](double times) {
    return rotary_dim *
           std::log(yarn.original_max_positions /
                    (times * 2 * std::numbers::pi)) /
           (2 * std::log(theta));
  };
  double first = pair_that_turns(yarn.beta_fast);
  double last = pair_that_turns(yarn.beta_slow);
  first = std::max(yarn.truncate ? std::floor(first) : first, 0.0);
  last = std::min(yarn.truncate ? std::ceil(last) : last, rotary_dim - 1.0);
  if (first == last) last += 0.001;
  return 1 -
         std::clamp((F32(pair) - F32(first)) / F32(last - first), 0.0F, 1.0F);
}

float FrequencyOf(int32_t pair, int32_t rotary_dim, const RopeConfig& rope,
                  bool is_long) {
  const float period =
      std::pow(F32(rope.theta), F32(2 * pair) / F32(rotary_dim));
  const float plain = 1 / period;
  if (const auto* linear = std::get_if<LinearScaling>(&rope.scaling)) {
    return plain / F32(linear->factor);
  }
  if (const auto* llama3 = std::get_if<Llama3Scaling>(&rope.scaling)) {
    return ScaleForLlama3(plain, *llama3);
  }
  if (const auto* yarn = std::get_if<YarnScaling>(&rope.scaling)) {
    const float kept = KeptByYarn(pair, rotary_dim, rope.theta, *yarn);
    return 1 / (F32(yarn->factor) * period) * (1 - kept) + plain * kept;
  }
  if (const auto* slowed = std::get_if<LongRopeScaling>(&rope.scaling)) {
    const std::vector<float>& factors =
        is_long ? slowed->long_factors : slowed->short_factors;
    return 1 / (factors[pair] * period);
  }
  return plain;
}

}  // namespace

void ReadRope(const ConfigReader& json, const RopeDefaults& defaults,
              ModelConfig& config) {
  const ConfigReader fields = SharedRopeFields(json);
  RefuseOtherRotations(json, defaults.may_be_partial);
  for (const char* layer_type : {kFull, kSliding}) {
    if (fields.Has(layer_type)) {
      fields.Refuse(layer_type, "is not supported: all layers share one RoPE");
    }
  }
  if (defaults.may_be_partial) {
    config.rotary_dim =
        ReadRotaryDim(fields.Has(kPartial) ? fields : json, config.head_dim);
  }
  RopeDefaults stated = defaults;
  stated.theta = json.Positive("rope_theta", defaults.theta);
  config.ropes = {ReadOneRope(fields, json, stated, config)};
  config.max_positions = ContextWith(config.ropes[0], config.max_positions);
}

double ReadRopeScoreGain(const ConfigReader& json) {
  const ConfigReader fields = SharedRopeFields(json);
  const double weight = PositiveUnlessZero(fields, "mscale_all_dim", 0);
  if (weight == 0 ||
      fields.Text(fields.Either("rope_type", "type"), "default") == "default") {
    return 1;
  }
  const double gain = YarnGain(fields.Positive("factor"), weight);
  if (gain > kMaxScoreGain) fields.Refuse("mscale_all_dim", "is too large");
  return gain * gain;
}

RopePair ReadRopePair(const ConfigReader& json, const ModelConfig& config) {
  RefuseOtherRotations(json, false);
  const ConfigReader by_type = json.Object("rope_parameters");
  if (by_type.HasFields() && !by_type.Has(kFull) && !by_type.Has(kSliding)) {
    json.Refuse("rope_parameters",
                fmt::format("must have {} or {}", kFull, kSliding));
  }
  const auto read = [&](const ConfigReader& fields, double default_theta) {
    return ReadOneRope(fields, fields, {.theta = default_theta}, config);
  };
  RopePair ropes = {
      .full = read(by_type.Object(kFull), json.Positive("rope_theta", 1e6)),
      .sliding = read(by_type.Object(kSliding),
                      json.Positive("rope_local_base_freq", 1e4))};
  const ConfigReader scaling = json.Object("rope_scaling");
  if (scaling.Has(kFull) || scaling.Has(kSliding)) {
    json.Refuse("rope_scaling",
                "must not be by layer type: it scales only the full layers");
  }
  if (scaling.HasFields()) {
    const RopeConfig scaled = read(scaling, ropes.full.theta);
    // transformers would mix the fields of the two.
    if (!std::holds_alternative<std::monostate>(ropes.full.scaling) &&
        scaled != ropes.full) {
      json.Refuse("rope_scaling",
                  fmt::format("disagrees with rope_parameters.{}", kFull));
    }
    ropes.full = scaled;
  }
  const int32_t full = ShortLengthOf(ropes.full);
  const int32_t sliding = ShortLengthOf(ropes.sliding);
  if (full != 0 && sliding != 0 && full != sliding) {
    json.Refuse(
        "rope_parameters",
        fmt::format("must give both LongRoPEs one {}", kOriginalContext));
  }
  return ropes;
}

int32_t ContextWith(const RopeConfig& rope, int32_t max_positions) {
  const auto* yarn = std::get_if<YarnScaling>(&rope.scaling);
  if (yarn == nullptr) return max_positions;
  return static_cast<int32_t>(
      std::clamp<double>(yarn->original_max_positions * yarn->factor,
                         max_positions, kMaxPositions));
}

bool StaysFinite(const RopeConfig& rope, int32_t rotary_dim) {
  for (const float frequency : RopeFrequencies(rope, rotary_dim)) {
    if (!std::isfinite(frequency * kMaxPositions)) return false;
  }
  return rope.amplitude <= kMaxScoreGain;
}

int32_t ShortRopeLength(const ModelConfig& config) {
  int32_t length = 0;
  for (const RopeConfig& rope : config.ropes) {
    length = std::max(length, ShortLengthOf(rope));
  }
  return length;
}

std::vector<float> RopeFrequencies(const RopeConfig& rope, int32_t rotary_dim) {
  std::vector<float> frequencies;
  frequencies.reserve(kRopeSets * rotary_dim / 2);
  for (const bool is_long : {false, true}) {
    for (int32_t pair = 0; pair < rotary_dim / 2; ++pair) {
      frequencies.push_back(FrequencyOf(pair, rotary_dim, rope, is_long));
    }
  }
  return frequencies;
}

}  // namespace quire::worker
