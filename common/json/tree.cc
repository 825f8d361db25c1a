#include "common/json/tree.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/status.h"
#include "nlohmann/json.hpp"

namespace quire {
namespace {

// Finds repeats by sorting, because chosen keys could make a hash table slow.
void MergeRepeatedKeys(Json::Object& fields) {
  if (fields.size() < 2) return;
  std::vector<size_t> order(fields.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return fields[a].first < fields[b].first;
  });
  std::vector<bool> repeated(fields.size());
  size_t first = order[0];
  for (size_t i = 1; i < order.size(); ++i) {
    if (fields[order[i]].first != fields[first].first) {
      first = order[i];
      continue;
    }
    fields[first].second = std::move(fields[order[i]].second);
    repeated[order[i]] = true;
  }
  size_t kept = 0;
  for (size_t i = 0; i < fields.size(); ++i) {
    if (repeated[i]) continue;
    if (kept != i) fields[kept] = std::move(fields[i]);
    ++kept;
  }
  fields.resize(kept);
}

// Receives the events of the library's parser, which does not recurse.
class Builder final : public nlohmann::json::json_sax_t {
 public:
  explicit Builder(int max_depth) : max_depth_(max_depth) {}

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override {
    if (std::in_range<int64_t>(value)) return Add(value);
    return Add(Json::BigInteger{std::to_string(value)});
  }
  bool number_float(double value, const std::string& text) override {
    if (text.find_first_of(".eE") != std::string::npos) return Add(value);
    return Add(Json::BigInteger{text});
  }
  bool string(std::string& value) override { return Add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*size*/) override { return Open(Json::Array()); }
  bool end_array() override { return Close(); }
  bool start_object(size_t /*size*/) override { return Open(Json::Object()); }
  bool key(std::string& name) override {
    open_.back().object()->emplace_back(std::move(name), nullptr);
    return true;
  }
  bool end_object() override {
    MergeRepeatedKeys(*open_.back().object());
    return Close();
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // The library's text starts with a tag, and may quote any amount of the
    // input, including bytes that are not UTF-8.
    const std::string_view what = error.what();
    problem_ = "is not valid JSON: ";
    for (const char byte : what.substr(what.find(' ') + 1, 300)) {
      problem_ += (byte & 0x80) == 0 ? byte : '?';
    }
    return false;
  }

  Json TakeRoot() { return std::move(root_); }
  const std::string& problem() const { return problem_; }

 private:
  bool Add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (Json::Array* array = open_.back().array()) {
      array->push_back(std::move(value));
    } else {
      open_.back().object()->back().second = std::move(value);
    }
    return true;
  }

  bool Open(Json container) {
    if (std::ssize(open_) >= max_depth_) {
      problem_ = fmt::format(
          "is nested too deeply: the limit on JSON depth is {}", max_depth_);
      return false;
    }
    open_.push_back(std::move(container));
    return true;
  }

  bool Close() {
    Json container = std::move(open_.back());
    open_.pop_back();
    return Add(std::move(container));
  }

  int max_depth_;
  std::vector<Json> open_;
  Json root_;
  std::string problem_;
};

// Not Quoted from common/escape.h, which escapes more characters: this text can
// become part of a prompt.
void AppendString(const std::string& text, std::string& out) {
  const bool plain = std::all_of(text.begin(), text.end(), [](unsigned char c) {
    return c >= ' ' && c < 0x7F && c != '"' && c != '\\';
  });
  if (plain) {
    out.append(1, '"').append(text).append(1, '"');
    return;
  }
  out += nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/false,
                                   nlohmann::json::error_handler_t::replace);
}

void Append(const Json& json, size_t indent, size_t depth, std::string& out) {
  const auto break_line = [&](size_t level) {
    if (indent > 0) out.append(1, '\n').append(indent * level, ' ');
  };
  if (const std::string* text = json.string()) {
    AppendString(*text, out);
  } else if (const bool* boolean = json.boolean()) {
    out += *boolean ? "true" : "false";
  } else if (const int64_t* integer = json.integer()) {
    out += std::to_string(*integer);
  } else if (const Json::BigInteger* big = json.big_integer()) {
    out += big->digits;
  } else if (json.real() != nullptr && std::isfinite(*json.real())) {
    const std::string digits = fmt::format("{}", *json.real());
    out += digits;
    if (digits.find_first_of(".e") == std::string::npos) out += ".0";
  } else if (const Json::Array* array = json.array()) {
    out += '[';
    for (const Json& element : *array) {
      if (&element != array->data()) out += ',';
      break_line(depth + 1);
      Append(element, indent, depth + 1, out);
    }
    if (!array->empty()) break_line(depth);
    out += ']';
  } else if (const Json::Object* object = json.object()) {
    out += '{';
    for (const auto& field : *object) {
      if (&field != object->data()) out += ',';
      break_line(depth + 1);
      AppendString(field.first, out);
      out += indent > 0 ? ": " : ":";
      Append(field.second, indent, depth + 1, out);
    }
    if (!object->empty()) break_line(depth);
    out += '}';
  } else {
    out += "null";
  }
}

}  // namespace

absl::StatusOr<Json> Json::Parse(std::string_view text, std::string_view source,
                                 int max_depth) {
  // The library would take a zero byte for the end of the text.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    return InvalidArgument("{} is not valid JSON: byte {} is zero", source,
                           zero);
  }
  Builder builder(max_depth);
  if (!nlohmann::json::sax_parse(text, &builder)) {
    std::string problem = builder.problem();
    // A text of one line may be any line of a file, so give only the column.
    constexpr std::string_view kLine = "line 1, ";
    if (const size_t line = problem.find(kLine);
        line != std::string::npos && text.find('\n') == std::string::npos) {
      problem.erase(line, kLine.size());
    }
    return InvalidArgument("{} {}", source, problem);
  }
  return builder.TakeRoot();
}

Json::Json() = default;
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) { return *this = Json(other); }
Json& Json::operator=(Json&& other) noexcept {
  // `other` may be a part of this value.
  auto taken = std::move(other.value_);
  value_ = std::move(taken);
  return *this;
}
Json::~Json() = default;

Json::Json(double value) : value_(value) {}
Json::Json(BigInteger value) : value_(std::move(value)) {}
Json::Json(const char* value) : value_(std::string(value)) {}
Json::Json(std::string_view value) : value_(std::string(value)) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(Array value) : value_(std::move(value)) {}
Json::Json(Object value) : value_(std::move(value)) {}

std::optional<int64_t> Json::WholeNumber() const {
  if (integer() != nullptr) return *integer();
  if (real() == nullptr || std::trunc(*real()) != *real() ||
      std::abs(*real()) > 0x1p53) {
    return std::nullopt;
  }
  return static_cast<int64_t>(*real());
}

const Json& Json::operator[](std::string_view key) const {
  static const auto* const null = new Json();
  const Json* const field = Find(key);
  return field != nullptr ? *field : *null;
}

const Json* Json::Find(std::string_view key) const {
  if (const Object* fields = object()) {
    for (const auto& [name, value] : *fields) {
      if (name == key) return &value;
    }
  }
  return nullptr;
}

Json* Json::Find(std::string_view key) {
  return const_cast<Json*>(std::as_const(*this).Find(key));
}

void Json::Set(std::string_view key, Json value) {
  if (Json* field = Find(key)) {
    *field = std::move(value);
    return;
  }
  if (object() == nullptr) value_ = Object();
  object()->emplace_back(key, std::move(value));
}

Json Json::Remove(std::string_view key) {
  Json* const field = Find(key);
  if (field == nullptr) return {};
  Json value = std::move(*field);
  std::erase_if(*object(), [key](const auto& f) { return f.first == key; });
  return value;
}

size_t Json::MemoryBytes() const {
  size_t bytes = sizeof(Json);
  if (string() != nullptr) return bytes + string()->size();
  if (big_integer() != nullptr) return bytes + big_integer()->digits.size();
  if (array() != nullptr) {
    for (const Json& element : *array()) bytes += element.MemoryBytes();
  } else if (object() != nullptr) {
    for (const auto& [key, value] : *object()) {
      bytes += sizeof(std::string) + key.size() + value.MemoryBytes();
    }
  }
  return bytes;
}

std::string Json::Dump(int indent) const {
  std::string out;
  Append(*this, indent, /*depth=*/0, out);
  return out;
}

}  // namespace quire
