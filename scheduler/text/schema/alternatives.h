// Takes the logic out of schemas: `allOf`, `anyOf`, `oneOf`, `not` and `if`
// become a list of alternatives, each of which only has conditions to meet.

#ifndef QUIRE_SCHEDULER_TEXT_SCHEMA_ALTERNATIVES_H_
#define QUIRE_SCHEDULER_TEXT_SCHEMA_ALTERNATIVES_H_

#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "scheduler/text/schema/schema.h"

namespace quire::scheduler::lark {

struct Alternative {
  // A schema that the value must fail, and the one that says so.
  struct Exclusion {
    const Schema* owner = nullptr;
    // If set, the exclusion is of all the owner's `one_of` but this one.
    std::optional<size_t> chosen;
  };

  Range Intersection(Range Schema::*member) const;
  Interval interval() const;
  Conjunction ForProperty(std::string_view name, bool strictly,
                          Effort& effort) const;
  Conjunction ForItem(size_t index) const;

  // The value must pass JudgeLocally of each.
  Conjunction parts;
  Types types = kAllTypes;
  // If set, these are exactly the values.
  std::optional<std::vector<const Json*>> constants;
  std::vector<Exclusion> exclusions;  // Empty in a result.
};

class Expander {
 public:
  explicit Expander(SchemaPool& pool) : pool_(pool), effort_(pool.effort()) {}

  // Every value of an alternative is valid. The converse holds too, except that
  // of the ways to fail a schema only the first few are kept. If no way can be
  // written, though there may be one, the schema is refused.
  std::vector<Alternative> Expand(const Conjunction& schemas) {
    return Expand(schemas, {});
  }

 private:
  using Alternatives = std::vector<Alternative>;

  struct Scope {
    // Whether to err towards too few values, or else towards too many.
    bool strictly = true;
    int depth = 0;  // Of properties and items, when looking ahead.
  };
  struct Ways {
    std::vector<const Schema*> list;
    bool is_complete = true;
  };
  struct Outlook {
    bool has_values = true;
    bool lost_ways = false;
  };

  Alternatives Expand(const Conjunction& schemas, Scope scope);
  void Apply(const Schema& schema, Scope scope, int nesting,
             Alternatives& alternatives);
  void Branch(const Schema& owner, bool exclusive, Scope scope, int nesting,
              Alternatives& alternatives);
  void FindConstants(Alternative& alternative, Scope scope);
  void Exclude(Alternative alternative, Scope scope, Alternatives& result);

  // These look a few levels down, and say true if in doubt.
  bool MayHaveValues(Alternative& alternative, Scope scope);
  bool MayHaveValues(const Conjunction& schemas, Scope scope);
  bool MayOverlap(const Alternative& alternative, const Schema& schema,
                  Scope scope);

  // A value that meets any of these fails `schema`. They are kept, so that a
  // recursive schema leads to finitely many conjunctions.
  const Ways& WaysToFail(const Schema& schema);
  std::vector<const Schema*> WaysToFailByName(const Schema& schema,
                                              const Alternative& context);
  const Schema* BadProperty(const Schema& schema, std::string_view name);
  const Schema* Negation(const Schema* schema);

  SchemaPool& pool_;
  Effort& effort_;
  size_t lost_ways_ = 0;  // Rises when a way to fail could not be written.
  std::map<std::tuple<Conjunction, bool, int>, Outlook> outlooks_;
  std::unordered_map<const Schema*, Ways> ways_;
  std::map<std::pair<const Schema*, std::string_view>, const Schema*>
      bad_properties_;
  std::unordered_map<const Schema*, const Schema*> negations_;
};

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_SCHEMA_ALTERNATIVES_H_
