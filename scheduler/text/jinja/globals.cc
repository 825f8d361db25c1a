// The global functions: Jinja's, and those that transformers adds.

#include <ctime>

#include "common/utf8.h"
#include "scheduler/text/jinja/access.h"
#include "scheduler/text/jinja/builtins.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/printing.h"

namespace quire::scheduler::jinja {
namespace {

class Cycler final : public Object {
 public:
  explicit Cycler(Values items) : items_(std::move(items)) {}

  std::string_view type_name() const override { return "Cycler"; }

  std::optional<Value> Attribute(const Value& self,
                                 const Value& name) override {
    static constexpr Builtin kMethods[] = {{"next", "", Next},
                                           {"reset", "", Reset}};
    if (name.text() == "current") return items_[position_];
    if (const Builtin* method = FindIn(kMethods, name.text())) {
      return Bind(*method, self);
    }
    return std::nullopt;
  }

 private:
  static Value Next(const Invocation& call) {
    auto& cycler = static_cast<Cycler&>(*call.self().object());
    Value item = cycler.items_[cycler.position_];
    cycler.position_ = (cycler.position_ + 1) % cycler.items_.size();
    return item;
  }

  static Value Reset(const Invocation& call) {
    static_cast<Cycler&>(*call.self().object()).position_ = 0;
    return {};
  }

  Values items_;
  size_t position_ = 0;
};

// Gives nothing when first called, and its separator from then on.
class Joiner final : public Object {
 public:
  explicit Joiner(Value separator) : separator_(std::move(separator)) {}

  std::string_view type_name() const override { return "Joiner"; }
  bool callable() const override { return true; }
  Value Call(const Arguments& /*arguments*/) override {
    if (used_) return separator_;
    used_ = true;
    return Value::Borrowed("");
  }

 private:
  Value separator_;
  bool used_ = false;
};

Value MakeCycler(const Invocation& call) {
  const Values& items = call.arguments().positional;
  if (items.empty()) Fail("cycler has no items");
  return Value::Of(MakeShared<Cycler>(items), DepthOf(items));
}

Value MakeJoiner(const Invocation& call) {
  const Value separator = call.has(0) ? call[0] : Value::Borrowed(", ");
  return Value::Of(MakeShared<Joiner>(separator), separator.depth());
}

// From a mapping or pairs, and then from names.
Dict DictOf(const Arguments& arguments) {
  if (arguments.positional.size() > 1) {
    Fail("a dict or namespace takes at most one argument without a name");
  }
  Dict dict;
  for (const Value& source : arguments.positional) {
    source.RequireDefined();
    for (const Value& item :
         source.is_dict() ? PairsOf(source) : ItemsOf(source)) {
      const Values pair = Unpack(item, 2);
      dict.Set(pair[0], pair[1]);
    }
  }
  for (const auto& [name, value] : arguments.named.entries()) {
    dict.Set(name, value);
  }
  return dict;
}

Value MakeDict(const Invocation& call) {
  return Value::Of(DictOf(call.arguments()));
}

Value MakeNamespace(const Invocation& call) {
  return Namespace::Make(DictOf(call.arguments()));
}

Value Range(const Invocation& call) {
  if (!call.has(1)) return MakeRange(0, call.Integer(0), 1);
  return MakeRange(call.Integer(0), call.Integer(1), call.Integer(2, 1));
}

Value Raise(const Invocation& call) { Fail("{}", ToString(call[0]).text()); }

Value FormatNow(const Invocation& call) {
  const std::string_view format = call.String(0);
  Budget::Spend(100 + format.size());
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  tm local{};
  localtime_r(&now.tv_sec, &local);
  // Python fills these in itself, for a time that has no zone.
  Text rest;
  for (size_t i = 0; i < format.size(); ++i) {
    const std::string_view code = format.substr(i, format[i] == '%' ? 2 : 1);
    i += code.size() - 1;
    if (code == "%f") {
      rest += fmt::format("{:06}", now.tv_nsec / 1000);
    } else if (code != "%z" && code != "%Z") {
      rest += code;
    }
  }
  Text out(256 + 32 * rest.size(), '\0');
  out.resize(std::strftime(out.data(), out.size(), rest.c_str(), &local));
  if (!CheckUtf8(out).ok()) Fail("strftime_now gave ill-formed text");
  return Value::String(std::move(out));
}

constexpr Builtin kGlobals[] = {
    {"cycler", "*", MakeCycler},
    {"dict", "*", MakeDict},
    {"joiner", "sep?", MakeJoiner},
    {"namespace", "*", MakeNamespace},
    {"raise_exception", "message", Raise},
    {"range", "start stop? step?", Range},
    {"strftime_now", "format", FormatNow},
};

}  // namespace

std::span<const Builtin> Globals() { return kGlobals; }

}  // namespace quire::scheduler::jinja
