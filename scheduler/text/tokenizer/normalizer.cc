#include "scheduler/text/tokenizer/normalizer.h"

#include <utility>

#include "common/status.h"
#include "common/utf8.h"
#include "scheduler/text/tokenizer/pattern.h"
#include "scheduler/text/unicode.h"

namespace quire::scheduler {
namespace {

using Step = Normalizer::Step;

Step NormalFormStep(NormalForm form) {
  return [form](Fragment& input, size_t /*max_bytes*/, MemoryCharge& charge) {
    return ToNormalForm(input.text, form, charge);
  };
}

absl::StatusOr<Step> PrependStep(const JsonReader& json) {
  QUIRE_ASSIGN_OR_RETURN(const std::string prefix,
                         json["prepend"].As<std::string>());
  return Step(
      [prefix](Fragment& input, size_t /*max_bytes*/, MemoryCharge& charge) {
        const bool prepends = !input.text.empty() && !input.cut_before;
        return Joined(prepends ? prefix : "", input.text, charge);
      });
}

absl::StatusOr<Step> ReplaceStep(const JsonReader& json) {
  QUIRE_ASSIGN_OR_RETURN(const Pattern pattern,
                         Pattern::FromJson(json["pattern"]));
  QUIRE_ASSIGN_OR_RETURN(const std::string content,
                         json["content"].As<std::string>());
  return Step([=](Fragment& input, size_t max_bytes,
                  MemoryCharge& charge) -> absl::StatusOr<std::string> {
    std::string replaced;
    const auto append = [&](std::string_view part, bool is_match) {
      // The `tokenizers` library aligns a replacement with the last
      // character that it replaces, which may not be the first of the
      // input.
      if (is_match && !part.empty() && part.data() == input.text.data() &&
          (content.empty() || part.size() > CharacterSize(part[0]))) {
        input.starts_input = false;
      }
      return AppendWithin(is_match ? content : part, max_bytes, charge,
                          replaced);
    };
    QUIRE_RETURN_IF_ERROR(
        pattern.Partition(input.text, charge.meter(), append));
    return replaced;
  });
}

absl::StatusOr<Step> StripStep(const JsonReader& json) {
  QUIRE_ASSIGN_OR_RETURN(const bool left, json["strip_left"].As<bool>());
  QUIRE_ASSIGN_OR_RETURN(const bool right, json["strip_right"].As<bool>());
  return Step([left, right](Fragment& input, size_t /*max_bytes*/,
                            MemoryCharge& charge) {
    std::string_view text = input.text;
    if (left && !input.cut_before) {
      text.remove_prefix(SkipSpaceForward(text, 0));
    }
    if (right && !input.cut_after) {
      text = text.substr(0, SkipSpaceBackward(text, text.size()));
    }
    input.starts_input = input.Part(text).starts_input;
    return Joined("", text, charge);
  });
}

absl::StatusOr<Step> MakeStep(const std::string& type, const JsonReader& json) {
  if (type == "NFC") return NormalFormStep({.compose = true});
  if (type == "NFD") return NormalFormStep({});
  if (type == "NFKD") return NormalFormStep({.compatibility = true});
  if (type == "NFKC") {
    return NormalFormStep({.compose = true, .compatibility = true});
  }
  if (type == "Lowercase") {
    return Step(
        [](Fragment& input, size_t /*max_bytes*/, MemoryCharge& charge) {
          return ToLowercase(input.text, charge);
        });
  }
  if (type == "Prepend") return PrependStep(json);
  if (type == "Replace") return ReplaceStep(json);
  if (type == "Strip") return StripStep(json);
  return UnsupportedValue(json["type"], type);
}

}  // namespace

absl::StatusOr<Normalizer> Normalizer::FromJson(const JsonReader& json) {
  Normalizer normalizer;
  QUIRE_RETURN_IF_ERROR(ForEachComponent(
      json, "normalizers",
      [&](const std::string& type, const JsonReader& component) {
        QUIRE_ASSIGN_OR_RETURN(Step step, MakeStep(type, component));
        normalizer.steps_.push_back(std::move(step));
        return absl::OkStatus();
      }));
  return normalizer;
}

absl::Status Normalizer::Apply(Fragment fragment, WorkMeter& meter,
                               FragmentSink sink) const {
  const size_t max_bytes = GrowthLimit(fragment.text.size());
  MemoryCharge charge(meter);
  std::string text;
  for (const Step& step : steps_) {
    QUIRE_ASSIGN_OR_RETURN(text, step(fragment, max_bytes, charge));
    QUIRE_RETURN_IF_ERROR(charge.Resize(text.capacity()));
    QUIRE_RETURN_IF_ERROR(CheckGrowth(text, max_bytes));
    fragment.text = text;
  }
  return sink(fragment);
}

}  // namespace quire::scheduler
