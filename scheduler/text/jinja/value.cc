#include "scheduler/text/jinja/value.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "scheduler/text/jinja/dict.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/object.h"

namespace quire::scheduler::jinja {
namespace {

struct SequenceStore {
  Values items;
  Text spelling;
};

size_t WithRoom(size_t size) { return size + size / 2; }

}  // namespace

Value::Value() = default;
Value::Value(Kind kind, int64_t number) : kind_(kind), number_(number) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value::~Value() = default;

Value& Value::operator=(Value other) noexcept {
  kind_ = other.kind_;
  flavor_ = other.flavor_;
  ascii_ = other.ascii_;
  depth_ = other.depth_;
  number_ = other.number_;
  data_ = other.data_;
  owner_.swap(other.owner_);
  return *this;
}

Value Value::Undefined(Flavor flavor, const Value& text) {
  Value value = text.As(flavor);
  value.kind_ = Kind::kUndefined;
  return value;
}

Value Value::Undefined(const char* explanation) {
  return Undefined(Flavor::kExplanation, Borrowed(explanation));
}

Value Value::Bool(bool value) { return {Kind::kBool, value ? 1 : 0}; }
Value Value::Integer(int64_t value) { return {Kind::kInteger, value}; }
Value Value::Float(double value) {
  return {Kind::kFloat, std::bit_cast<int64_t>(value)};
}

Value Value::BigInteger(std::string_view digits) {
  Value value = Borrowed(digits);
  value.kind_ = Kind::kBigInteger;
  return value;
}

Value Value::Borrowed(std::string_view text) {
  Budget::SpendOnBytes(text.size());
  Value value(Kind::kString, std::ssize(text));
  value.data_ = text.empty() ? "" : text.data();
  int bits = 0;
  for (const unsigned char byte : text) bits |= byte;
  value.ascii_ = bits < 0x80;
  return value;
}

Value Value::String(Text text) {
  if (text.empty()) return Borrowed("");
  auto store = MakeShared<Text>(std::move(text));
  Value value = Borrowed(*store);
  value.owner_ = std::move(store);
  return value;
}

Value Value::Sequence(Kind kind, Values items) {
  Value value(kind, std::ssize(items));
  value.SetDepthAbove(DepthOf(items));
  auto store = MakeShared<SequenceStore>();
  store->items = std::move(items);
  value.data_ = store->items.data();
  value.owner_ = std::move(store);
  return value;
}

Value Value::List(Values items) {
  return Sequence(Kind::kList, std::move(items));
}

Value Value::Tuple(Values items) {
  return Sequence(Kind::kTuple, std::move(items));
}

Value Value::Range(Values items, std::string_view spelling) {
  Value value = Sequence(Kind::kRange, std::move(items));
  static_cast<SequenceStore*>(value.owner_.get())->spelling = spelling;
  return value;
}

Value Value::Of(Dict dict) {
  Value value(Kind::kDict, 0);
  int depth = 0;
  for (const Dict::Entry& entry : dict.entries()) {
    depth = std::max({depth, entry.key.depth_, entry.value.depth_});
  }
  value.SetDepthAbove(depth);
  value.owner_ = MakeShared<Dict>(std::move(dict));
  value.data_ = value.owner_.get();
  return value;
}

Value Value::Of(std::shared_ptr<Object> object, int depth) {
  Value value = Unowned(*object);
  value.SetDepthAbove(depth);
  value.owner_ = std::move(object);
  return value;
}

Value Value::Unowned(Object& object) {
  Value value(Kind::kObject, 0);
  value.data_ = &object;
  return value;
}

Value Value::Concatenate(const Value& left, const Value& right) {
  const auto size = static_cast<size_t>(left.number_ + right.number_);
  const auto added = static_cast<size_t>(right.number_);
  Value joined = left.As(Flavor::kPlain);
  // Append in place if `left` ends where its buffer does and there is spare
  // capacity. No other value sees that capacity, and using it reallocates
  // nothing.
  if (left.is_string()) {
    auto* store = static_cast<Text*>(left.owner_.get());
    if (store == nullptr || store->capacity() - store->size() < added ||
        left.text().end() != std::string_view(*store).end()) {
      joined.owner_ = MakeShared<Text>();
      store = static_cast<Text*>(joined.owner_.get());
      store->reserve(WithRoom(size));
      store->append(left.text());
      joined.data_ = store->data();
    }
    Budget::Spend();
    store->append(right.text());
    joined.ascii_ = left.ascii_ && right.ascii_;
  } else {
    Values* store = &static_cast<SequenceStore*>(left.owner_.get())->items;
    // Items nested deeper than `left` might hold its buffer, and appending them
    // in place would make a reference cycle.
    if (store->capacity() - store->size() < added ||
        left.items().data() + left.number_ != store->data() + store->size() ||
        right.depth_ > left.depth_) {
      Values items;
      items.reserve(WithRoom(size));
      items.assign(left.items().begin(), left.items().end());
      joined = Sequence(left.kind_, std::move(items));
      joined.depth_ = std::max(left.depth_, right.depth_);
      store = &static_cast<SequenceStore*>(joined.owner_.get())->items;
    }
    for (const Value& item : right.items()) store->push_back(item);
  }
  joined.number_ = static_cast<int64_t>(size);
  return joined;
}

Value Value::As(Flavor flavor) const {
  Value value = *this;
  value.flavor_ = flavor;
  return value;
}

double Value::real() const {
  if (is_integer()) return static_cast<double>(number_);
  if (is_float()) return std::bit_cast<double>(number_);
  Budget::SpendOnCharacters(text().size());
  return std::strtod(Text(text()).c_str(), nullptr);
}

std::string_view Value::range_spelling() const {
  return static_cast<const SequenceStore*>(owner_.get())->spelling;
}

Value Value::Part(std::string_view part) const {
  Value value = *this;
  if (!part.empty()) value.data_ = part.data();
  value.number_ = std::ssize(part);
  return value;
}

Value Value::Part(std::span<const Value> part) const {
  Value value = As(Flavor::kPlain);
  value.data_ = part.data();
  value.number_ = std::ssize(part);
  return value;
}

Object* Value::object() const {
  if (kind_ != Kind::kObject) return nullptr;
  return static_cast<Object*>(const_cast<void*>(data_));
}

bool Value::truthy() const {
  switch (kind_) {
    case Kind::kUndefined:
      return false;
    case Kind::kFloat:
      return real() != 0;
    case Kind::kDict:
      return !dict().entries().empty();
    case Kind::kObject:
      return true;
    default:
      return number_ != 0;
  }
}

bool Value::SameAs(const Value& other) const {
  if (kind_ != other.kind_ || is_undefined()) return false;
  if (is_string()) {  // Python shares equal literals.
    Budget::SpendOnBytes(text().size());
    return flavor_ == other.flavor_ && text() == other.text();
  }
  return number_ == other.number_ && data_ == other.data_ &&
         owner_ == other.owner_;
}

std::string_view Value::type_name() const {
  switch (kind_) {
    case Kind::kUndefined:
      return "Undefined";
    case Kind::kNone:
      return "NoneType";
    case Kind::kBool:
      return "bool";
    case Kind::kInteger:
      return "int";
    case Kind::kBigInteger:
      return "int beyond 64 bits";
    case Kind::kFloat:
      return "float";
    case Kind::kString:
      return "str";
    case Kind::kList:
      return "list";
    case Kind::kTuple:
      return "tuple";
    case Kind::kRange:
      return "range";
    case Kind::kView:
      return flavor_ == Flavor::kKeys     ? "dict_keys"
             : flavor_ == Flavor::kValues ? "dict_values"
                                          : "dict_items";
    case Kind::kDict:
      return "dict";
    case Kind::kObject:
      break;
  }
  return object()->type_name();
}

void Value::RequireDefined() const {
  if (!is_undefined()) return;
  if (flavor_ == Flavor::kVariableName) Fail("'{}' is undefined", text());
  if (flavor_ == Flavor::kFieldName) {
    Fail("the value has no attribute or element '{}'", text());
  }
  if (flavor_ == Flavor::kUnsafeName) {
    Fail("access to attribute '{}' is unsafe", text());
  }
  Fail("{}", text());
}

void Value::SetDepthAbove(int depth) {
  if (depth >= kMaxDepth) {
    throw LimitError(fmt::format(
        "a value is nested too deeply: the depth limit is {}", kMaxDepth));
  }
  depth_ = depth + 1;
}

int DepthOf(std::span<const Value> values) {
  int depth = 0;
  for (const Value& value : values) depth = std::max(depth, value.depth());
  return depth;
}

}  // namespace quire::scheduler::jinja
