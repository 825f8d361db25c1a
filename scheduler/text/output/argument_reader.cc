#include "scheduler/text/output/argument_reader.h"

#include <optional>
#include <string_view>
#include <utility>

#include "fmt/format.h"
#include "scheduler/text/output/markup_cursor.h"

namespace quire::scheduler {
namespace {

using Result = ArgumentReader::Result;

void AppendEscaped(std::string_view text, std::string& json) {
  constexpr std::string_view kSpecial = "\"\\\n\r\t";
  constexpr std::string_view kLetters = "\"\\nrt";
  for (const char byte : text) {
    if (const size_t at = kSpecial.find(byte); at != std::string_view::npos) {
      json += '\\';
      json += kLetters[at];
    } else if (static_cast<unsigned char>(byte) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      json += byte;
    }
  }
}

void AppendQuoted(std::string_view text, std::string& json) {
  json += '"';
  AppendEscaped(text, json);
  json += '"';
}

bool IsScalarByte(char byte) {
  return IsWordByte(byte) || byte == '+' || byte == '.';
}

bool IsJsonNumber(std::string_view text) {
  const auto take = [&text](std::string_view any_of) {
    if (text.empty() || any_of.find(text[0]) == std::string_view::npos)
      return false;
    text.remove_prefix(1);
    return true;
  };
  const auto take_digits = [&] {
    const size_t before = text.size();
    while (take("0123456789")) continue;
    return text.size() < before;
  };
  take("-");
  if (!take("0") && !take_digits()) return false;
  if (take(".") && !take_digits()) return false;
  if (take("eE")) {
    take("+-");
    if (!take_digits()) return false;
  }
  return text.empty();
}

// The JSON of `word`, if it spells a number or a keyword among `types`.
std::optional<std::string_view> ScalarOf(std::string_view word, TypeSet types) {
  if ((types & kNumberType) != 0 && IsJsonNumber(word)) return word;
  for (const Keyword& keyword : kKeywords) {
    if ((types & keyword.type) != 0 &&
        (word == keyword.json || word == keyword.python)) {
      return keyword.json;
    }
  }
  return std::nullopt;
}

// Reads an unescaped string, up to a marker in which the first byte occurs
// only once.
class BareString {
 public:
  // If `padded`, one newline before `end` is not part of the string.
  BareString(std::string_view end, bool padded) : end_(end), padded_(padded) {}

  // Returns whether `byte` ends the string, which is then closed in `json`.
  bool Read(char byte, std::string& json) {
    if (byte != end_[matched_]) Flush(json);
    if (byte == end_[matched_]) {
      if (++matched_ < end_.size()) return false;
      matched_ = 0;
      newline_ = false;
      json += '"';
      return true;
    }
    newline_ = padded_ && byte == '\n';
    if (!newline_) AppendEscaped({&byte, 1}, json);
    return false;
  }

  void Flush(std::string& json) {
    if (std::exchange(newline_, false)) AppendEscaped("\n", json);
    AppendEscaped(end_.substr(0, std::exchange(matched_, 0)), json);
  }

 private:
  std::string_view end_;
  bool padded_;
  bool newline_ = false;  // Whether one is held, ahead of the matched bytes.
  size_t matched_ = 0;
};

// Copies one object or list.
class JsonCopier : public ArgumentReader {
 public:
  Result Read(char byte, std::string& json) override {
    if (in_string_) {
      if (!std::exchange(escaped_, false)) {
        escaped_ = byte == '\\';
        in_string_ = byte != '"';
      }
    } else if (byte == '<') {  // A closing tag, with brackets still open.
      return Result::kMalformed;
    } else if (byte == '"') {
      in_string_ = true;
    } else if (byte == '{' || byte == '[') {
      ++depth_;
    } else if (byte == '}' || byte == ']') {
      --depth_;
    }
    json += byte;
    return depth_ == 0 ? Result::kEnded : Result::kMore;
  }

 private:
  size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

class TaggedReader : public ArgumentReader {
 public:
  TaggedReader(const ArgumentSyntax& syntax, const ArgumentTypes& types)
      : syntax_(syntax),
        types_(types),
        string_(syntax.after_value, syntax.pads_values) {}

  Result Read(char byte, std::string& json) override {
    if (!std::exchange(started_, true)) json += '{';
    switch (state_) {
      case State::kBetween:
        return ReadBetween(byte, json);
      case State::kKey:
        if (byte != syntax_.after_key[0]) {
          word_ += byte;
          return Result::kMore;
        }
        cursor_ = MarkupCursor(syntax_.after_key);
        state_ = State::kAfterKey;
        [[fallthrough]];
      case State::kAfterKey:
        if (!cursor_.Advance(byte)) return Result::kMalformed;
        if (cursor_.done()) StartValue(json);
        return Result::kMore;
      case State::kPadding:
        state_ = State::kWord;
        if (byte == '\n') return Result::kMore;
        [[fallthrough]];
      case State::kWord:
        return ReadWord(byte, json);
      case State::kString:
        if (string_.Read(byte, json)) state_ = State::kBetween;
        return Result::kMore;
      case State::kJson:
        return ReadJson(byte, json);
      case State::kAfterValue:
        return ReadAfterValue(byte);
    }
    return Result::kMalformed;
  }

  void Finish(std::string& json) override {
    if (state_ == State::kString) string_.Flush(json);
    if (state_ != State::kWord || word_.empty()) return;
    if (!ScalarOf(word_, value_types_) && (value_types_ & kStringType) != 0)
      json += '"';
    json += word_;
  }

 private:
  enum class State {
    kBetween,
    kKey,
    kAfterKey,
    kPadding,
    kWord,  // The start of a value, until its type is known.
    kString,
    kJson,
    kAfterValue,
  };

  Result ReadBetween(char byte, std::string& json) {
    if (word_.empty() && IsJsonSpace(byte)) return Result::kMore;
    word_ += byte;
    if (word_ == syntax_.end) {
      json += '}';
      return Result::kEnded;
    }
    if (word_ == syntax_.before_key) {
      word_.clear();
      state_ = State::kKey;
    }
    return syntax_.end.starts_with(word_) ||
                   syntax_.before_key.starts_with(word_)
               ? Result::kMore
               : Result::kMalformed;
  }

  void StartValue(std::string& json) {
    if (std::exchange(has_argument_, true)) json += ", ";
    AppendQuoted(word_, json);
    json += ": ";
    value_types_ = types_.TypesOf(word_);
    word_.clear();
    state_ = syntax_.pads_values ? State::kPadding : State::kWord;
  }

  // A value is a string unless it begins as one of its other types does.
  // tagged_arguments.cc forbids the strings that this would misread.
  Result ReadWord(char byte, std::string& json) {
    const auto may_be = [this](TypeSet types) {
      return (value_types_ & types) != 0;
    };
    if (word_.empty() && ((byte == '{' && may_be(kObjectType)) ||
                          (byte == '[' && may_be(kArrayType)))) {
      state_ = State::kJson;
      return ReadJson(byte, json);
    }
    if (value_types_ != kStringType && IsScalarByte(byte)) {
      word_ += byte;
      return Result::kMore;
    }
    const std::string word = std::exchange(word_, {});
    const std::optional<std::string_view> scalar = ScalarOf(word, value_types_);
    if (scalar && (byte == '\n' || byte == syntax_.after_value[0])) {
      json += *scalar;
      state_ = State::kAfterValue;
    } else {
      json += '"' + word;
      state_ = State::kString;
    }
    return Read(byte, json);
  }

  Result ReadJson(char byte, std::string& json) {
    const Result result = copier_.Read(byte, json);
    if (result != Result::kEnded) return result;
    state_ = State::kAfterValue;
    return Result::kMore;
  }

  Result ReadAfterValue(char byte) {
    if (word_.empty() && IsJsonSpace(byte)) return Result::kMore;
    word_ += byte;
    if (word_ == syntax_.after_value) {
      word_.clear();
      state_ = State::kBetween;
    }
    return syntax_.after_value.starts_with(word_) ? Result::kMore
                                                  : Result::kMalformed;
  }

  const ArgumentSyntax& syntax_;
  const ArgumentTypes& types_;
  State state_ = State::kBetween;
  bool started_ = false;
  bool has_argument_ = false;
  std::string word_;  // The marker, key or scalar so far.
  TypeSet value_types_ = kAnyType;
  MarkupCursor cursor_;
  BareString string_;
  JsonCopier copier_;
};

class BareKeyReader : public ArgumentReader {
 public:
  explicit BareKeyReader(std::string_view quote)
      : quote_(quote), string_(quote, /*padded=*/false) {}

  Result Read(char byte, std::string& json) override {
    if (in_string_) {
      in_string_ = !string_.Read(byte, json);
    } else if (quote_matched_ > 0 || (byte == quote_[0] && word_.empty())) {
      if (byte != quote_[quote_matched_]) return Result::kMalformed;
      if (++quote_matched_ < quote_.size()) return Result::kMore;
      quote_matched_ = 0;
      in_string_ = true;
      json += '"';
    } else if (std::string_view(in_key_ ? ":}" : "{}[],").find(byte) !=
               std::string_view::npos) {
      return ReadPunctuation(byte, json);
    } else if (!IsJsonSpace(byte) || (in_key_ && !word_.empty())) {
      word_ += byte;
    }
    return Result::kMore;
  }

  void Finish(std::string& json) override {
    if (in_string_) string_.Flush(json);
    if (!in_key_) json += word_;
  }

 private:
  Result ReadPunctuation(char byte, std::string& json) {
    if (const auto scalar = ScalarOf(word_, in_key_ ? 0 : kAnyType)) {
      json += *scalar;
    } else if (!word_.empty()) {
      AppendQuoted(word_, json);
    }
    word_.clear();
    json += byte;
    if (byte == ':' || byte == ',') json += ' ';
    if (byte == '{' || byte == '[') brackets_ += byte;
    if (byte == '}' || byte == ']') brackets_.pop_back();
    if (brackets_.empty()) return Result::kEnded;
    in_key_ = (byte == '{' || byte == ',') && brackets_.back() == '{';
    return Result::kMore;
  }

  std::string_view quote_;
  BareString string_;
  size_t quote_matched_ = 0;
  bool in_string_ = false;
  bool in_key_ = false;
  std::string word_;      // The key or scalar so far.
  std::string brackets_;  // Those that are open.
};

}  // namespace

char ArgumentReader::FirstByte(const ArgumentSyntax& syntax) {
  return syntax.kind == ArgumentSyntax::Kind::kTagged ? syntax.end[0] : '{';
}

std::unique_ptr<ArgumentReader> ArgumentReader::Create(
    const ArgumentSyntax& syntax, const ArgumentTypes& types) {
  if (syntax.kind == ArgumentSyntax::Kind::kTagged)
    return std::make_unique<TaggedReader>(syntax, types);
  if (syntax.kind == ArgumentSyntax::Kind::kBareKeys)
    return std::make_unique<BareKeyReader>(syntax.quote);
  return std::make_unique<JsonCopier>();
}

}  // namespace quire::scheduler
