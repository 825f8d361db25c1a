// The values that a schema allows, in a form that maps directly to a grammar.

#ifndef QUIRE_SCHEDULER_TEXT_SCHEMA_VALUE_GRAPH_H_
#define QUIRE_SCHEDULER_TEXT_SCHEMA_VALUE_GRAPH_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/text/lark/number_writer.h"
#include "scheduler/text/lark/text_writer.h"
#include "scheduler/text/schema/schema.h"

namespace quire::scheduler::lark {

// The most things that one rule can keep from repeating.
inline constexpr size_t kMaxDistinct = 64;

struct ValueSet;

struct ArraySet {
  Range size;
  std::vector<const ValueSet*> first_items;
  const ValueSet* other_items = nullptr;
  // If not empty, the items are instead distinct ones of these.
  std::vector<const Json*> distinct_items;
};

struct ObjectSet {
  struct Member {
    std::string_view name;
    const ValueSet* value = nullptr;
    bool is_required = false;
  };
  // Any number of members with these names. No grammar can keep them from
  // repeating, so together they count as one towards the least size.
  struct Others {
    TextSet names;
    const ValueSet* value = nullptr;
  };

  Range size;
  std::vector<Member> members;
  std::vector<Others> others;
};

// The union of its members.
struct ValueSet {
  bool empty() const {
    return constants.empty() && numbers.empty() && strings.empty() &&
           arrays.empty() && objects.empty();
  }

  std::vector<const Json*> constants;
  std::vector<NumberSet> numbers;
  std::vector<TextSet> strings;
  std::vector<ArraySet> arrays;
  std::vector<ObjectSet> objects;
};

struct GraphOptions {
  // The root is then an object, and an object that lists its properties has no
  // others unless it says so.
  bool is_tool = false;
  // Whether a rule or terminal matches any text. An error means that llguidance
  // cannot enforce it.
  std::function<absl::StatusOr<bool>(const std::string& name)> has_text;
};

// The first set is the root's. Only that may be empty: whatever it refers to
// has a finite value, so a model is never led into a dead end.
std::deque<ValueSet> BuildValueGraph(const Schema& root,
                                     const GraphOptions& options,
                                     SchemaPool& pool, LarkWriter& writer);

// Removes all that has no finite value, and the references to it.
void PruneValueGraph(std::deque<ValueSet>& sets, Effort& effort);

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_SCHEMA_VALUE_GRAPH_H_
