// The filters of lists and other collections, and of any value.

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/text.h"
#include "scheduler/text/jinja/access.h"
#include "scheduler/text/jinja/builtins.h"
#include "scheduler/text/jinja/characters.h"
#include "scheduler/text/jinja/comparison.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/operators.h"
#include "scheduler/text/jinja/printing.h"
#include "scheduler/text/jinja/strings.h"

namespace quire::scheduler::jinja {
namespace {

// Follows a filter's `attribute`, such as "function.name", from each item.
class KeyGetter {
 public:
  explicit KeyGetter(const Value& attribute, bool case_sensitive = true,
                     Value fallback = {})
      : case_sensitive_(case_sensitive), fallback_(std::move(fallback)) {
    if (!attribute.is_string()) {
      if (!attribute.is_none()) path_.push_back(attribute);
      return;
    }
    path_ = Split(attribute, ".", -1, Side::kLeft);
    for (Value& part : path_) {
      if (const auto index = ParseNumber<uint32_t>(part.text())) {
        part = Value::Integer(*index);
      }
    }
  }

  Value operator()(Value item) const {
    for (const Value& part : path_) {
      Budget::Spend();
      item = GetItem(item, part);
      if (item.is_undefined() && !fallback_.is_none()) item = fallback_;
    }
    if (case_sensitive_ || !item.is_string()) return item;
    return Value::String(Recase(item.text(), Recasing::kLower));
  }

  Values OfEach(const Values& items) const {
    Values keys;
    keys.reserve(items.size());
    for (const Value& item : items) keys.push_back((*this)(item));
    return keys;
  }

 private:
  Values path_;
  bool case_sensitive_;
  Value fallback_;
};

using Producer = void (*)(const Invocation& call, Values& out);

template <Producer kProduce>
Value Lazily(const Invocation& call) {
  Values items;
  try {
    kProduce(call, items);
  } catch (const LimitError&) {
    throw;
  } catch (const Error& error) {
    return Generator::Make(std::move(items), Value::String(error.what()));
  }
  return Generator::Make(std::move(items));
}

// The filter or test that argument `index` names, and the arguments after it.
struct NamedCall {
  NamedCall(const Invocation& call, size_t index, bool is_filter) {
    const Values& given = call.arguments().positional;
    if (index >= given.size()) Fail("map needs a filter or an attribute");
    const Value name = ToString(given[index]);
    builtin = is_filter ? FindFilter(name.text()) : FindTest(name.text());
    if (builtin == nullptr)
      FailUnknown(is_filter ? "filter" : "test", name.text());
    arguments.positional.assign(given.begin() + index + 1, given.end());
    arguments.named = call.arguments().named.Copy();
  }

  const Builtin* builtin;
  Arguments arguments;
};

void Map(const Invocation& call, Values& out) {
  if (!call.self().truthy()) return;
  const Dict& named = call.arguments().named;
  const Value* attribute = named.Find(Value::Borrowed("attribute"));
  Cursor cursor(call.self());
  if (attribute == nullptr || !call.arguments().positional.empty()) {
    const NamedCall filter(call, 0, /*is_filter=*/true);
    while (const std::optional<Value> item = cursor.Next()) {
      out.push_back(Invoke(*filter.builtin, *item, filter.arguments));
    }
    return;
  }
  const Value* fallback = named.Find(Value::Borrowed("default"));
  if (named.entries().size() > (fallback == nullptr ? 1 : 2)) {
    Fail("map takes only 'default' beside 'attribute'");
  }
  const KeyGetter key(*attribute, true,
                      fallback == nullptr ? Value() : *fallback);
  while (const std::optional<Value> item = cursor.Next())
    out.push_back(key(*item));
}

template <bool kKeep, bool kByAttribute>
void Select(const Invocation& call, Values& out) {
  if (!call.self().truthy()) return;
  const Values& given = call.arguments().positional;
  if (kByAttribute && given.empty()) Fail("the attribute to test is missing");
  const KeyGetter key(kByAttribute ? given[0] : Value());
  constexpr size_t kTestIndex = kByAttribute ? 1 : 0;
  std::optional<NamedCall> test;
  if (given.size() > kTestIndex)
    test.emplace(call, kTestIndex, /*is_filter=*/false);
  Cursor cursor(call.self());
  while (const std::optional<Value> item = cursor.Next()) {
    const Value outcome =
        test ? Invoke(*test->builtin, key(*item), test->arguments) : key(*item);
    if (outcome.truthy() == kKeep) out.push_back(*item);
  }
}

void Pairs(const Invocation& call, Values& out) {
  if (!call.self().is_undefined()) out = PairsOf(call.self());
}

void Unique(const Invocation& call, Values& out) {
  const KeyGetter key(call[1], call.Flag(0));
  Dict seen;
  for (const Value& item : ItemsOf(call.self())) {
    if (seen.Set(key(item), {})) out.push_back(item);
  }
}

void Batches(const Invocation& call, Values& out) {
  Values batch;
  for (const Value& item : ItemsOf(call.self())) {
    if (Equal(Value::Integer(std::ssize(batch)), call[0])) {
      out.push_back(Value::List(std::exchange(batch, {})));
    }
    batch.push_back(item);
  }
  if (batch.empty()) return;
  while (!call[1].is_none() && std::ssize(batch) < call.Integer(0)) {
    batch.push_back(call[1]);
  }
  out.push_back(Value::List(std::move(batch)));
}

void Slices(const Invocation& call, Values& out) {
  const Values items = ItemsOf(call.self());
  const int64_t count = call.Integer(0);
  if (count == 0) Fail("slice needs a number of slices other than zero");
  auto next = items.begin();
  for (int64_t i = 0; i < count; ++i) {
    const bool longer = i < std::ssize(items) % count;
    Values slice(next, next + std::ssize(items) / count + (longer ? 1 : 0));
    next += std::ssize(slice);
    if (!longer && !call[1].is_none()) slice.push_back(call[1]);
    out.push_back(Value::List(std::move(slice)));
  }
}

Value Default(const Invocation& call) {
  const Value& self = call.self();
  if (call.Flag(1) ? self.truthy() : !self.is_undefined()) return self;
  return call.has(0) ? call[0] : Value::Borrowed("");
}

Value Attribute(const Invocation& call) {
  if (!call[0].is_string()) call.WrongType("a name", call[0]);
  return FindAttribute(call.self(), call[0])
      .value_or(Value::Undefined(Value::Flavor::kFieldName, call[0]));
}

Value Count(const Invocation& call) {
  return Value::Integer(Length(call.self()));
}

Value Listed(const Invocation& call) {
  if (call.self().kind() == Value::Kind::kList) return call.self();
  return Value::List(ItemsOf(call.self()));
}

Value NoItem() {
  return Value::Undefined("there is no item: the sequence is empty");
}

Value First(const Invocation& call) {
  return Cursor(call.self()).Next().value_or(NoItem());
}

Value Last(const Invocation& call) {
  const Value& self = call.self();
  if (Length(self) == 0) return NoItem();
  if (self.is_dict()) return self.dict().entries().back().key;
  return self.has_items() ? self.items().back()
                          : GetItem(self, Value::Integer(-1));
}

Value Random(const Invocation& call) {
  const int64_t length = Length(call.self());
  if (length == 0) return NoItem();
  Budget::Spend(20);
  uint64_t bits = 0;
  if (getentropy(&bits, sizeof(bits)) != 0)
    Fail("random has no source of chance");
  return GetItem(call.self(),
                 Value::Integer(static_cast<int64_t>(bits % length)));
}

Value Reversed(const Invocation& call) {
  const Value& self = call.self();
  if (self.is_string()) return GetSlice(self, {}, {}, Value::Integer(-1));
  Values items = ItemsOf(self);
  std::reverse(items.begin(), items.end());
  return self.object() != nullptr ? Value::List(std::move(items))
                                  : Generator::Make(std::move(items));
}

Value Joined(const Invocation& call) {
  const Value separator = call.has(0) ? ToString(call[0]) : Value::Borrowed("");
  const Values items = KeyGetter(call[1]).OfEach(ItemsOf(call.self()));
  Text out;
  for (const Value& item : items) {
    if (&item != items.data()) out += separator.text();
    AppendString(item, out);
  }
  return Value::String(std::move(out));
}

Value Sum(const Invocation& call) {
  Value sum = call.has(1) ? call[1] : Value::Integer(0);
  if (sum.is_string()) Fail("sum cannot add strings: use join");
  for (const Value& item : KeyGetter(call[0]).OfEach(ItemsOf(call.self()))) {
    sum = Apply(Operator::kAdd, sum, item);
  }
  return sum;
}

template <Operator kBeats>
Value Extreme(const Invocation& call) {
  const Values items = ItemsOf(call.self());
  if (items.empty()) return NoItem();
  const Values keys = KeyGetter(call[1], call.Flag(0)).OfEach(items);
  size_t best = 0;
  for (size_t i = 1; i < keys.size(); ++i) {
    if (Apply(kBeats, keys[i], keys[best]).truthy()) best = i;
  }
  return items[best];
}

Value Sorted(const Invocation& call) {
  const Values items = ItemsOf(call.self());
  Vector<KeyGetter> getters;
  for (const Value& attribute : call[2].is_string()
                                    ? Split(call[2], ",", -1, Side::kLeft)
                                    : Values{call[2]}) {
    getters.emplace_back(attribute, call.Flag(1));
  }
  Values keys;
  for (const Value& item : items) {
    Values key;
    for (const KeyGetter& getter : getters) key.push_back(getter(item));
    keys.push_back(Value::List(std::move(key)));
  }
  return Value::List(SortedBy(items, keys, call.Integer(0) != 0));
}

Value DictSorted(const Invocation& call) {
  const std::string_view by = call.String(1, "key");
  if (by != "key" && by != "value") Fail("dictsort sorts by 'key' or 'value'");
  const Values pairs = PairsOf(call.self());
  const KeyGetter key(Value::Integer(by == "key" ? 0 : 1), call.Flag(0));
  return Value::List(SortedBy(pairs, key.OfEach(pairs), call.Integer(2) != 0));
}

Value Grouped(const Invocation& call) {
  const KeyGetter key(call[0], call.Flag(2), call[1]);
  const KeyGetter label(call[0], /*case_sensitive=*/true, call[1]);
  Values items = ItemsOf(call.self());
  items = SortedBy(items, key.OfEach(items), /*reverse=*/false);
  const Values keys = key.OfEach(items);
  Values groups;
  for (size_t begin = 0, end = 1; begin < items.size(); begin = end++) {
    while (end < items.size() && Equal(keys[begin], keys[end])) ++end;
    const Value members =
        Value::List({items.begin() + begin, items.begin() + end});
    groups.push_back(
        Value::Tuple({label(items[begin]), members}).As(Value::Flavor::kGroup));
  }
  return Value::List(std::move(groups));
}

constexpr Builtin kFilters[] = {
    {"attr", "name", Attribute},
    {"batch", "linecount fill_with?", Lazily<Batches>},
    {"count", "", Count},
    {"d", "default_value? boolean?", Default},
    {"default", "default_value? boolean?", Default},
    {"dictsort", "case_sensitive? by? reverse?", DictSorted},
    {"first", "", First},
    {"groupby", "attribute default? case_sensitive?", Grouped},
    {"items", "", Lazily<Pairs>},
    {"join", "d? attribute?", Joined},
    {"last", "", Last},
    {"length", "", Count},
    {"list", "", Listed},
    {"map", "*", Lazily<Map>},
    {"max", "case_sensitive? attribute?", Extreme<Operator::kGreater>},
    {"min", "case_sensitive? attribute?", Extreme<Operator::kLess>},
    {"random", "", Random},
    {"reject", "*", Lazily<Select<false, false>>},
    {"rejectattr", "*", Lazily<Select<false, true>>},
    {"reverse", "", Reversed},
    {"select", "*", Lazily<Select<true, false>>},
    {"selectattr", "*", Lazily<Select<true, true>>},
    {"slice", "slices fill_with?", Lazily<Slices>},
    {"sort", "reverse? case_sensitive? attribute?", Sorted},
    {"sum", "attribute? start?", Sum},
    {"unique", "case_sensitive? attribute?", Lazily<Unique>},
};

}  // namespace

std::span<const Builtin> SequenceFilters() { return kFilters; }

}  // namespace quire::scheduler::jinja
