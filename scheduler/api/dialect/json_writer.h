#ifndef QUIRE_SCHEDULER_API_DIALECT_JSON_WRITER_H_
#define QUIRE_SCHEDULER_API_DIALECT_JSON_WRITER_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "common/json/tree.h"

namespace quire::scheduler::dialect {

// Appends one JSON value to a string, and places its commas. A tree of a reply
// with logprobs would take many times the memory of its text.
class JsonWriter {
 public:
  explicit JsonWriter(std::string& out) : out_(out) {}

  JsonWriter& OpenObject() { return Open('{'); }
  JsonWriter& CloseObject() { return Close('}'); }
  JsonWriter& OpenArray() { return Open('['); }
  JsonWriter& CloseArray() { return Close(']'); }

  // These take any bytes. Ill-formed UTF-8 becomes U+FFFD.
  JsonWriter& Key(std::string_view name);
  JsonWriter& String(std::string_view text);
  JsonWriter& StringOrNull(std::string_view text) {
    return text.empty() ? Null() : String(text);
  }

  JsonWriter& Tree(const Json& value);
  // `text` is JSON on one line: a value, or entries with commas between.
  JsonWriter& Raw(std::string_view text);
  JsonWriter& Null() { return Raw("null"); }
  JsonWriter& Bool(bool value) { return Raw(value ? "true" : "false"); }
  JsonWriter& Integer(int64_t value);
  JsonWriter& Integers(std::span<const int32_t> values);
  // JSON has no infinity. OpenAI sends -9999 for a token that is impossible.
  JsonWriter& Logprob(float value);

 private:
  JsonWriter& Open(char bracket);
  JsonWriter& Close(char bracket);

  std::string& out_;
  bool follows_value_ = false;
};

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_JSON_WRITER_H_
