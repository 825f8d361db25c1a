#include "scheduler/text/jinja/access.h"

#include <algorithm>
#include <limits>

#include "common/utf8.h"
#include "scheduler/text/jinja/builtins.h"
#include "scheduler/text/jinja/comparison.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/loop.h"
#include "scheduler/text/jinja/object.h"
#include "scheduler/text/jinja/printing.h"
#include "scheduler/text/jinja/strings.h"

namespace quire::scheduler::jinja {
namespace {

using Flavor = Value::Flavor;
using Kind = Value::Kind;

constexpr uint64_t kMaxRange = 100'000;  // The sandbox's own limit.

bool IsIndexable(const Value& value) {
  return value.is_string() || value.is_list_or_tuple() ||
         value.kind() == Kind::kRange;
}

// Whether it is a method that would change the value.
bool IsMutator(const Value& value, std::string_view name) {
  constexpr std::string_view kOfDict[] = {"clear", "pop", "popitem",
                                          "setdefault", "update"};
  constexpr std::string_view kOfList[] = {"append",  "clear", "extend",
                                          "insert",  "pop",   "remove",
                                          "reverse", "sort"};
  std::span<const std::string_view> names;
  if (value.is_dict()) names = kOfDict;
  if (value.kind() == Kind::kList) names = kOfList;
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::optional<Value> FindItem(const Value& value, const Value& key) {
  if (value.is_dict()) {
    const Value* found = IsHashable(key) ? value.dict().Find(key) : nullptr;
    if (found != nullptr) return *found;
  }
  if (!key.is_integer() || !IsIndexable(value)) return std::nullopt;
  const int64_t length = Length(value);
  const int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
  if (index < 0 || index >= length) return std::nullopt;
  return value.is_string() ? Substring(value, index, index + 1)
                           : value.items()[index];
}

Value Missing(const Value& key) {
  if (key.is_string() || key.is_number()) {
    return Value::Undefined(Flavor::kFieldName, ToString(key));
  }
  return Value::Undefined("the value has no such element");
}

int64_t SliceIndex(const Value& index, int64_t fallback) {
  if (index.is_none()) return fallback;
  if (!index.is_integer()) {
    Fail("a slice index must be an integer or none, not '{}'",
         index.type_name());
  }
  return index.integer();
}

// How many of start, start + step... come before `stop`.
uint64_t CountSteps(int64_t start, int64_t stop, int64_t step) {
  if (step > 0 ? start >= stop : start <= stop) return 0;
  const auto from = static_cast<uint64_t>(start);
  const auto to = static_cast<uint64_t>(stop);
  const auto stride = static_cast<uint64_t>(step);
  return 1 + (step > 0 ? (to - from - 1) / stride : (from - to - 1) / -stride);
}

// `count` characters, from the one at `first` on.
Value PickCharacters(const Value& string, int64_t first, int64_t step,
                     int64_t count) {
  const std::string_view text = string.text();
  Budget::SpendOnCharacters(text.size());
  Vector<size_t> offsets;
  for (size_t i = 0; i < text.size(); i += CharacterSize(text[i])) {
    offsets.push_back(i);
  }
  Text out;
  for (int64_t i = 0; i < count; ++i) {
    const size_t offset = offsets[first + i * step];
    out += text.substr(offset, CharacterSize(text[offset]));
  }
  return Value::String(std::move(out)).As(string.flavor());
}

}  // namespace

std::optional<Value> FindAttribute(const Value& value, const Value& name) {
  value.RequireDefined();
  if (Object* object = value.object()) return object->Attribute(value, name);
  if (const Builtin* method = FindMethod(value, name.text())) {
    return Bind(*method, value);
  }
  if (IsMutator(value, name.text())) {
    return Value::Undefined(Flavor::kUnsafeName, name);
  }
  if (value.flavor() == Flavor::kGroup) {
    if (name.text() == "grouper") return value.items()[0];
    if (name.text() == "list") return value.items()[1];
  }
  return std::nullopt;
}

Value GetAttribute(const Value& value, const Value& name) {
  std::optional<Value> found = FindAttribute(value, name);
  if (!found) found = FindItem(value, name);
  return found ? *std::move(found) : Missing(name);
}

Value GetItem(const Value& value, const Value& key) {
  value.RequireDefined();
  std::optional<Value> found = FindItem(value, key);
  if (!found && key.is_string()) found = FindAttribute(value, key);
  return found ? *std::move(found) : Missing(key);
}

Value GetSlice(const Value& value, const Value& start, const Value& stop,
               const Value& step) {
  value.RequireDefined();
  if (!IsIndexable(value)) Fail("'{}' cannot be sliced", value.type_name());
  const int64_t stride = SliceIndex(step, 1);
  if (stride == 0) Fail("a slice's step cannot be zero");
  const int64_t length = Length(value);
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto place = [&](const Value& index, bool from_front) {
    using Limits = std::numeric_limits<int64_t>;
    const int64_t i =
        SliceIndex(index, from_front ? Limits::min() : Limits::max());
    return std::clamp(i < 0 ? i + length : i, lowest, lowest + length);
  };
  const int64_t first = place(start, stride > 0);
  const int64_t end = place(stop, stride < 0);
  const auto count = static_cast<int64_t>(CountSteps(first, end, stride));
  if (value.is_string()) {
    return stride == 1 ? Substring(value, first, end)
                       : PickCharacters(value, first, stride, count);
  }
  if (stride == 1 && value.is_list_or_tuple()) {
    return value.Part(value.items().subspan(first, count));
  }
  Values items;
  for (int64_t i = 0; i < count; ++i) {
    items.push_back(value.items()[first + i * stride]);
  }
  return Value::Sequence(
      value.kind() == Kind::kTuple ? Kind::kTuple : Kind::kList,
      std::move(items));
}

int64_t Length(const Value& value) {
  if (value.is_string()) return CountCharacters(value);
  if (value.has_items()) return std::ssize(value.items());
  if (value.is_dict()) return std::ssize(value.dict().entries());
  if (value.is_undefined()) return 0;
  if (auto* loop = dynamic_cast<Loop*>(value.object())) return loop->Length();
  Fail("'{}' has no length", value.type_name());
}

bool Contains(const Value& container, const Value& item) {
  if (container.is_dict()) return container.dict().Find(item) != nullptr;
  if (container.is_string()) {
    if (!item.is_string()) {
      Fail("only a string can be in a string, not '{}'", item.type_name());
    }
    return Find(container.text(), item.text()) != kNotFound;
  }
  Cursor cursor(container);
  while (const std::optional<Value> other = cursor.Next()) {
    if (Equal(*other, item)) return true;
  }
  return false;
}

bool IsIterable(const Value& value) {
  return value.is_undefined() || value.is_string() || value.has_items() ||
         value.is_dict() || dynamic_cast<Generator*>(value.object()) != nullptr;
}

Cursor::Cursor(Value iterable) : iterable_(std::move(iterable)) {
  if (!IsIterable(iterable_)) {
    Fail("'{}' object is not iterable", iterable_.type_name());
  }
}

std::optional<Value> Cursor::Next() {
  Budget::Spend();
  if (iterable_.has_items()) {
    const std::span<const Value> items = iterable_.items();
    if (position_ < items.size()) return items[position_++];
  } else if (iterable_.is_dict()) {
    const std::span<const Dict::Entry> entries = iterable_.dict().entries();
    if (position_ < entries.size()) return entries[position_++].key;
  } else if (iterable_.is_string()) {
    const std::string_view rest = iterable_.text().substr(position_);
    if (rest.empty()) return std::nullopt;
    const size_t size = CharacterSize(rest[0]);
    position_ += size;
    return iterable_.Part(rest.substr(0, size)).As(Flavor::kPlain);
  } else if (Object* object = iterable_.object()) {
    return static_cast<Generator*>(object)->Next();
  }
  return std::nullopt;
}

Values ItemsOf(const Value& iterable) {
  Values items;
  if (iterable.has_items()) items.reserve(iterable.items().size());
  Cursor cursor(iterable);
  while (std::optional<Value> item = cursor.Next()) {
    items.push_back(*std::move(item));
  }
  return items;
}

Values Unpack(const Value& iterable, size_t count) {
  Values items = ItemsOf(iterable);
  if (items.size() != count) {
    Fail("expected {} values to unpack, not {}", count, items.size());
  }
  return items;
}

Value MakeRange(int64_t start, int64_t stop, int64_t step) {
  if (step == 0) Fail("a range's step cannot be zero");
  const uint64_t count = CountSteps(start, stop, step);
  if (count > kMaxRange) {
    Fail("the range is too big: the limit is {} numbers", kMaxRange);
  }
  Values items;
  items.reserve(count);
  for (uint64_t i = 0; i < count; ++i) {  // Unsigned sums wrap back into range.
    items.push_back(Value::Integer(static_cast<int64_t>(start + i * step)));
  }
  Budget::Spend(4);
  return Value::Range(
      std::move(items),
      step == 1 ? fmt::format("range({}, {})", start, stop)
                : fmt::format("range({}, {}, {})", start, stop, step));
}

}  // namespace quire::scheduler::jinja
