#include "scheduler/text/tokenizer/components.h"

#include <vector>

#include "common/status.h"
#include "common/utf8.h"

namespace quire::scheduler {
namespace {

constexpr int kMaxNesting = 16;
// Each component costs a pass over the text, and in a pre-tokenizer also a
// level of recursion.
constexpr int kMaxComponents = 256;

absl::Status Visit(const JsonReader& component, std::string_view list_name,
                   ComponentVisitor visit, int depth) {
  QUIRE_ASSIGN_OR_RETURN(const std::string type,
                         component["type"].As<std::string>());
  if (type != "Sequence") return visit(type, component);
  if (depth == kMaxNesting) return component.Error("is nested too deeply");
  QUIRE_ASSIGN_OR_RETURN(const std::vector<JsonReader> members,
                         component[list_name].Elements());
  for (const JsonReader& member : members) {
    QUIRE_RETURN_IF_ERROR(Visit(member, list_name, visit, depth + 1));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ForEachComponent(const JsonReader& stage,
                              std::string_view list_name,
                              ComponentVisitor visit) {
  if (stage.missing()) return absl::OkStatus();
  int count = 0;
  const auto counted = [&](const std::string& type,
                           const JsonReader& component) {
    return ++count <= kMaxComponents ? visit(type, component)
                                     : stage.Error("has too many components");
  };
  return Visit(stage, list_name, counted, 0);
}

absl::Status UnsupportedValue(const JsonReader& field, std::string_view value) {
  return field.Error(fmt::format("is \"{}\", which is not supported", value));
}

absl::Status CheckGrowth(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return absl::OkStatus();
  return InvalidArgument(
      "the tokenizer's rewriting makes a text too long: over {} bytes",
      max_bytes);
}

absl::Status AppendWithin(std::string_view part, size_t max_bytes,
                          MemoryCharge& charge, std::string& text) {
  QUIRE_RETURN_IF_ERROR(charge.MakeRoom(text, part.size()));
  text += part;
  return CheckGrowth(text, max_bytes);
}

absl::StatusOr<std::string> Joined(std::string_view first,
                                   std::string_view second,
                                   MemoryCharge& charge) {
  std::string text;
  QUIRE_RETURN_IF_ERROR(charge.MakeRoom(text, first.size() + second.size()));
  text.append(first).append(second);
  return text;
}

absl::StatusOr<Metaspace> Metaspace::FromJson(const JsonReader& json) {
  Metaspace metaspace;
  QUIRE_ASSIGN_OR_RETURN(metaspace.replacement,
                         json["replacement"].As<std::string>());
  const std::string& text = metaspace.replacement;
  if (text.empty() || CharacterSize(text[0]) != text.size()) {
    return json["replacement"].Error("must be one character");
  }
  // Older files have only this switch.
  QUIRE_ASSIGN_OR_RETURN(const bool add_prefix_space,
                         json["add_prefix_space"].AsOr(true));
  const JsonReader field = json["prepend_scheme"];
  QUIRE_ASSIGN_OR_RETURN(const std::string scheme,
                         field.AsOr<std::string>("always"));
  if (scheme == "never" || !add_prefix_space) {
    metaspace.prepend = Prepend::kNever;
  } else if (scheme == "first") {
    metaspace.prepend = Prepend::kFirst;
  } else if (scheme != "always") {
    return UnsupportedValue(field, scheme);
  }
  return metaspace;
}

}  // namespace quire::scheduler
