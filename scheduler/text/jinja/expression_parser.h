#ifndef QUIRE_SCHEDULER_TEXT_JINJA_EXPRESSION_PARSER_H_
#define QUIRE_SCHEDULER_TEXT_JINJA_EXPRESSION_PARSER_H_

#include <span>
#include <vector>

#include "scheduler/text/jinja/syntax.h"
#include "scheduler/text/jinja/token_stream.h"

namespace quire::scheduler::jinja {

// Recursive descent, with Jinja's precedence, which is not quite Python's: a
// sign binds tighter than `**`, which groups from the left.
class ExpressionParser {
 public:
  ExpressionParser(TokenStream& tokens, StringPool& strings)
      : tokens_(tokens), strings_(strings) {}

  Expression ParseExpression();
  // One expression, or several with commas between them. Without `conditional`,
  // an `if` ends it.
  Expression ParseTuple(bool conditional = true);
  // What can be assigned to.
  Expression ParseTarget(bool allow_attributes = false);
  // One filter of `subject`, from its name on.
  Expression ParseFilter(Expression subject);

  // A node on the line of the last token read. Fails if the tree gets too deep.
  Expression Make(Expression::Kind kind, std::vector<Expression> operands = {},
                  Value value = {}) const;
  Expression Wrap(Expression::Kind kind, Expression operand,
                  Value value = {}) const;
  Expression Constant(Value value) const;

 private:
  // In order of precedence.
  Expression ParseOr();
  Expression ParseAnd();
  Expression ParseNot();
  Expression ParseComparison();
  Expression ParseArithmetic(size_t level);
  Expression ParseFiltered();
  Expression ParseSigned();
  Expression ParsePrimary();

  Expression ParseStrings();
  Expression ParseBrackets(Expression::Kind kind, std::string_view closing);
  Expression ParsePostfixes(Expression owner);
  Expression ParseSubscript(Expression owner);
  Expression ParseTest(Expression subject);
  // From the opening parenthesis on.
  void ParseArguments(std::vector<Expression>& arguments);
  Expression ParseCall(Expression function);
  Expression ParseSingleTarget(bool allow_attributes);

  Expression Pair(Expression::Kind kind, Expression left,
                  Expression right) const;
  // Takes the next token if it is one of `choices`.
  const Operator* SkipOperator(std::span<const Operator> choices);
  bool AtEndOfTuple() const;

  TokenStream& tokens_;
  StringPool& strings_;
};

}  // namespace quire::scheduler::jinja

#endif  // QUIRE_SCHEDULER_TEXT_JINJA_EXPRESSION_PARSER_H_
