#include "scheduler/text/grammar/grammar_builder.h"

#include <utility>

#include "common/crypto/digest.h"
#include "common/error_details.h"
#include "common/escape.h"

namespace quire::scheduler {

std::string GrammarBuilder::Literal(std::string_view text) {
  return Quoted(text);
}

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
  return AddUse({AddSource(std::move(source)), /*is_argument=*/false, "", ""});
}

GrammarBuilder::Parameters GrammarBuilder::AddParameters(
    const Json& schema, std::string field, Enforcement enforcement) {
  return {AddSource({Source::Kind::kParameters, enforcement, std::move(field),
                     schema.is_null() ? "{}" : schema.Dump()})};
}

std::string GrammarBuilder::AddArguments(Parameters parameters,
                                         std::string_view string_mark) {
  return AddUse(
      {parameters.index, /*is_argument=*/false, "", std::string(string_mark)});
}

std::string GrammarBuilder::AddArgument(Parameters parameters,
                                        std::string_view name,
                                        std::string_view end) {
  return AddUse({parameters.index, /*is_argument=*/true, std::string(name),
                 std::string(end)});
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
    add(fmt::format("use {} {}", use.source, use.is_argument));
    add(use.name);
    add(use.mark);
  }
  return digest.Finish();
}

size_t GrammarBuilder::AddSource(Source source) {
  bytes_ += sizeof(source) + source.field.size() + source.text.size();
  sources_.push_back(std::move(source));
  return sources_.size() - 1;
}

std::string GrammarBuilder::AddUse(Use use) {
  bytes_ += sizeof(use) + use.name.size() + use.mark.size();
  uses_.push_back(std::move(use));
  return fmt::format("q_use{}", uses_.size() - 1);
}

absl::StatusOr<std::string> GrammarBuilder::Finish(const GrammarCheck& check,
                                                   WorkMeter& meter) const {
  QUIRE_RETURN_IF_ERROR(meter.Check());
  std::string lark = rules_;
  for (size_t i = 0; i < uses_.size(); ++i) {
    const Use& use = uses_[i];
    const Source& source = sources_[use.source];
    std::string body = "%json " + source.text;
    if (use.is_argument) {
      lark +=
          fmt::format("q_text{}[lazy]: /(?s:.*)/ {}\n", i, Literal(use.mark));
      body = fmt::format("q_text{}", i);
    } else if (source.kind > Source::Kind::kParameters) {
      return InvalidField(source.field, "is not supported");
    }
    lark += fmt::format("q_use{}: {}\n", i, body);
  }
  const Json root = Json::Object{{"lark_grammar", lark}};
  std::string grammar =
      Json(Json::Object{{"grammars", Json::Array{root}}}).Dump();
  QUIRE_RETURN_IF_ERROR(check(grammar).status());
  return grammar;
}

}  // namespace quire::scheduler
