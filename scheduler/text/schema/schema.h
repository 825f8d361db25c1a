// A JSON Schema of any draft, with its references resolved.

#ifndef QUIRE_SCHEDULER_TEXT_SCHEMA_SCHEMA_H_
#define QUIRE_SCHEDULER_TEXT_SCHEMA_SCHEMA_H_

#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "common/json/tree.h"
#include "scheduler/text/lark/effort.h"
#include "scheduler/text/lark/number_writer.h"
#include "scheduler/text/lark/regex.h"

namespace quire::scheduler::lark {

using Types = unsigned;
inline constexpr Types kNull = 1;
inline constexpr Types kBoolean = 2;
inline constexpr Types kInteger = 4;
inline constexpr Types kFraction = 8;
inline constexpr Types kNumber = kInteger | kFraction;
inline constexpr Types kString = 16;
inline constexpr Types kArray = 32;
inline constexpr Types kObject = 64;
inline constexpr Types kAllTypes = 127;

Types TypeOf(const Json& value);
// `value` must be a number.
Number NumberOf(const Json& value);
// Equal for exactly those values that JSON Schema calls equal.
std::string IdentityOf(const Json& value);

struct Constants {
  std::vector<const Json*> list;
  std::unordered_set<std::string> identities;
};

struct Schema;
// Schemas that must all hold.
using Conjunction = std::vector<const Schema*>;

// A value must meet every member that concerns its type.
struct Schema {
  void AddProperty(std::string_view name, const Schema* schema) {
    if (properties.emplace(name, schema).second) property_order.push_back(name);
  }

  // Adds what this asks of a property, or of an item, to `result`. Where
  // validators differ it adds all that any asks if `strictly`, and else only
  // what all ask.
  void AddForProperty(std::string_view name, bool strictly, Conjunction& result,
                      Effort& effort) const;
  void AddForItem(size_t index, Conjunction& result) const;

  // Judges `value` by everything, or by all but the members from `all_of` on.
  Verdict Judge(const Json& value, Effort& effort, int depth = 0) const;
  Verdict JudgeLocally(const Json& value, Effort& effort, int depth = 0) const;

  std::string path;  // For messages.
  // What it is the same as: itself, the target of a lone `$ref`, or null if it
  // allows everything.
  const Schema* essence = this;

  Types types = kAllTypes;
  const Constants* constants = nullptr;
  const Constants* not_constants = nullptr;

  Interval interval;
  const Json* divisor = nullptr;

  Range length;
  const Regex* pattern = nullptr;
  const Regex* not_pattern = nullptr;

  Range num_items;
  std::vector<const Schema*> first_items;
  const Schema* other_items = nullptr;
  bool unique_items = false;

  Range num_properties;
  std::unordered_map<std::string_view, const Schema*> properties;
  std::vector<std::string_view> property_order;
  std::vector<std::pair<const Regex*, const Schema*>> pattern_properties;
  const Schema* other_properties = nullptr;
  const Schema* property_names = nullptr;
  std::vector<std::string_view> required;
  bool lists_properties = false;  // Whether the client wrote `properties`.
  // Whether they were written after the subschemas below, and so come after
  // those subschemas' properties.
  bool properties_come_last = false;

  Conjunction all_of;
  std::vector<const Schema*> any_of;
  std::vector<const Schema*> one_of;
  const Schema* negated = nullptr;
  std::string_view negating_keyword = "not";
  // What only some validators check: `format`, and other drafts' keywords. It
  // is enforced, but breaking it is no way to fail the schema.
  const Schema* optional_part = nullptr;
};

// Adds the essence of `schema`, which may be null, unless it is there already.
void Conjoin(const Schema* schema, Conjunction& conjunction);

// Owns the parts of one client's schema, whose Json must outlive it.
class SchemaPool {
 public:
  // If not `exact`, what cannot be enforced is dropped.
  SchemaPool(bool exact, Effort& effort) : exact_(exact), effort_(effort) {}

  Schema& NewSchema(std::string path);
  const Constants* NewConstants(const std::vector<const Json*>& values);
  absl::StatusOr<const Regex*> ParseRegex(const std::string& pattern);

  // Fails the effort if the schema is to be exact.
  void Refuse(std::string_view keyword, const Schema& where,
              std::string_view problem = "cannot be enforced");

  bool exact() const { return exact_; }
  Effort& effort() const { return effort_; }

 private:
  const bool exact_;
  Effort& effort_;
  std::deque<Schema> schemas_;
  std::deque<Constants> constants_;
  std::unordered_map<std::string, absl::StatusOr<Regex>> regexes_;
};

// Reads what can be reached from the root of `document`. Nothing is fetched.
const Schema* ReadSchema(const Json& document, SchemaPool& pool);

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_SCHEMA_SCHEMA_H_
