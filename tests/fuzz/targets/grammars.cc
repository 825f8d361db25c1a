// A JSON object with a client's "schema", "regex", "choice" or "lark", or a
// tool's "parameters". Whatever passes the checker is safe to compile and to
// follow, a mask agrees with what the matcher then takes, and a finished text
// is of the kind that was asked for.

#include <algorithm>
#include <chrono>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "common/grammar/checker/checker.h"
#include "common/grammar/matcher.h"
#include "common/json/tree.h"
#include "common/utf8.h"
#include "scheduler/text/grammar/grammar_builder.h"
#include "tests/common/grammar/small_grammars.h"
#include "tests/fuzz/harness.h"

namespace quire::scheduler {
namespace {

constexpr TokenId kEnd = 256;
constexpr int kMaxTokens = 40;

std::optional<OutputShape> ShapeOf(const Json& input) {
  if (const Json* schema = input.Find("schema")) {
    return OutputShape{OutputShape::JsonSchema{*schema}, "schema"};
  }
  if (const std::string* regex = input["regex"].string()) {
    return OutputShape{OutputShape::Regex{*regex}, "regex"};
  }
  if (const std::string* lark = input["lark"].string()) {
    return OutputShape{OutputShape::Lark{*lark}, "lark"};
  }
  const Json::Array* choice = input["choice"].array();
  if (choice == nullptr) return std::nullopt;
  std::vector<std::string> texts;
  for (const Json& text : *choice) {
    if (text.string() != nullptr) texts.push_back(*text.string());
  }
  return OutputShape{OutputShape::Choice{texts}, "choice"};
}

std::string AddTool(const Json& input, GrammarBuilder& builder) {
  const auto parameters = builder.AddParameters(
      input["parameters"], "parameters",
      input.Find("strict") ? Enforcement::kExact : Enforcement::kBestEffort);
  if (const std::string* name = input["argument"].string()) {
    return builder.AddStringArgument(parameters, *name) + " | " +
           builder.AddOtherArgument(parameters, *name);
  }
  return builder.AddArguments(parameters, input.Find("marked") ? "<|>" : "");
}

absl::Status Check(const std::string& grammar) {
  static auto& checker = *new grammar::Checker;
  // Here the grammar is compiled again, many times more slowly.
  const absl::Status status =
      checker.Check(grammar, std::chrono::milliseconds(50));
  return absl::IsDeadlineExceeded(status) ? InvalidArgument("it is slow")
                                          : status;
}

// Returns a text of the grammar's, unless that is long or meets a limit.
std::optional<std::string> Walk(const std::string& source, size_t seed) {
  static const auto& vocabulary = *new grammar::Vocabulary(
      grammar::Vocabulary::Create(grammar::ByteTokens(),
                                  grammar::kByteVocabSize)
          .value());
  auto matcher = grammar::Matcher::Compile(vocabulary, source);
  if (!fuzz::Accepted(matcher.status())) return std::nullopt;
  std::minstd_rand random(seed);
  std::vector<uint32_t> mask(vocabulary.mask_words());
  std::string text;
  while (text.size() < kMaxTokens && fuzz::Accepted(matcher->FillMask(mask))) {
    std::vector<TokenId> allowed;
    std::vector<TokenId> forbidden;
    for (TokenId token = 0; token <= kEnd; ++token) {
      (mask[token / 32] >> (token % 32) & 1 ? allowed : forbidden)
          .push_back(token);
    }
    QUIRE_CHECK(!allowed.empty());
    QUIRE_CHECK((allowed.back() == kEnd) == matcher->IsAccepting());
    if (random() % kMaxTokens == 0) {
      const TokenId wrong = forbidden[random() % forbidden.size()];
      QUIRE_CHECK(!matcher->Consume(wrong).ok());
      return std::nullopt;
    }
    // Strings would seldom end by chance.
    const bool quotes =
        random() % 4 == 0 && std::ranges::count(allowed, '"') > 0;
    const TokenId token = quotes ? '"' : allowed[random() % allowed.size()];
    if (token == kEnd) return text;
    if (!fuzz::Accepted(matcher->Consume(token))) break;
    text += static_cast<char>(token);
  }
  return std::nullopt;
}

}  // namespace
}  // namespace quire::scheduler

bool quire::fuzz::Exercise(std::string_view input) {
  const absl::StatusOr<Json> json = Json::Parse(input, "the input");
  if (!json.ok()) return false;
  const auto shape = scheduler::ShapeOf(*json);
  scheduler::GrammarBuilder builder;
  builder.Define("start", shape ? builder.AddShape(*shape)
                                : scheduler::AddTool(*json, builder));
  WorkMeter meter;
  const auto grammar = builder.Finish(scheduler::Check, meter);
  if (!Accepted(grammar.status())) return false;

  const auto text = scheduler::Walk(*grammar, input.size());
  if (!text || !shape) return true;
  QUIRE_CHECK(IsUtf8(*text));
  using Shape = scheduler::OutputShape;
  if (std::holds_alternative<Shape::JsonSchema>(shape->rule)) {
    QUIRE_CHECK(Json::Parse(*text, "the output").ok());
  } else if (const auto* choice = std::get_if<Shape::Choice>(&shape->rule)) {
    QUIRE_CHECK(std::ranges::count(choice->texts, *text) > 0);
  }
  return true;
}
