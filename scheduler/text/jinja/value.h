// The values of a template, which behave as Python's do.

#ifndef QUIRE_SCHEDULER_TEXT_JINJA_VALUE_H_
#define QUIRE_SCHEDULER_TEXT_JINJA_VALUE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "scheduler/text/jinja/budget.h"

namespace quire::scheduler::jinja {

class Dict;
class Object;
class Value;
using Values = Vector<Value>;

// Immutable, but for an Object, and cheap to copy: parts of a string or a list
// share its memory. Strings are well-formed UTF-8.
class Value {
 public:
  enum class Kind : uint8_t {
    kUndefined,
    kNone,
    kBool,
    kInteger,
    kBigInteger,  // From JSON. It prints and compares, but has no arithmetic.
    kFloat,
    kString,
    kList,
    kTuple,
    kRange,
    kView,  // Of a dict.
    kDict,
    kObject,
  };

  enum class Flavor : uint8_t {
    kPlain,
    kMarkup,  // A string that `safe` or `escape` gave.
    kGroup,   // A tuple that `groupby` gave.
    // Views.
    kKeys,
    kValues,
    kItems,
    // What the text of an undefined value is.
    kVariableName,
    kFieldName,
    kUnsafeName,
    kExplanation,
  };

  // Bounds every recursion over a value, its destruction included.
  static constexpr int kMaxDepth = 200;

  Value();  // None.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(Value other) noexcept;
  ~Value();

  static Value Undefined(Flavor flavor, const Value& text);
  static Value Undefined(const char* explanation);
  static Value Bool(bool value);
  static Value Integer(int64_t value);
  static Value Float(double value);
  // These two refer to text that must outlive the rendering.
  static Value BigInteger(std::string_view digits);
  static Value Borrowed(std::string_view text);
  static Value String(Text text);
  static Value Sequence(Kind kind, Values items);
  static Value List(Values items);
  static Value Tuple(Values items);
  // `spelling` is how it prints.
  static Value Range(Values items, std::string_view spelling);
  static Value Of(Dict dict);
  // `depth` is that of the deepest value that the object holds.
  static Value Of(std::shared_ptr<Object> object, int depth = 0);
  // For an object that the budget keeps.
  static Value Unowned(Object& object);

  // Two strings, or two lists or tuples, joined. Room is left after the result,
  // so that adding to the same value again and again takes linear time.
  static Value Concatenate(const Value& left, const Value& right);

  Kind kind() const { return kind_; }
  Flavor flavor() const { return flavor_; }
  int depth() const { return depth_; }
  Value As(Flavor flavor) const;

  bool is_undefined() const { return kind_ == Kind::kUndefined; }
  bool is_none() const { return kind_ == Kind::kNone; }
  // As in Python, a bool is an integer.
  bool is_integer() const {
    return kind_ == Kind::kBool || kind_ == Kind::kInteger;
  }
  bool is_float() const { return kind_ == Kind::kFloat; }
  bool is_number() const {
    return kind_ >= Kind::kBool && kind_ <= Kind::kFloat;
  }
  bool is_string() const { return kind_ == Kind::kString; }
  bool is_markup() const { return flavor_ == Flavor::kMarkup; }
  bool is_list_or_tuple() const {
    return kind_ == Kind::kList || kind_ == Kind::kTuple;
  }
  bool has_items() const {
    return kind_ >= Kind::kList && kind_ <= Kind::kView;
  }
  bool is_dict() const { return kind_ == Kind::kDict; }

  // Each of these is for its own kinds only.
  int64_t integer() const { return number_; }
  double real() const;  // Of any number.
  std::string_view text() const {
    return {static_cast<const char*>(data_), static_cast<size_t>(number_)};
  }
  // If this is false, the text may still be ASCII.
  bool known_ascii() const { return ascii_; }
  std::span<const Value> items() const {
    return {static_cast<const Value*>(data_), static_cast<size_t>(number_)};
  }
  std::string_view range_spelling() const;
  const Dict& dict() const { return *static_cast<const Dict*>(data_); }
  // The string that is this part of text().
  Value Part(std::string_view part) const;
  // The list or tuple of these items().
  Value Part(std::span<const Value> part) const;

  // Null unless the value is an Object.
  Object* object() const;

  bool truthy() const;
  // Python's `is`.
  bool SameAs(const Value& other) const;
  // Python's name for the type.
  std::string_view type_name() const;
  // Fails, saying what is missing, if this is undefined.
  void RequireDefined() const;

 private:
  Value(Kind kind, int64_t number);

  void SetDepthAbove(int depth);

  Kind kind_ = Kind::kNone;
  Flavor flavor_ = Flavor::kPlain;
  bool ascii_ = false;
  int depth_ = 0;
  int64_t number_ = 0;  // An integer, the bits of a float, or a size.
  const void* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

// The depth of the deepest.
int DepthOf(std::span<const Value> values);

}  // namespace quire::scheduler::jinja

#endif  // QUIRE_SCHEDULER_TEXT_JINJA_VALUE_H_
