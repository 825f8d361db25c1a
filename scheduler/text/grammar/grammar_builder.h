// Assembles one llguidance grammar from our own Lark rules and from clients'
// schemas, regexes, choices and grammars, which stay data.
//
//   GrammarBuilder builder;
//   builder.Define("start", GrammarBuilder::Literal("Answer: ") + " " +
//                               builder.AddShape(shape));
//
// Adding only takes notes, in linear time, and never fails. The work is done by
// Finish, which a cache can skip. No rule skips white space before or after its
// value. llguidance's lexer is greedy and never goes back, so free text before
// a value must end in a lazy lexeme.
//
// A schema becomes plain Lark, in these steps: schema.h, alternatives.h,
// value_graph.h and value_writer.h. llguidance's own %json would not do. It
// fixes the order of a tool's arguments, cannot write bare strings, and refuses
// the lookaheads and unions that pydantic and zod write. It also lets invalid
// text through: 0 for a number between 0 and 0.5, exclusive; the date
// 2023-02-29; and any value for a property whose name is spelt with an escape.

#ifndef QUIRE_SCHEDULER_TEXT_GRAMMAR_GRAMMAR_BUILDER_H_
#define QUIRE_SCHEDULER_TEXT_GRAMMAR_GRAMMAR_BUILDER_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/json/tree.h"
#include "common/work_meter.h"
#include "scheduler/text/grammar/output_shape.h"

namespace quire::scheduler {

enum class Enforcement {
  kExact,       // What cannot be enforced is refused.
  kBestEffort,  // What cannot be enforced is dropped.
};

// Compiles a grammar. INVALID_ARGUMENT means that llguidance refuses it, or
// that it allows no text.
using GrammarCheck = std::function<absl::Status(const std::string&)>;

class GrammarBuilder {
 public:
  // A tool's `parameters`. In all of its objects, properties may come in any
  // order, and undeclared ones only where the schema asks for them.
  struct Parameters {
    size_t index = 0;
  };

  // JSON's optional white space, as a terminal's body. It is the end of the
  // lexemes for `{`, `[`, `,` and `:`, and the start of those for `}` and `]`.
  static std::string_view JsonSpace();

  // A Lark string that matches exactly `text`.
  static std::string Literal(std::string_view text);

  // Writes "`head`: `body`", both in Lark of our own. The root is `start`.
  // Names that begin with "q_" or "Q_" are the builder's.
  void Define(std::string_view head, std::string_view body);

  // The functions that return a string return the name of a rule.

  std::string AddShape(const OutputShape& shape);

  // `field` is the schema's place in the request. A null schema is a tool with
  // no `parameters`, and allows any object.
  Parameters AddParameters(const Json& schema, std::string field,
                           Enforcement enforcement);

  // All the arguments, as a JSON object. With a `string_mark`, every string
  // stands unescaped between two of those, keys are bare, and there is no white
  // space.
  std::string AddArguments(Parameters parameters,
                           std::string_view string_mark = {});

  // One argument's strings, as bare text. This returns a terminal's name. With
  // no `name`, the argument is any that the schema does not list.
  std::string AddStringArgument(Parameters parameters,
                                std::optional<std::string_view> name);
  // Its other values, as JSON, or as None, True or False. Either of the two may
  // match nothing.
  std::string AddOtherArgument(Parameters parameters,
                               std::optional<std::string_view> name);

  // Equal only for builders that Finish alike.
  std::string Fingerprint() const;

  // The bytes that the builder holds.
  size_t bytes() const { return bytes_; }

  // Returns a Constraint's `grammar`, which has passed `check`, or an
  // INVALID_ARGUMENT that names the client's field.
  absl::StatusOr<std::string> Finish(const GrammarCheck& check,
                                     WorkMeter& meter) const;

 private:
  // Something of a client's.
  struct Source {
    enum class Kind { kSchema, kParameters, kRegex, kChoice, kLark };

    Kind kind = Kind::kSchema;
    Enforcement enforcement = Enforcement::kExact;
    std::string field;
    std::string text;  // JSON, but for a regex or Lark.
  };

  // A rule that was promised.
  struct Use {
    enum class Kind { kWhole, kStringArgument, kOtherArgument };

    Kind kind = Kind::kWhole;
    size_t source = 0;
    std::optional<std::string> argument;
    std::string string_mark;
  };

  class Assembly;

  size_t AddSource(Source source);
  std::string AddUse(Use use);
  std::string NameOfUse(size_t index) const;

  std::string rules_;
  std::vector<Source> sources_;
  std::vector<Use> uses_;
  size_t bytes_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_GRAMMAR_GRAMMAR_BUILDER_H_
