#include "scheduler/text/jinja/comparison.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "scheduler/text/jinja/dict.h"
#include "scheduler/text/jinja/error.h"

namespace quire::scheduler::jinja {
namespace {

using Kind = Value::Kind;

// A long double holds any 64-bit integer exactly.
long double Exactly(const Value& number) {
  if (number.is_integer()) return static_cast<long double>(number.integer());
  return number.real();
}

bool EqualItems(std::span<const Value> left, std::span<const Value> right) {
  return left.size() == right.size() &&
         (left.data() == right.data() ||
          std::equal(left.begin(), left.end(), right.begin(), Equal));
}

bool EqualDicts(const Dict& left, const Dict& right) {
  if (&left == &right) return true;
  if (left.entries().size() != right.entries().size()) return false;
  for (const auto& [key, value] : left.entries()) {
    const Value* other = right.Find(key);
    if (other == nullptr || !Equal(value, *other)) return false;
  }
  return true;
}

// Keys and items are sets; values equal only themselves.
bool EqualViews(const Value& left, const Value& right) {
  if (left.flavor() == Value::Flavor::kValues ||
      right.flavor() == Value::Flavor::kValues) {
    return left.SameAs(right);
  }
  return std::is_permutation(left.items().begin(), left.items().end(),
                             right.items().begin(), right.items().end(), Equal);
}

}  // namespace

bool Equal(const Value& left, const Value& right) {
  Budget::Spend();
  if (left.is_number() && right.is_number() &&
      (left.kind() != Kind::kBigInteger || right.kind() != Kind::kBigInteger)) {
    return Exactly(left) == Exactly(right);
  }
  if (left.kind() != right.kind()) return false;
  switch (left.kind()) {
    case Kind::kBigInteger:
    case Kind::kString:
      if (left.text().size() != right.text().size()) return false;
      Budget::SpendOnBytes(left.text().size());
      return left.text() == right.text();
    case Kind::kList:
    case Kind::kTuple:
    case Kind::kRange:
      return EqualItems(left.items(), right.items());
    case Kind::kView:
      return EqualViews(left, right);
    case Kind::kDict:
      return EqualDicts(left.dict(), right.dict());
    case Kind::kObject:
      return left.object() == right.object();
    default:
      return true;
  }
}

std::partial_ordering Compare(const Value& left, const Value& right) {
  Budget::Spend();
  if (left.is_number() && right.is_number()) {
    return Exactly(left) <=> Exactly(right);
  }
  if (left.is_string() && right.is_string()) {
    Budget::SpendOnBytes(std::min(left.text().size(), right.text().size()));
    return left.text() <=> right.text();  // UTF-8 sorts by code point.
  }
  if (left.is_list_or_tuple() && left.kind() == right.kind()) {
    const std::span<const Value> a = left.items();
    const std::span<const Value> b = right.items();
    for (size_t i = 0; i < a.size() && i < b.size(); ++i) {
      if (!Equal(a[i], b[i])) return Compare(a[i], b[i]);
    }
    return a.size() <=> b.size();
  }
  left.RequireDefined();
  right.RequireDefined();
  Fail("'{}' and '{}' have no order", left.type_name(), right.type_name());
}

Values SortedBy(const Values& items, const Values& keys, bool reverse) {
  Vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  // A merge sort, which stays in bounds even if NaNs spoil the order.
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    if (reverse) std::swap(a, b);
    return std::is_lt(Compare(keys[a], keys[b]));
  });
  Values sorted;
  sorted.reserve(items.size());
  for (const size_t index : order) sorted.push_back(items[index]);
  return sorted;
}

bool IsHashable(const Value& value) {
  Budget::Spend();
  if (value.kind() == Kind::kTuple) {
    return std::all_of(value.items().begin(), value.items().end(), IsHashable);
  }
  if (value.kind() == Kind::kView) {
    return value.flavor() == Value::Flavor::kValues;
  }
  return value.kind() != Kind::kList && !value.is_dict();
}

size_t Hash(const Value& value) {
  Budget::Spend();
  if (value.is_string()) {
    Budget::SpendOnBytes(value.text().size());
    return std::hash<std::string_view>()(value.text());
  }
  if (value.is_number()) return std::hash<double>()(value.real());
  if (value.kind() == Kind::kTuple) {
    size_t hash = 0;
    for (const Value& item : value.items()) hash = 31 * hash + Hash(item);
    return hash;
  }
  if (!IsHashable(value)) Fail("unhashable type: '{}'", value.type_name());
  return 0;
}

}  // namespace quire::scheduler::jinja
