#include "scheduler/text/tokenizer/pre_tokenizer.h"

#include <string>
#include <string_view>
#include <utility>

#include "common/status.h"
#include "scheduler/text/tokenizer/byte_level.h"
#include "scheduler/text/tokenizer/pattern.h"

namespace quire::scheduler {
namespace {

using Step = PreTokenizer::Step;
using Steps = std::vector<Step>;

// ByteLevel and Metaspace each make a text several times as long.
constexpr int kMaxRewriters = 2;

// The pattern that the ByteLevel component implies.
constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+)"
    R"(|\s+(?!\S)|\s+)";

// What a split does with each delimiter.
enum class Behavior {
  kRemoved,
  kIsolated,
  kMergedWithPrevious,
  kMergedWithNext,
  kContiguous
};

absl::StatusOr<Behavior> ReadBehavior(const JsonReader& json) {
  const JsonReader field = json["behavior"];
  QUIRE_ASSIGN_OR_RETURN(const std::string name,
                         field.AsOr<std::string>("Isolated"));
  if (name == "Removed") return Behavior::kRemoved;
  if (name == "Isolated") return Behavior::kIsolated;
  if (name == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return Behavior::kMergedWithNext;
  if (name == "Contiguous") return Behavior::kContiguous;
  return UnsupportedValue(field, name);
}

// Whether two neighbouring parts, each a delimiter or not, make one word.
bool Joins(Behavior behavior, bool left, bool right) {
  return (behavior == Behavior::kMergedWithPrevious && !left && right) ||
         (behavior == Behavior::kMergedWithNext && left && !right) ||
         (behavior == Behavior::kContiguous && left == right);
}

Step SplitStep(const Pattern& pattern, Behavior behavior, bool invert = false) {
  return [=](Fragment input, WorkMeter& meter, FragmentSink sink) {
    std::string_view word = input.text.substr(0, 0);
    bool after_delimiter = false;
    const auto add = [&](std::string_view part, bool is_match) {
      const bool delimiter = is_match != invert;
      if (Joins(behavior, std::exchange(after_delimiter, delimiter),
                delimiter)) {
        word = {word.data(), word.size() + part.size()};
        return absl::OkStatus();
      }
      if (delimiter && behavior == Behavior::kRemoved) part = {};
      return sink(input.Part(std::exchange(word, part)));
    };
    QUIRE_RETURN_IF_ERROR(pattern.Partition(input.text, meter, add));
    return sink(input.Part(word));
  };
}

absl::Status AddRegexSplit(std::string_view regex, Behavior behavior,
                           Steps& steps, bool invert = false) {
  QUIRE_ASSIGN_OR_RETURN(const Pattern pattern, Pattern::Regex(regex));
  steps.push_back(SplitStep(pattern, behavior, invert));
  return absl::OkStatus();
}

absl::Status AddSplit(const JsonReader& json, Steps& steps) {
  QUIRE_ASSIGN_OR_RETURN(const Pattern pattern,
                         Pattern::FromJson(json["pattern"]));
  QUIRE_ASSIGN_OR_RETURN(const Behavior behavior, ReadBehavior(json));
  QUIRE_ASSIGN_OR_RETURN(const bool invert, json["invert"].AsOr(false));
  steps.push_back(SplitStep(pattern, behavior, invert));
  return absl::OkStatus();
}

absl::Status AddDigits(const JsonReader& json, Steps& steps) {
  QUIRE_ASSIGN_OR_RETURN(const bool individual,
                         json["individual_digits"].AsOr(false));
  return AddRegexSplit(individual ? R"(\p{N})" : R"(\p{N}+)",
                       Behavior::kIsolated, steps);
}

absl::Status AddPunctuation(const JsonReader& json, Steps& steps) {
  QUIRE_ASSIGN_OR_RETURN(const Behavior behavior, ReadBehavior(json));
  return AddRegexSplit(R"([\p{P}$+<=>^`|~])", behavior, steps);
}

// Starts a fragment with `prefix` unless it already does.
Step PrefixStep(const std::string& prefix, bool only_at_start) {
  return [=](Fragment input, WorkMeter& meter, FragmentSink sink) {
    if (input.text.starts_with(prefix) ||
        (only_at_start && !input.starts_input)) {
      return sink(input);
    }
    MemoryCharge charge(meter);
    QUIRE_ASSIGN_OR_RETURN(const std::string text,
                           Joined(prefix, input.text, charge));
    return sink({text, input.starts_input});
  };
}

absl::Status AddByteLevel(const JsonReader& json, Steps& steps) {
  QUIRE_ASSIGN_OR_RETURN(const bool add_prefix_space,
                         json["add_prefix_space"].As<bool>());
  QUIRE_ASSIGN_OR_RETURN(const bool use_regex, json["use_regex"].AsOr(true));
  if (add_prefix_space) steps.push_back(PrefixStep(" ", false));
  if (use_regex) {
    QUIRE_RETURN_IF_ERROR(
        AddRegexSplit(kGpt2Words, Behavior::kIsolated, steps));
  }
  steps.emplace_back([](Fragment input, WorkMeter& meter, FragmentSink sink) {
    MemoryCharge charge(meter);
    QUIRE_RETURN_IF_ERROR(charge.Add(2 * input.text.size()));
    return sink({ToByteLevel(input.text), input.starts_input});
  });
  return absl::OkStatus();
}

absl::Status AddMetaspace(const JsonReader& json, Steps& steps) {
  QUIRE_ASSIGN_OR_RETURN(const Metaspace metaspace, Metaspace::FromJson(json));
  QUIRE_ASSIGN_OR_RETURN(const bool split, json["split"].AsOr(true));
  steps.emplace_back([space = Pattern::Literal(" "), metaspace](
                         Fragment input, WorkMeter& meter, FragmentSink sink) {
    MemoryCharge charge(meter);
    QUIRE_ASSIGN_OR_RETURN(
        const std::string text,
        space.ReplaceAll(input.text, metaspace.replacement,
                         GrowthLimit(input.text.size()), charge));
    return sink({text, input.starts_input});
  });
  if (metaspace.prepend != Metaspace::Prepend::kNever) {
    steps.push_back(
        PrefixStep(metaspace.replacement,
                   metaspace.prepend == Metaspace::Prepend::kFirst));
  }
  if (split) {
    steps.push_back(SplitStep(Pattern::Literal(metaspace.replacement),
                              Behavior::kMergedWithNext));
  }
  return absl::OkStatus();
}

absl::Status AddSteps(const std::string& type, const JsonReader& json,
                      Steps& steps) {
  if (type == "Split") return AddSplit(json, steps);
  if (type == "Digits") return AddDigits(json, steps);
  if (type == "Punctuation") return AddPunctuation(json, steps);
  if (type == "ByteLevel") return AddByteLevel(json, steps);
  if (type == "Metaspace") return AddMetaspace(json, steps);
  if (type == "WhitespaceSplit") {
    return AddRegexSplit(R"(\s+)", Behavior::kRemoved, steps);
  }
  if (type == "Whitespace") {
    return AddRegexSplit(R"([\w\u200c\u200d]+|[^\w\u200c\u200d\s]+)",
                         Behavior::kRemoved, steps, /*invert=*/true);
  }
  return UnsupportedValue(json["type"], type);
}

// A component that is not listed here is presumed to remove text.
bool KeepsAllText(const std::string& type, const JsonReader& json) {
  if (type == "Split" || type == "Punctuation") {
    return ReadBehavior(json).value_or(Behavior::kRemoved) !=
           Behavior::kRemoved;
  }
  return type == "Digits" || type == "ByteLevel" || type == "Metaspace";
}

}  // namespace

absl::StatusOr<PreTokenizer> PreTokenizer::FromJson(
    const JsonReader& json, std::optional<JsonReader> first) {
  PreTokenizer pre_tokenizer;
  int rewriters = 0;
  QUIRE_RETURN_IF_ERROR(ForEachComponent(
      json, "pretokenizers",
      [&](const std::string& type, const JsonReader& component) {
        if (const auto split = std::exchange(first, std::nullopt)) {
          pre_tokenizer.removes_text_ |= !KeepsAllText("Split", *split);
          return AddSplit(*split, pre_tokenizer.steps_);
        }
        if ((type == "ByteLevel" || type == "Metaspace") &&
            ++rewriters > kMaxRewriters) {
          return json.Error("has too many ByteLevel and Metaspace components");
        }
        pre_tokenizer.removes_text_ |= !KeepsAllText(type, component);
        pre_tokenizer.replaces_spaces_ |= type == "Metaspace";
        if (type == "ByteLevel") ++pre_tokenizer.byte_levels_;
        return AddSteps(type, component, pre_tokenizer.steps_);
      }));
  return pre_tokenizer;
}

std::string PreTokenizer::SpellingOf(unsigned char byte) const {
  if (removes_text_ || (byte == ' ' && replaces_spaces_) ||
      (byte >= 0x80 && byte_levels_ == 0)) {
    return "";
  }
  std::string spelling(1, static_cast<char>(byte));
  for (int i = 0; i < byte_levels_; ++i) spelling = ToByteLevel(spelling);
  return spelling;
}

absl::Status PreTokenizer::RunFrom(size_t step, Fragment fragment,
                                   WorkMeter& meter, FragmentSink sink) const {
  if (fragment.text.empty()) return absl::OkStatus();
  if (step == steps_.size()) return sink(fragment);
  return steps_[step](fragment, meter, [&](Fragment part) {
    return RunFrom(step + 1, part, meter, sink);
  });
}

}  // namespace quire::scheduler
