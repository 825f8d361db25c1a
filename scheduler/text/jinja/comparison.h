// Equality, order and hashing, by Python's rules.

#ifndef QUIRE_SCHEDULER_TEXT_JINJA_COMPARISON_H_
#define QUIRE_SCHEDULER_TEXT_JINJA_COMPARISON_H_

#include <compare>
#include <cstddef>

#include "scheduler/text/jinja/value.h"

namespace quire::scheduler::jinja {

bool Equal(const Value& left, const Value& right);

// Fails for values that have no order, such as a string and a number.
std::partial_ordering Compare(const Value& left, const Value& right);

// The `items` in the order of their `keys`. Equal ones stay in their order.
Values SortedBy(const Values& items, const Values& keys, bool reverse);

bool IsHashable(const Value& value);
// Fails unless it is hashable.
size_t Hash(const Value& value);

}  // namespace quire::scheduler::jinja

#endif  // QUIRE_SCHEDULER_TEXT_JINJA_COMPARISON_H_
