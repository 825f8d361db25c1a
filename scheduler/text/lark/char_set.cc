#include "scheduler/text/lark/char_set.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>

namespace quire::scheduler::lark {
namespace {

constexpr char32_t kLastCode = 0x10FFFF;

using Categories = std::map<std::string, CharSet, std::less<>>;

Categories ListCategories() {
  std::map<std::string, std::vector<CharSet::Span>> spans;
  for (int32_t first = 0, last = 0; std::cmp_less_equal(first, +kLastCode);
       first = ++last) {
    const utf8proc_category_t category = utf8proc_category(first);
    while (std::cmp_less(last, +kLastCode) &&
           utf8proc_category(last + 1) == category) {
      ++last;
    }
    const std::string name = utf8proc_category_string(first);
    for (const std::string& key : {name, name.substr(0, 1)}) {
      spans[key].push_back(
          {static_cast<char32_t>(first), static_cast<char32_t>(last)});
    }
  }
  Categories categories;
  for (auto& [name, list] : spans) categories[name] = CharSet(std::move(list));
  return categories;
}

}  // namespace

CharSet::CharSet(std::vector<Span> spans) {
  std::ranges::sort(spans);
  for (const Span span : spans) {
    if (spans_.empty() || span.first > spans_.back().last + 1) {
      spans_.push_back(span);
    } else {
      spans_.back().last = std::max(spans_.back().last, span.last);
    }
  }
}

std::optional<CharSet> CharSet::Category(std::string_view name) {
  static const auto& categories = *new Categories(ListCategories());
  const auto found = categories.find(name);
  if (found == categories.end()) return std::nullopt;
  return found->second;
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Span> both = spans_;
  both.insert(both.end(), other.spans_.begin(), other.spans_.end());
  return CharSet(std::move(both));
}

CharSet CharSet::operator~() const {
  CharSet gaps;
  char32_t next = 0;
  for (const Span span : spans_) {
    if (span.first > next) gaps.spans_.push_back({next, span.first - 1});
    next = span.last + 1;
  }
  if (next <= kLastCode) gaps.spans_.push_back({next, kLastCode});
  return gaps;
}

CharSet CharSet::WithBothCases() const {
  std::vector<Span> spans = spans_;
  for (char32_t upper = 'A', lower = 'a'; upper <= 'Z'; ++upper, ++lower) {
    if (Has(upper)) spans.push_back({lower, lower});
    if (Has(lower)) spans.push_back({upper, upper});
  }
  return CharSet(std::move(spans));
}

bool CharSet::Has(char32_t code) const {
  const auto span = std::ranges::lower_bound(spans_, code, {}, &Span::last);
  return span != spans_.end() && span->first <= code;
}

}  // namespace quire::scheduler::lark
