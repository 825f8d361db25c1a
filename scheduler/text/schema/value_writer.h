#ifndef QUIRE_SCHEDULER_TEXT_SCHEMA_VALUE_WRITER_H_
#define QUIRE_SCHEDULER_TEXT_SCHEMA_VALUE_WRITER_H_

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "scheduler/text/lark/lark_writer.h"
#include "scheduler/text/schema/value_graph.h"

namespace quire::scheduler::lark {

// Nothing, one space, or one new line with its indentation. With no limit, a
// small model may write white space for ever.
inline constexpr std::string_view kJsonSpace = R"(/( |\r?\n[ \t]{0,64})?/)";

// How values are written. The default is JSON.
struct Notation {
  // Whether an object's members may come in any order, and not only as listed.
  bool any_order = false;
  // If set, strings stand unescaped between two of these, and keys are bare.
  std::string string_mark;
};

// Writes the rules for the sets of one graph.
class ValueWriter {
 public:
  ValueWriter(Notation notation, LarkWriter& writer, Effort& effort);

  // Returns a name. `set` must last as long as the writer.
  std::string Write(const ValueSet& set);
  // These divide the values of `sets`. Each returns a name, which may match
  // nothing. The strings are a terminal, without quotes or escapes.
  std::string WriteBareStrings(std::span<const ValueSet* const> sets);
  std::string WriteNonStrings(std::span<const ValueSet* const> sets);

 private:
  // Lists of members that are not empty, by how many optional ones they have.
  struct Lists {
    std::vector<std::vector<std::string>> by_count;
    bool may_be_empty = false;
  };

  std::string Terminal(std::string body);
  std::string Rule(std::string body);
  std::string Name(const ValueSet& set);
  std::vector<std::string> Options(const ValueSet& set, bool with_strings);
  void WritePending();

  std::string String(const std::string& content);
  std::string Key(std::string_view name);
  std::string Constant(const Json& value);
  std::string Array(const ArraySet& array);
  std::string Object(const ObjectSet& object);
  std::string Others(const ObjectSet& object);
  std::string Member(const ObjectSet::Member& member);
  std::string Distinct(const std::vector<std::string>& items,
                       const std::string& repeatable, size_t num_required,
                       Range size);
  Lists InOrder(std::span<const ObjectSet::Member> members, Range count);
  std::string Enclosed(char open, char close, const std::string& content,
                       bool may_be_empty);

  const Notation notation_;
  const Spelling spelling_;
  LarkWriter& writer_;
  Effort& effort_;
  const std::string space_;
  const std::string comma_;
  const std::string colon_;
  std::unordered_map<const ValueSet*, std::string> names_;
  std::vector<const ValueSet*> pending_;
};

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_SCHEMA_VALUE_WRITER_H_
