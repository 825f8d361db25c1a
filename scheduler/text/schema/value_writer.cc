#include "scheduler/text/schema/value_writer.h"

#include <algorithm>
#include <utility>

namespace quire::scheduler::lark {
namespace {

// What a bare key cannot hold, as a set and as a terminal of keys without it.
constexpr std::string_view kNotInBareKeys = ":,{}[]<\" \t\r\n";
constexpr std::string_view kBareKey = R"(/[^:,{}\[\]<" \t\r\n]+/)";

}  // namespace

ValueWriter::ValueWriter(Notation notation, LarkWriter& writer, Effort& effort)
    : notation_(std::move(notation)),
      spelling_(notation_.string_mark.empty() ? Spelling::kJson
                                              : Spelling::kRaw),
      writer_(writer),
      effort_(effort),
      space_(Terminal(spelling_ == Spelling::kJson ? std::string(kJsonSpace)
                                                   : Literal(""))),
      comma_(Terminal("\",\" " + space_)),
      colon_(Terminal("\":\" " + space_)) {}

std::string ValueWriter::Write(const ValueSet& set) {
  std::string name = Name(set);
  WritePending();
  return name;
}

std::string ValueWriter::WriteBareStrings(
    std::span<const ValueSet* const> sets) {
  std::vector<std::string> texts;
  for (const ValueSet* set : sets) {
    for (const Json* value : set->constants) {
      const std::string* text = value->string();
      if (text != nullptr && effort_.Hold(32 + text->size()))
        texts.push_back(Literal(*text));
    }
    for (const TextSet& strings : set->strings) {
      if (!effort_.ok()) break;
      texts.push_back(WriteTexts(strings, Spelling::kRaw, writer_, effort_));
    }
  }
  return Terminal(AnyOf(texts));
}

std::string ValueWriter::WriteNonStrings(
    std::span<const ValueSet* const> sets) {
  std::vector<std::string> options;
  for (const ValueSet* set : sets) {
    if (!effort_.ok()) break;
    std::ranges::copy(Options(*set, /*with_strings=*/false),
                      std::back_inserter(options));
  }
  WritePending();
  return Rule(options.empty() ? Terminal(AnyOf({})) : AnyOf(options));
}

std::string ValueWriter::Terminal(std::string body) {
  return writer_.Terminal(std::move(body), effort_);
}

std::string ValueWriter::Rule(std::string body) {
  return writer_.Rule(std::move(body), effort_);
}

// Containers are written later, since they can nest without limit.
std::string ValueWriter::Name(const ValueSet& set) {
  std::string& name = names_[&set];
  if (!name.empty()) return name;
  if (set.arrays.empty() && set.objects.empty()) {
    return name = Rule(AnyOf(Options(set, /*with_strings=*/true)));
  }
  pending_.push_back(&set);
  return name = writer_.Declare();
}

void ValueWriter::WritePending() {
  while (!pending_.empty() && effort_.ok()) {
    const ValueSet& set = *pending_.back();
    pending_.pop_back();
    std::string body = AnyOf(Options(set, /*with_strings=*/true));
    writer_.Define(names_[&set], std::move(body), effort_);
  }
}

std::vector<std::string> ValueWriter::Options(const ValueSet& set,
                                              bool with_strings) {
  std::vector<std::string> options;
  // As one terminal, these cost the parser one item.
  std::vector<std::string> scalars;
  std::vector<std::string> texts;
  for (const Json* value : set.constants) {
    if (!effort_.ok()) break;
    if (const std::string* text = value->string()) {
      effort_.Spend(1 + text->size() / 8);
      texts.push_back(Literal(Spell(*text, spelling_)));
    } else {
      const bool is_container = (TypeOf(*value) & (kArray | kObject)) != 0;
      (is_container ? options : scalars).push_back(Constant(*value));
    }
  }
  for (const NumberSet& numbers : set.numbers) {
    (numbers.divisors.empty() ? scalars : options)
        .push_back(WriteNumbers(numbers, writer_, effort_));
  }
  if (!scalars.empty()) options.push_back(Terminal(AnyOf(scalars)));
  // A string that is a terminal of its own has llguidance's fast masks.
  if (with_strings) {
    if (!texts.empty()) options.push_back(String(Terminal(AnyOf(texts))));
    for (const TextSet& strings : set.strings) {
      if (!effort_.ok()) break;
      options.push_back(
          String(WriteTexts(strings, spelling_, writer_, effort_)));
    }
  }
  for (const ArraySet& array : set.arrays) options.push_back(Array(array));
  for (const ObjectSet& object : set.objects) options.push_back(Object(object));
  std::ranges::sort(options);
  options.erase(std::unique(options.begin(), options.end()), options.end());
  return options;
}

// `content` is spelt, and so has JSON's quotes already.
std::string ValueWriter::String(const std::string& content) {
  if (spelling_ == Spelling::kJson) return content;
  return Terminal(fmt::format("{0} ({1} & {2}) {0}",
                              Literal(notation_.string_mark), content,
                              TextWithout(notation_.string_mark)));
}

std::string ValueWriter::Key(std::string_view name) {
  if (spelling_ == Spelling::kJson) return Literal(Spell(name, spelling_));
  const bool is_plain =
      !name.empty() && name.find_first_of(kNotInBareKeys) == std::string::npos;
  return is_plain ? Literal(name) : String(Literal(name));
}

std::string ValueWriter::Constant(const Json& value) {
  if (!effort_.Spend(4)) return comma_;
  if (const std::string* text = value.string()) {
    return String(Literal(Spell(*text, spelling_)));
  }
  std::vector<std::string> parts;
  const std::string separator = " " + comma_ + " ";
  if (const Json::Array* items = value.array()) {
    for (const Json& item : *items) parts.push_back(Constant(item));
    return Rule(Enclosed('[', ']', Join(parts, separator), false));
  }
  if (const Json::Object* members = value.object()) {
    for (const auto& [name, member] : *members) {
      parts.push_back(Join({Key(name), colon_, Constant(member)}, " "));
    }
    return Rule(Enclosed('{', '}', Join(parts, separator), false));
  }
  const std::string text = value.Dump();
  const std::string identity = IdentityOf(value);
  if (text == identity) return Literal(text);
  return Terminal(AnyOf({Literal(text), Literal(identity)}));
}

std::string ValueWriter::Enclosed(char open, char close,
                                  const std::string& content,
                                  bool may_be_empty) {
  // White space is part of the punctuation, which saves the parser its rows.
  return Join(
      {Terminal(fmt::format("\"{}\" {}", open, space_)),
       may_be_empty && !content.empty() ? "(" + content + ")?" : content,
       Terminal(fmt::format("{} \"{}\"", space_, close))},
      " ");
}

std::string ValueWriter::Array(const ArraySet& array) {
  const Range size = array.size;
  if (size.max == 0) return Enclosed('[', ']', "", false);
  if (!array.distinct_items.empty()) {
    std::vector<std::string> items;
    items.reserve(array.distinct_items.size());
    for (const Json* item : array.distinct_items) {
      items.push_back(Constant(*item));
    }
    return Enclosed('[', ']', Distinct(items, "", 0, size), size.min == 0);
  }
  const auto item = [&](int64_t index) {
    return Name(index < std::ssize(array.first_items)
                    ? *array.first_items[index]
                    : *array.other_items);
  };
  const int64_t num_listed =
      std::clamp<int64_t>(std::ssize(array.first_items), 1, size.max);
  std::string rest;
  if (size.max > num_listed) {
    rest = Repeated(fmt::format("({} {})", comma_, item(num_listed)),
                    size.After(num_listed));
  }
  for (int64_t i = num_listed - 1; i > 0; --i) {
    rest = Rule(Join({comma_, item(i), rest}, " ")) + (i < size.min ? "" : "?");
  }
  return Enclosed('[', ']', item(0) + " " + rest, size.min == 0);
}

std::string ValueWriter::Member(const ObjectSet::Member& member) {
  return Join({Key(member.name), colon_, Name(*member.value)}, " ");
}

// One member that is not listed, or nothing if there can be none.
std::string ValueWriter::Others(const ObjectSet& object) {
  std::vector<std::string> options;
  for (const ObjectSet::Others& others : object.others) {
    if (!effort_.ok()) break;
    const std::string names =
        WriteTexts(others.names, spelling_, writer_, effort_);
    const std::string key =
        spelling_ == Spelling::kJson
            ? String(names)
            : Terminal(fmt::format("{} & {}", names, kBareKey));
    options.push_back(Join({key, colon_, Name(*others.value)}, " "));
  }
  return options.empty() ? "" : Rule(AnyOf(options));
}

std::string ValueWriter::Object(const ObjectSet& object) {
  if (!effort_.Spend(object.members.size())) return "";
  const std::string other = Others(object);
  const int64_t num_required =
      std::ranges::count_if(object.members, &ObjectSet::Member::is_required);
  const int64_t num_optional = std::ssize(object.members) - num_required;
  const Range optional = object.size.After(num_required);
  const bool may_be_empty = num_required == 0 && optional.min == 0;
  if (notation_.any_order && object.members.size() > 1 &&
      object.members.size() <= kMaxDistinct && object.size.max > 0 &&
      (other.empty() || optional.is_everything())) {
    std::vector<std::string> members;
    for (const bool required : {true, false}) {
      for (const ObjectSet::Member& member : object.members) {
        if (member.is_required == required) members.push_back(Member(member));
      }
    }
    // A limit on the size would let optional members crowd out required ones.
    if (optional.max >= num_optional || num_required == 0) {
      return Enclosed('{', '}',
                      Distinct(members, other, num_required,
                               other.empty() ? object.size : Range{}),
                      may_be_empty);
    }
  }
  // Counting multiplies the rules, so a limit that the listed members cannot
  // reach is only taken from the others' room.
  const bool counts_all = optional.max < num_optional + 1 && num_optional > 0;
  const Lists lists =
      InOrder(object.members,
              {optional.min, counts_all ? optional.max : Range::kNoLimit});
  std::vector<std::string> options;
  for (int64_t count = 0; count < std::ssize(lists.by_count); ++count) {
    const Range more = {
        optional.After(count).min,
        other.empty() ? 0
                      : optional.After(counts_all ? count : num_optional).max};
    if (lists.by_count[count].empty() || more.empty() || more.min > 1) continue;
    options.push_back(lists.by_count[count][0]);
    if (more.max == 0) continue;
    options.back() +=
        " " + Repeated(fmt::format("({} {})", comma_, other), more);
  }
  if (lists.may_be_empty && !other.empty() && optional.Has(1)) {
    options.push_back(
        other + " " +
        Repeated(fmt::format("({} {})", comma_, other), optional.After(1)));
  }
  return Enclosed('{', '}', options.empty() ? "" : Rule(AnyOf(options)),
                  may_be_empty);
}

// A list that is not empty, of `items` in any order and each at most once. The
// rules' argument has a bit for each item so far. `size` does not count the
// `repeatable` item, which may be empty.
std::string ValueWriter::Distinct(const std::vector<std::string>& items,
                                  const std::string& repeatable,
                                  size_t num_required, Range size) {
  const std::string next = writer_.Declare(/*is_parametric=*/true);
  const std::string rest = writer_.Declare(/*is_parametric=*/true);
  std::vector<std::string> options;
  options.reserve(items.size() + 1);
  for (size_t i = 0; i < items.size(); ++i) {
    options.push_back(fmt::format("{0} {1}::set_bit({2}) %if bit_clear({2})",
                                  items[i], rest, i));
  }
  // llguidance's counts stop at 63, so both conditions name one less.
  std::string may_go_on;
  if (repeatable.empty()) {
    may_go_on = fmt::format(" %if bit_count_le(_, {})",
                            std::min(size.max, std::ssize(items)) - 1);
  } else {
    options.push_back(fmt::format("{} {}::_", repeatable, rest));
  }
  std::string may_end = size.min == 0
                            ? "bit_count_ge(_, 0)"
                            : fmt::format("bit_count_gt(_, {})", size.min - 1);
  if (num_required > 0) {
    may_end = fmt::format("and({}, is_ones([0:{}]))", may_end, num_required);
  }
  writer_.Define(next, AnyOf(options), effort_);
  writer_.Define(
      rest,
      fmt::format("\"\" %if {} | {} {}::_{}", may_end, comma_, next, may_go_on),
      effort_);
  return next + "::0";
}

// Halving keeps the rules shallow. Each list of the result is one expression.
// With no upper limit, counts above `count.min` are not told apart.
ValueWriter::Lists ValueWriter::InOrder(
    std::span<const ObjectSet::Member> members, Range count) {
  Lists lists;
  const auto add = [&](size_t index, std::string list) {
    if (count.max == Range::kNoLimit)
      index = std::min<size_t>(index, count.min);
    if (std::cmp_greater(index, count.max)) return;
    if (index >= lists.by_count.size()) lists.by_count.resize(index + 1);
    lists.by_count[index].push_back(std::move(list));
  };
  if (members.size() <= 1) {
    lists.may_be_empty = members.empty() || !members[0].is_required;
    if (!members.empty()) add(lists.may_be_empty ? 1 : 0, Member(members[0]));
    return lists;
  }
  const Lists left = InOrder(members.first(members.size() / 2), count);
  const Lists right = InOrder(members.subspan(members.size() / 2), count);
  lists.may_be_empty = left.may_be_empty && right.may_be_empty;
  for (size_t i = 0; i < left.by_count.size(); ++i) {
    if (left.by_count[i].empty()) continue;
    if (right.may_be_empty) add(i, left.by_count[i][0]);
    for (size_t j = 0; j < right.by_count.size(); ++j) {
      if (right.by_count[j].empty()) continue;
      std::string list =
          Join({left.by_count[i][0], comma_, right.by_count[j][0]}, " ");
      if (!effort_.Hold(64 + list.size())) return {};
      add(i + j, std::move(list));
    }
  }
  for (size_t j = 0; left.may_be_empty && j < right.by_count.size(); ++j) {
    if (!right.by_count[j].empty()) add(j, right.by_count[j][0]);
  }
  for (std::vector<std::string>& options : lists.by_count) {
    if (options.size() > 1) options = {Rule(AnyOf(options))};
  }
  return lists;
}

}  // namespace quire::scheduler::lark
