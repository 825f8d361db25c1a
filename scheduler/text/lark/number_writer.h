// Writes Lark for JSON's numbers. A number is within its bounds both as written
// and once it is rounded to a double. Digits are limited, so that a model that
// repeats itself must stop.

#ifndef QUIRE_SCHEDULER_TEXT_LARK_NUMBER_WRITER_H_
#define QUIRE_SCHEDULER_TEXT_LARK_NUMBER_WRITER_H_

#include <limits>
#include <string>
#include <vector>

#include "common/json/tree.h"
#include "scheduler/text/lark/lark_writer.h"

namespace quire::scheduler::lark {

// It holds every double and every 64-bit integer.
using Number = long double;

struct Interval {
  static constexpr Number kInfinity = std::numeric_limits<Number>::infinity();

  static Interval Above(Number bound, bool inclusive) {
    return {bound, kInfinity, inclusive, true};
  }
  static Interval Below(Number bound, bool inclusive) {
    return {-kInfinity, bound, true, inclusive};
  }

  bool Has(Number number) const {
    return (has_min ? number >= min : number > min) &&
           (has_max ? number <= max : number < max);
  }
  bool empty() const { return min >= max && !Has(min); }
  void Intersect(const Interval& other);

  Number min = -kInfinity;
  Number max = kInfinity;
  bool has_min = true;  // Whether the bound is itself a member.
  bool has_max = true;
};

struct NumberSet {
  // Whether it has no number that can be written, whatever `divisors` are.
  bool IsEmpty() const;

  Interval interval;
  bool integers = true;
  bool fractions = true;  // Numbers that are not whole.
  // The number is a multiple of each. These need `integers`.
  std::vector<const Json*> divisors;
};

// Returns the name of a terminal, or with `divisors` that of a rule.
std::string WriteNumbers(const NumberSet& numbers, LarkWriter& writer,
                         Effort& effort);

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_LARK_NUMBER_WRITER_H_
