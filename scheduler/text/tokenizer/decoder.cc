#include "scheduler/text/tokenizer/decoder.h"

#include <utility>

#include "common/status.h"
#include "scheduler/text/tokenizer/byte_level.h"
#include "scheduler/text/tokenizer/components.h"
#include "scheduler/text/tokenizer/pattern.h"

namespace quire::scheduler {
namespace {

using Step = Decoder::Step;

// What the `tokenizers` library does when a file has no decoder.
absl::Status JoinWithSpaces(std::string& token, bool is_first,
                            size_t /*max_bytes*/) {
  if (!is_first) token.insert(0, 1, ' ');
  return absl::OkStatus();
}

absl::Status DecodeByteLevel(std::string& token, bool /*is_first*/,
                             size_t /*max_bytes*/) {
  if (auto bytes = FromByteLevel(token)) token = *std::move(bytes);
  return absl::OkStatus();
}

absl::Status DecodeFallback(std::string& token, bool /*is_first*/,
                            size_t /*max_bytes*/) {
  if (const auto byte = FromFallbackToken(token)) token.assign(1, *byte);
  return absl::OkStatus();
}

Step Replacing(const Pattern& pattern, const std::string& in_first,
               const std::string& in_others) {
  return [=](std::string& token, bool is_first, size_t max_bytes) {
    WorkMeter unlimited;
    MemoryCharge charge(unlimited);
    QUIRE_ASSIGN_OR_RETURN(
        token, pattern.ReplaceAll(token, is_first ? in_first : in_others,
                                  max_bytes, charge));
    return absl::OkStatus();
  };
}

absl::StatusOr<Step> ReplaceStep(const JsonReader& json) {
  QUIRE_ASSIGN_OR_RETURN(const std::string content,
                         json["content"].As<std::string>());
  QUIRE_ASSIGN_OR_RETURN(const Pattern pattern,
                         Pattern::FromJson(json["pattern"]));
  return Replacing(pattern, content, content);
}

absl::StatusOr<Step> MetaspaceStep(const JsonReader& json) {
  QUIRE_ASSIGN_OR_RETURN(const Metaspace metaspace, Metaspace::FromJson(json));
  return Replacing(Pattern::Literal(metaspace.replacement),
                   metaspace.prepend == Metaspace::Prepend::kNever ? " " : "",
                   " ");
}

absl::StatusOr<Step> MakeStep(const std::string& type, const JsonReader& json) {
  if (type == "ByteLevel") return Step(DecodeByteLevel);
  if (type == "ByteFallback") return Step(DecodeFallback);
  if (type == "Replace") return ReplaceStep(json);
  if (type == "Metaspace") return MetaspaceStep(json);
  return UnsupportedValue(json["type"], type);
}

}  // namespace

absl::StatusOr<Decoder> Decoder::FromJson(const JsonReader& json) {
  Decoder decoder;
  if (json.missing()) decoder.steps_.emplace_back(JoinWithSpaces);
  Stage stage = Stage::kTokens;
  QUIRE_RETURN_IF_ERROR(ForEachComponent(
      json, "decoders",
      [&](const std::string& type, const JsonReader& component) {
        return decoder.Add(type, component, stage);
      }));
  return decoder;
}

absl::Status Decoder::Add(const std::string& type, const JsonReader& json,
                          Stage& stage) {
  if (type == "Strip") return AddStrip(json, stage);
  if (type == "Fuse") {
    stage = Stage::kFused;
    return absl::OkStatus();
  }
  QUIRE_ASSIGN_OR_RETURN(Step step, MakeStep(type, json));
  // Only a literal can be looked for in bytes that may not be characters.
  const bool needs_characters =
      type == "ByteLevel" || !json["pattern"]["Regex"].missing();
  if (stage == Stage::kFused || (stage == Stage::kBytes && needs_characters)) {
    return json.Error(
        fmt::format("is a {} of joined tokens, which is not supported", type));
  }
  steps_.push_back(std::move(step));
  if (type == "ByteFallback") stage = Stage::kBytes;
  if (type == "ByteLevel") stage = Stage::kFused;
  return absl::OkStatus();
}

absl::Status Decoder::AddStrip(const JsonReader& json, Stage stage) {
  QUIRE_ASSIGN_OR_RETURN(const std::string content,
                         json["content"].As<std::string>());
  QUIRE_ASSIGN_OR_RETURN(const int32_t start, json["start"].As<int32_t>());
  QUIRE_ASSIGN_OR_RETURN(const int32_t stop, json["stop"].As<int32_t>());
  if (stage != Stage::kFused || content.size() != 1 || start < 0 || stop != 0 ||
      leading_strip_.count != 0) {
    return json.Error(
        "is a Strip that is not supported: only one, of an ASCII character "
        "from the start of fused tokens, is");
  }
  leading_strip_ = {content[0], start};
  return absl::OkStatus();
}

absl::StatusOr<std::string> Decoder::Decode(std::string token,
                                            bool is_first) const {
  const size_t max_bytes = GrowthLimit(token.size());
  for (const Step& step : steps_) {
    QUIRE_RETURN_IF_ERROR(step(token, is_first, max_bytes));
  }
  return token;
}

}  // namespace quire::scheduler
