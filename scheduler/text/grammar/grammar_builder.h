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

#ifndef QUIRE_SCHEDULER_TEXT_GRAMMAR_GRAMMAR_BUILDER_H_
#define QUIRE_SCHEDULER_TEXT_GRAMMAR_GRAMMAR_BUILDER_H_

#include <cstddef>
#include <functional>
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

// Compiles a grammar. It gives INVALID_ARGUMENT if llguidance refuses it, and
// otherwise whether the grammar allows any text.
using GrammarCheck = std::function<absl::StatusOr<bool>(const std::string&)>;

class GrammarBuilder {
 public:
  // A tool's `parameters`. In all of its objects, properties may come in any
  // order, and undeclared ones only where the schema asks for them.
  struct Parameters {
    size_t index = 0;
  };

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

  // The value of one argument, and then `end`. A string is bare, and cannot
  // contain `end`. Any other value is JSON.
  std::string AddArgument(Parameters parameters, std::string_view name,
                          std::string_view end);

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
    size_t source = 0;
    bool is_argument = false;
    std::string name;  // Of the argument.
    std::string mark;  // Its `end`, or else the `string_mark`.
  };

  class Assembly;

  size_t AddSource(Source source);
  std::string AddUse(Use use);

  std::string rules_;
  std::vector<Source> sources_;
  std::vector<Use> uses_;
  size_t bytes_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_GRAMMAR_GRAMMAR_BUILDER_H_
