#include "scheduler/text/jinja/lexer.h"

#include <algorithm>

#include "common/utf8.h"
#include "scheduler/text/jinja/characters.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/numerals.h"
#include "scheduler/text/jinja/string_literal.h"
#include "scheduler/text/jinja/strings.h"

namespace quire::scheduler::jinja {
namespace {

using Kind = Token::Kind;

// Every line break becomes "\n", and one at the very end goes.
std::string WithPlainNewlines(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) == "\r\n") ++i;
    text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  Lexer(std::string_view source, StringPool& strings)
      : source_(strings.emplace_back(WithPlainNewlines(source))),
        strings_(strings) {}

  std::vector<Token> Run() && {
    while (position_ < source_.size()) {
      size_t open = source_.find('{', position_);
      while (open != kNotFound && !IsOneOf(open + 1, "{%#")) {
        open = source_.find('{', open + 1);
      }
      ReadTextUpTo(open);
      if (open != kNotFound) ReadTag();
    }
    Add(Kind::kEnd, 0);
    return std::move(tokens_);
  }

 private:
  char At(size_t offset) const {
    return offset < source_.size() ? source_[offset] : '\0';
  }
  bool IsOneOf(size_t offset, std::string_view choices) const {
    return choices.find(At(offset)) != kNotFound;
  }
  bool Has(size_t offset, std::string_view text) const {
    return source_.substr(offset).starts_with(text);
  }
  size_t AfterSpace(size_t offset) const {
    return source_.size() - Strip(source_.substr(offset), Side::kLeft).size();
  }
  // After a tag's opening, with its sign if it has one.
  size_t AfterOpening(size_t open) const {
    return open + (IsOneOf(open + 2, "+-") ? 3 : 2);
  }

  void MoveTo(size_t offset) {
    line_ +=
        std::count(source_.begin() + position_, source_.begin() + offset, '\n');
    position_ = offset;
    Budget::SetLine(line_);
  }

  void Add(Kind kind, size_t size, Value value = {}) {
    tokens_.push_back(
        {kind, line_, source_.substr(position_, size), std::move(value)});
    MoveTo(position_ + size);
  }

  // `open` is the next tag, which may take the white space before it.
  void ReadTextUpTo(size_t open) {
    std::string_view text = source_.substr(position_, open - position_);
    const size_t end = position_ + text.size();
    if (open != kNotFound && At(open + 2) == '-') {
      text = Strip(text, Side::kRight);
    } else if (open != kNotFound && At(open + 2) != '+' &&
               At(open + 1) != '{') {
      const size_t last_line = text.rfind('\n') + 1;
      const bool starts_line =
          last_line > 0 || position_ == 0 || At(position_ - 1) == '\n';
      if (starts_line && AfterSpace(position_ + last_line) == open) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) Add(Kind::kText, text.size(), Value::Borrowed(text));
    MoveTo(end);
  }

  // If a block's or a comment's `closing` is at `offset`, where the text after
  // it starts.
  size_t AfterClosing(size_t offset, std::string_view closing) const {
    if (Has(offset, closing)) return offset + (At(offset + 2) == '\n' ? 3 : 2);
    if (!IsOneOf(offset, "+-") || !Has(offset + 1, closing)) return kNotFound;
    return At(offset) == '-' ? AfterSpace(offset + 3) : offset + 3;
  }

  // If the tag at `open` starts with `word`, where the next thing in it starts.
  size_t AfterWord(size_t open, std::string_view word) const {
    const size_t start = AfterSpace(AfterOpening(open));
    return Has(start, word) ? AfterSpace(start + word.size()) : source_.size();
  }

  void ReadTag() {
    const char kind = At(position_ + 1);
    if (kind == '#') return SkipComment();
    if (kind == '%') {
      const size_t end = AfterWord(position_, "raw");
      if (Has(end, "%}")) return ReadRaw(end + 2);
      if (Has(end, "-%}")) return ReadRaw(AfterSpace(end + 3));
    }
    Add(kind == '%' ? Kind::kBeginTag : Kind::kBeginOutput,
        AfterOpening(position_) - position_);
    ReadCode(/*is_block=*/kind == '%');
  }

  void SkipComment() {
    const size_t start = AfterOpening(position_);
    size_t end = source_.find("#}", start);
    if (end == kNotFound) Fail("the comment has no end");
    if (end > start && IsOneOf(end - 1, "+-")) --end;
    MoveTo(AfterClosing(end, "#}"));
  }

  void ReadRaw(size_t start) {
    MoveTo(start);
    for (size_t open = source_.find("{%", start); open != kNotFound;
         open = source_.find("{%", open + 2)) {
      const size_t end = AfterClosing(AfterWord(open, "endraw"), "%}");
      if (end == kNotFound) continue;
      ReadTextUpTo(open);
      return MoveTo(end);
    }
    Fail("'raw' has no 'endraw'");
  }

  size_t AfterOutputClosing() const {
    if (Has(position_, "-}}")) return AfterSpace(position_ + 3);
    return Has(position_, "}}") ? position_ + 2 : kNotFound;
  }

  void ReadCode(bool is_block) {
    int brackets = 0;  // Inside them, "}}" closes two dicts and not the tag.
    for (MoveTo(AfterSpace(position_)); position_ < source_.size();
         MoveTo(AfterSpace(position_))) {
      const size_t end = brackets > 0 ? kNotFound
                         : is_block   ? AfterClosing(position_, "%}")
                                      : AfterOutputClosing();
      if (end != kNotFound) {
        return Add(is_block ? Kind::kEndTag : Kind::kEndOutput,
                   end - position_);
      }
      if (IsOneOf(position_, "([{")) ++brackets;
      if (IsOneOf(position_, ")]}")) --brackets;
      if (IsOneOf(position_, "0123456789")) {
        ReadNumber();
      } else if (IsOneOf(position_, "'\"")) {
        ReadString();
      } else {
        ReadNameOrSymbol();
      }
    }
  }

  // After digits that may have single underscores between them.
  size_t AfterDigits(size_t offset,
                     std::string_view digits = "0123456789") const {
    while (IsOneOf(offset, digits)) {
      offset += At(offset + 1) == '_' && IsOneOf(offset + 2, digits) ? 2 : 1;
    }
    return offset;
  }

  size_t AfterFloat(size_t after_whole) const {
    size_t end = after_whole;
    if (At(end) == '.' && AfterDigits(end + 1) > end + 1)
      end = AfterDigits(end + 1);
    const size_t exponent = end + (IsOneOf(end + 1, "+-") ? 2 : 1);
    const bool scaled = IsOneOf(end, "eE") && AfterDigits(exponent) > exponent;
    return scaled ? AfterDigits(exponent) : end;
  }

  size_t AfterInteger() const {
    if (At(position_) != '0') return AfterDigits(position_);
    const std::string_view digits = IsOneOf(position_ + 1, "bB")   ? "01"
                                    : IsOneOf(position_ + 1, "oO") ? "01234567"
                                    : IsOneOf(position_ + 1, "xX")
                                        ? "0123456789abcdefABCDEF"
                                        : "";
    const size_t first = position_ + (At(position_ + 2) == '_' ? 3 : 2);
    return IsOneOf(first, digits) ? AfterDigits(first, digits)
                                  : AfterDigits(position_, "0");
  }

  void ReadNumber() {
    const size_t after_whole = AfterDigits(position_);
    // "x.0.1" is two indexes.
    const size_t end =
        At(position_ - 1) == '.' ? after_whole : AfterFloat(after_whole);
    const size_t size = (end > after_whole ? end : AfterInteger()) - position_;
    const std::string_view text = source_.substr(position_, size);
    Add(Kind::kNumber, size,
        end > after_whole ? Value::Float(*ParseFloat(text))
                          : Value::Integer(*ParseInteger(text, 0)));
  }

  void ReadString() {
    size_t end = position_ + 1;
    while (end < source_.size() && At(end) != At(position_)) {
      end += At(end) == '\\' ? 2 : 1;
    }
    if (end >= source_.size()) Fail("the string has no end");
    const std::string& text = strings_.emplace_back(
        Unescape(source_.substr(position_ + 1, end - position_ - 1)));
    Add(Kind::kString, end + 1 - position_, Value::Borrowed(text));
  }

  void ReadNameOrSymbol() {
    size_t end = position_;
    for (size_t next = end;
         next < source_.size() && IsWordPart(NextCharacter(source_, next));) {
      end = next;
    }
    if (end > position_) return Add(Kind::kName, end - position_);
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (Has(position_, pair)) return Add(Kind::kSymbol, 2);
    }
    if (!IsOneOf(position_, "+-*/%~()[]{}<>=.:|,")) {
      Fail("unexpected character '{}'",
           source_.substr(position_, CharacterSize(At(position_))));
    }
    Add(Kind::kSymbol, 1);
  }

  const std::string_view source_;
  StringPool& strings_;
  size_t position_ = 0;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> Lex(std::string_view source, StringPool& strings) {
  return Lexer(source, strings).Run();
}

}  // namespace quire::scheduler::jinja
