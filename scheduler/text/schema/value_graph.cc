#include "scheduler/text/schema/value_graph.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "scheduler/text/schema/alternatives.h"

namespace quire::scheduler::lark {
namespace {

// llguidance follows all of a value's arrays and objects at once, and fails in
// the middle of an output at 2000 items. Each way to go on takes up to three.
constexpr size_t kMaxWidth = 600;
// With more patterns than this, a name may match only one of them.
constexpr size_t kMaxOverlappingPatterns = 3;

// Null and the booleans that `alternative` allows.
std::vector<const Json*> Keywords(const Alternative& alternative,
                                  Effort& effort) {
  static const auto& all = *new std::array<Json, 3>{nullptr, true, false};
  std::vector<const Json*> result;
  for (const Json& value : all) {
    if (std::ranges::all_of(alternative.parts, [&](const Schema* part) {
          return part->JudgeLocally(value, effort) == Verdict::kYes;
        })) {
      result.push_back(&value);
    }
  }
  return result;
}

bool IsContainer(const Json* value) {
  return (TypeOf(*value) & (kArray | kObject)) != 0;
}

// The most members that may come next at any one place.
size_t Width(const ObjectSet& object, bool any_order) {
  // In any order every member may come first, but takes only one item.
  size_t widest = any_order && object.members.size() <= kMaxDistinct
                      ? (object.members.size() + 2) / 3
                      : 0;
  size_t run = 0;
  for (const ObjectSet::Member& member : object.members) {
    run = member.is_required ? 0 : run + 1;
    widest = std::max(widest, run);
  }
  return 1 + widest + object.others.size();
}

// The first part that has `member` set, or null.
template <typename Member>
const Schema* PartWith(const Alternative& alternative, Member member) {
  const auto found = std::ranges::find_if(alternative.parts, member);
  return found == alternative.parts.end() ? nullptr : *found;
}

class GraphBuilder {
 public:
  GraphBuilder(const GraphOptions& options, SchemaPool& pool,
               LarkWriter& writer)
      : options_(options),
        pool_(pool),
        effort_(pool.effort()),
        writer_(writer),
        expander_(pool) {}

  std::deque<ValueSet> Build(const Schema& root) && {
    Conjunction schemas;
    Conjoin(&root, schemas);
    if (options_.is_tool) {
      Schema& object = pool_.NewSchema(root.path);
      object.types = kObject;
      schemas.push_back(&object);
    }
    SetOf(std::move(schemas));
    for (size_t i = 0; i < sets_.size() && effort_.ok(); ++i) {
      Fill(*queue_[i], sets_[i]);
    }
    PruneValueGraph(sets_, effort_);
    return std::move(sets_);
  }

 private:
  const ValueSet* SetOf(Conjunction schemas) {
    effort_.Spend(4 + schemas.size());
    const auto [entry, is_new] = known_.try_emplace(std::move(schemas));
    if (is_new) {
      effort_.Hold(2 * sizeof(ValueSet) + 8 * entry->first.size());
      entry->second = &sets_.emplace_back();
      queue_.push_back(&entry->first);
    }
    return entry->second;
  }

  void Fill(const Conjunction& schemas, ValueSet& set) {
    for (const Alternative& alternative : expander_.Expand(schemas)) {
      const std::vector<const Json*> constants =
          alternative.constants ? *alternative.constants
                                : Keywords(alternative, effort_);
      if (!effort_.Hold(512 + 16 * constants.size())) return;
      std::ranges::copy(constants, std::back_inserter(set.constants));
      if (alternative.constants) continue;
      if ((alternative.types & kNumber) != 0) AddNumbers(alternative, set);
      if ((alternative.types & kString) != 0) AddStrings(alternative, set);
      if ((alternative.types & kArray) != 0) AddArrays(alternative, set);
      if ((alternative.types & kObject) != 0) AddObjects(alternative, set);
    }
    size_t width = set.arrays.size() + set.strings.size() +
                   std::ranges::count_if(set.constants, IsContainer);
    for (const ObjectSet& object : set.objects) {
      width += Width(object, options_.is_tool);
    }
    if (width > kMaxWidth) {
      effort_.Fail(
          "has more than {} alternatives and optional properties at {}",
          kMaxWidth, Excerpt(schemas[0]->path));
    }
  }

  void AddNumbers(const Alternative& alternative, ValueSet& set) {
    NumberSet numbers = {alternative.interval(),
                         (alternative.types & kInteger) != 0,
                         (alternative.types & kFraction) != 0,
                         {}};
    std::vector<Number> gaps;
    for (const Schema* part : alternative.parts) {
      if (part->divisor != nullptr) numbers.divisors.push_back(part->divisor);
      if (part->not_constants == nullptr) continue;
      effort_.Hold(sizeof(NumberSet) * part->not_constants->list.size());
      for (const Json* value : part->not_constants->list) {
        if ((TypeOf(*value) & kNumber) != 0) gaps.push_back(NumberOf(*value));
      }
    }
    std::ranges::sort(gaps);
    for (size_t i = 0; i <= gaps.size() && effort_.ok(); ++i) {
      NumberSet piece = numbers;
      if (i > 0) piece.interval.Intersect(Interval::Above(gaps[i - 1], false));
      if (i < gaps.size()) {
        piece.interval.Intersect(Interval::Below(gaps[i], false));
      }
      if (piece.IsEmpty()) continue;
      if (!piece.divisors.empty()) {
        const absl::StatusOr<bool> has_text =
            options_.has_text(WriteNumbers(piece, writer_, effort_));
        if (!has_text.ok() || !piece.integers) {
          pool_.Refuse("multipleOf", *PartWith(alternative, &Schema::divisor));
          piece.divisors.clear();
        } else if (!*has_text) {
          continue;
        }
      }
      set.numbers.push_back(std::move(piece));
    }
  }

  void Narrow(const Alternative& alternative, TextSet& texts) {
    texts.length.Intersect(alternative.Intersection(&Schema::length));
    for (const Schema* part : alternative.parts) {
      if (part->pattern != nullptr &&
          std::ranges::count(texts.patterns, part->pattern) == 0) {
        texts.patterns.push_back(part->pattern);
      }
      if (part->not_pattern != nullptr) {
        texts.not_patterns.push_back(part->not_pattern);
      }
      if (part->not_constants == nullptr) continue;
      effort_.Hold(32 * part->not_constants->list.size());
      for (const Json* value : part->not_constants->list) {
        if (const std::string* text = value->string()) {
          texts.not_texts.emplace_back(*text);
        }
      }
    }
  }

  // Drops the patterns if they cannot be enforced.
  bool HasText(TextSet& texts, std::string_view keyword,
               const Alternative& alternative) {
    if (texts.length.empty()) return false;
    if (!texts.MayBeEmpty()) return true;
    const absl::StatusOr<bool> has_text =
        options_.has_text(WriteTexts(texts, Spelling::kJson, writer_, effort_));
    if (has_text.ok()) return *has_text;
    pool_.Refuse(keyword, *alternative.parts.front(),
                 "is too complex to enforce");
    texts.patterns.clear();
    texts.not_patterns.clear();
    return true;
  }

  void AddStrings(const Alternative& alternative, ValueSet& set) {
    TextSet texts;
    Narrow(alternative, texts);
    if (HasText(texts, "pattern", alternative)) {
      set.strings.push_back(std::move(texts));
    }
  }

  void AddArrays(const Alternative& alternative, ValueSet& set) {
    ArraySet array;
    array.size = alternative.Intersection(&Schema::num_items);
    size_t num_first = 0;
    for (const Schema* part : alternative.parts) {
      num_first = std::max(num_first, part->first_items.size());
    }
    const Schema* unique = PartWith(alternative, &Schema::unique_items);
    if (unique != nullptr && array.size.max > 1) {
      if (num_first == 0) array.distinct_items = Few(alternative.ForItem(0));
      if (array.distinct_items.empty()) {
        pool_.Refuse("uniqueItems", *unique,
                     "can be enforced only for an `enum` of up to 64 items");
      }
    }
    for (size_t i = 0;
         i < num_first && effort_.Hold(16 * alternative.parts.size()); ++i) {
      array.first_items.push_back(SetOf(alternative.ForItem(i)));
    }
    array.other_items = SetOf(alternative.ForItem(num_first));
    set.arrays.push_back(std::move(array));
  }

  // Lists the values of `schemas`, unless there are too many.
  std::vector<const Json*> Few(const Conjunction& schemas) {
    std::vector<const Json*> values;
    for (const Alternative& alternative : expander_.Expand(schemas)) {
      if (!alternative.constants &&
          (alternative.types & ~(kNull | kBoolean)) != 0) {
        return {};
      }
      std::ranges::copy(
          alternative.constants.value_or(Keywords(alternative, effort_)),
          std::back_inserter(values));
    }
    values = pool_.NewConstants(values)->list;
    if (values.size() > kMaxDistinct) values.clear();
    return values;
  }

  void AddObjects(const Alternative& alternative, ValueSet& set) {
    Conjunction name_rules;
    std::unordered_set<std::string_view> required;
    std::vector<std::string_view> names;
    for (const Schema* part : alternative.parts) {
      Conjoin(part->property_names, name_rules);
      if (!effort_.Hold(96 *
                        (part->required.size() + part->properties.size()))) {
        return;
      }
      required.insert(part->required.begin(), part->required.end());
      std::ranges::copy(part->property_order, std::back_inserter(names));
    }
    for (const Schema* part : alternative.parts) {
      std::ranges::copy(part->required, std::back_inserter(names));
    }
    std::vector<Alternative> open_names;
    for (Alternative& kind : expander_.Expand(name_rules)) {
      if (!kind.constants) {
        if ((kind.types & kString) != 0) open_names.push_back(std::move(kind));
        continue;
      }
      for (const Json* name : *kind.constants) {
        if (name->string() != nullptr) names.emplace_back(*name->string());
      }
    }
    std::unordered_set<std::string_view> seen;
    std::erase_if(names, [&](auto name) { return !seen.insert(name).second; });

    ObjectSet object;
    object.size = alternative.Intersection(&Schema::num_properties);
    for (const std::string_view name : names) {
      if (!effort_.Hold(96)) return;
      if (std::ranges::all_of(name_rules, [&](const Schema* rule) {
            return rule->Judge(name, effort_) == Verdict::kYes;
          })) {
        object.members.push_back(
            {name,
             SetOf(alternative.ForProperty(name, /*strictly=*/true, effort_)),
             required.contains(name)});
      } else if (required.contains(name)) {
        return;
      }
    }
    for (const Alternative& kind : open_names) {
      if (!effort_.Spend(1 + names.size() / 4)) return;
      TextSet others;
      others.not_texts = names;
      Narrow(kind, others);
      AddOthers(alternative, others, IsClosed(alternative, set), object);
    }
    if (!object.others.empty() &&
        std::cmp_greater(object.size.min, object.members.size() + 1)) {
      pool_.Refuse("minProperties",
                   *PartWith(alternative, [](const Schema* part) {
                     return part->num_properties.min > 0;
                   }));
      object.size.min = 0;
    }
    set.objects.push_back(std::move(object));
  }

  // Small models invent arguments, and a tool can do nothing with them.
  bool IsClosed(const Alternative& alternative, const ValueSet& set) const {
    const bool is_root = &set == &sets_.front();
    return options_.is_tool &&
           std::ranges::none_of(alternative.parts, &Schema::other_properties) &&
           std::ranges::any_of(alternative.parts, [&](const Schema* part) {
             return part->lists_properties &&
                    (is_root || !part->properties.empty());
           });
  }

  // Divides `names` by the patterns that they match.
  void AddOthers(const Alternative& alternative, const TextSet& names,
                 bool is_closed, ObjectSet& object) {
    std::vector<const Regex*> patterns;
    for (const Schema* part : alternative.parts) {
      for (const auto& [regex, schema] : part->pattern_properties) {
        if (!effort_.Spend(1 + patterns.size())) return;
        if (std::ranges::count(patterns, regex) == 0) patterns.push_back(regex);
      }
    }
    const bool overlap = patterns.size() <= kMaxOverlappingPatterns;
    const size_t count =
        overlap ? size_t{1} << patterns.size() : patterns.size() + 1;
    for (size_t group = is_closed ? 1 : 0; group < count; ++group) {
      if (!effort_.Hold(256 + 16 * (names.not_texts.size() + count))) return;
      TextSet texts = names;
      std::unordered_set<const Regex*> matched;
      for (size_t i = 0; i < patterns.size(); ++i) {
        const bool matches = overlap ? (group >> i & 1) != 0 : group == i + 1;
        (matches ? texts.patterns : texts.not_patterns).push_back(patterns[i]);
        if (matches) matched.insert(patterns[i]);
      }
      Conjunction rules;
      for (const Schema* part : alternative.parts) {
        bool is_other = true;
        effort_.Spend(1 + part->pattern_properties.size());
        for (const auto& [regex, schema] : part->pattern_properties) {
          if (!matched.contains(regex)) continue;
          Conjoin(schema, rules);
          is_other = false;
        }
        if (is_other) Conjoin(part->other_properties, rules);
      }
      if (std::ranges::all_of(rules, &Schema::types) &&
          HasText(texts,
                  patterns.empty() ? "propertyNames" : "patternProperties",
                  alternative)) {
        object.others.push_back({std::move(texts), SetOf(std::move(rules))});
      }
    }
  }

  const GraphOptions& options_;
  SchemaPool& pool_;
  Effort& effort_;
  LarkWriter& writer_;
  Expander expander_;
  std::deque<ValueSet> sets_;
  std::vector<const Conjunction*> queue_;  // The schemas of each set.
  std::map<Conjunction, const ValueSet*> known_;
};

}  // namespace

std::deque<ValueSet> BuildValueGraph(const Schema& root,
                                     const GraphOptions& options,
                                     SchemaPool& pool, LarkWriter& writer) {
  return GraphBuilder(options, pool, writer).Build(root);
}

}  // namespace quire::scheduler::lark
