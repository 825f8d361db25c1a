#include "scheduler/text/grammar/grammar_builder.h"

#include <utility>

#include "common/crypto/digest.h"
#include "scheduler/text/lark/lark_writer.h"
#include "scheduler/text/schema/value_writer.h"

namespace quire::scheduler {

std::string GrammarBuilder::Literal(std::string_view text) {
  return lark::Literal(text);
}

std::string_view GrammarBuilder::JsonSpace() { return lark::kJsonSpace; }

void GrammarBuilder::Define(std::string_view head, std::string_view body) {
  rules_.append(head).append(": ").append(body).push_back('\n');
  bytes_ += head.size() + body.size();
}

std::string GrammarBuilder::AddShape(const OutputShape& shape) {
  Source source;
  source.field = shape.field;
  if (const auto* json = std::get_if<OutputShape::JsonSchema>(&shape.rule)) {
    source.text = json->schema.Dump();
  } else if (const auto* regex = std::get_if<OutputShape::Regex>(&shape.rule)) {
    source.kind = Source::Kind::kRegex;
    source.text = regex->pattern;
  } else if (const auto* lark = std::get_if<OutputShape::Lark>(&shape.rule)) {
    source.kind = Source::Kind::kLark;
    source.text = lark->grammar;
  } else {
    const auto& texts = std::get<OutputShape::Choice>(shape.rule).texts;
    source.kind = Source::Kind::kChoice;
    source.text = Json(Json::Array(texts.begin(), texts.end())).Dump();
  }
  return AddUse({Use::Kind::kWhole, AddSource(std::move(source)), {}, ""});
}

GrammarBuilder::Parameters GrammarBuilder::AddParameters(
    const Json& schema, std::string field, Enforcement enforcement) {
  return {AddSource({Source::Kind::kParameters, enforcement, std::move(field),
                     schema.is_null() ? "{}" : schema.Dump()})};
}

std::string GrammarBuilder::AddArguments(Parameters parameters,
                                         std::string_view string_mark) {
  return AddUse(
      {Use::Kind::kWhole, parameters.index, {}, std::string(string_mark)});
}

std::string GrammarBuilder::AddStringArgument(
    Parameters parameters, std::optional<std::string_view> name) {
  return AddUse({Use::Kind::kStringArgument, parameters.index,
                 std::optional<std::string>(name), ""});
}

std::string GrammarBuilder::AddOtherArgument(
    Parameters parameters, std::optional<std::string_view> name) {
  return AddUse({Use::Kind::kOtherArgument, parameters.index,
                 std::optional<std::string>(name), ""});
}

std::string GrammarBuilder::Fingerprint() const {
  Digest digest(Digest::Algorithm::kSha256);
  const auto add = [&digest](std::string_view text) {
    digest.Add(fmt::format("{}:", text.size()));
    digest.Add(text);
  };
  add(rules_);
  for (const Source& source : sources_) {
    add(fmt::format("source {} {}", static_cast<int>(source.kind),
                    static_cast<int>(source.enforcement)));
    add(source.text);
  }
  for (const Use& use : uses_) {
    add(fmt::format("use {} {} {}", static_cast<int>(use.kind), use.source,
                    use.argument.has_value()));
    add(use.argument.value_or(""));
    add(use.string_mark);
  }
  return digest.Finish();
}

size_t GrammarBuilder::AddSource(Source source) {
  bytes_ += sizeof(source) + source.field.size() + source.text.size();
  sources_.push_back(std::move(source));
  return sources_.size() - 1;
}

std::string GrammarBuilder::AddUse(Use use) {
  bytes_ += sizeof(use) + use.argument.value_or("").size();
  uses_.push_back(std::move(use));
  return NameOfUse(uses_.size() - 1);
}

std::string GrammarBuilder::NameOfUse(size_t index) const {
  const bool is_terminal = uses_[index].kind == Use::Kind::kStringArgument;
  return fmt::format("{}{}", is_terminal ? "Q_USE" : "q_use", index);
}

}  // namespace quire::scheduler
