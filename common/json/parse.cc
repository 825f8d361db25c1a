// Json::Parse, and the second of its two passes. See outline.h for the first.

#include <algorithm>
#include <charconv>
#include <numeric>

#include "common/json/outline.h"
#include "common/json/tree.h"
#include "common/status.h"
#include "common/utf8.h"

namespace quire {
namespace {

using json_internal::Outline;

// What MergeRepeatedKeys takes, with the buffer of its sort.
constexpr size_t kMergeBytesPerField = 2 * sizeof(size_t);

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

// Builds the tree of a text that has been outlined, and so is valid. If the
// meter says to stop, the tree is left unfinished.
class Builder {
 public:
  Builder(std::string_view text, const Outline& outline, WorkMeter& meter)
      : text_(text), meter_(meter), container_(outline.containers.data()) {
    if (text_.starts_with(kByteOrderMark)) next_ = kByteOrderMark.size();
  }

  Json Value() {
    SkipSpace();
    switch (text_[next_]) {
      case '[':
        return List();
      case '{':
        return Object();
      case '"':
        return String();
      case 't':
        return Word("true", true);
      case 'f':
        return Word("false", false);
      case 'n':
        return Word("null", nullptr);
      default:
        return Number();
    }
  }

 private:
  void SkipSpace() {
    while (json_internal::IsSpace(text_[next_])) ++next_;
  }

  bool MayGoOn() { return meter_.Spend(sizeof(Json)).ok(); }

  // Passes a comma, a colon or a closing bracket.
  void SkipPunctuation() {
    SkipSpace();
    ++next_;
  }

  // Passes an opening bracket, and the closing one too if nothing is between.
  Outline::Container Open() {
    ++next_;
    SkipSpace();
    if (text_[next_] != ']' && text_[next_] != '}') return *container_++;
    ++next_;
    return {};
  }

  Json Word(std::string_view word, Json value) {
    next_ += word.size();
    return value;
  }

  Json List() {
    const Outline::Container container = Open();
    if (container.is_packed) return Packed(container.size);
    Json::Array list;
    list.reserve(container.size);
    while (list.size() < container.size && MayGoOn()) {
      list.push_back(Value());
      SkipPunctuation();
    }
    return list;
  }

  Json Packed(size_t size) {
    Json::PackedList list = {std::vector<int32_t>(size)};
    const char* const end = text_.data() + text_.size();
    for (int32_t& integer : list.integers) {
      SkipSpace();
      next_ = std::from_chars(&text_[next_], end, integer).ptr - text_.data();
      SkipPunctuation();
    }
    return list;
  }

  Json Object() {
    const size_t size = Open().size;
    Json::Object fields;
    fields.reserve(size);
    while (fields.size() < size && MayGoOn()) {
      SkipSpace();
      std::string key = String();
      SkipPunctuation();
      fields.emplace_back(std::move(key), Value());
      SkipPunctuation();
    }
    if (MayGoOn()) MergeRepeatedKeys(fields);
    return fields;
  }

  std::string String() {
    const size_t start = next_ + 1;
    size_t end = text_.find('"', start);
    // A quote is escaped if an odd number of backslashes precede it.
    while ((end - text_.find_last_not_of('\\', end - 1)) % 2 == 0) {
      end = text_.find('"', end + 1);
    }
    next_ = end + 1;
    std::string_view rest = text_.substr(start, end - start);
    size_t escape = rest.find('\\');
    if (escape == std::string_view::npos) return std::string(rest);
    // Unlike `reserve`, this never rounds the capacity up.
    std::string text(rest.size(), '\0');
    text.clear();
    for (; escape != std::string_view::npos; escape = rest.find('\\')) {
      text += rest.substr(0, escape);
      rest.remove_prefix(escape + 1);
      char32_t code = 0;
      rest.remove_prefix(json_internal::ReadEscape(rest, code));
      AppendUtf8(code, text);
    }
    text += rest;
    return text;
  }

  Json Number() {
    const size_t start = next_;
    bool is_real = false;
    for (; next_ < text_.size(); ++next_) {
      const char byte = text_[next_];
      if ((byte >= '0' && byte <= '9') || byte == '-' || byte == '+') continue;
      if (byte != '.' && byte != 'e' && byte != 'E') break;
      is_real = true;
    }
    const std::string_view number = text_.substr(start, next_ - start);
    if (is_real) return json_internal::ReadReal(number);
    int64_t integer = 0;
    const std::errc error =
        std::from_chars(&text_[start], text_.data() + next_, integer).ec;
    if (error == std::errc()) return integer;
    return Json::BigInteger{std::string(number)};
  }

  const std::string_view text_;
  WorkMeter& meter_;
  const Outline::Container* container_;  // The next to open.
  size_t next_ = 0;
};

absl::StatusOr<Json> ParseText(std::string_view text, std::string_view source,
                               int max_depth,
                               std::span<const std::string_view> packed_fields,
                               MemoryCharge& charge) {
  MemoryCharge scratch(charge.meter());
  QUIRE_ASSIGN_OR_RETURN(const Outline outline,
                         json_internal::OutlineOf(text, source, max_depth,
                                                  packed_fields, scratch));
  QUIRE_RETURN_IF_ERROR(scratch.Add(outline.max_fields * kMergeBytesPerField));
  QUIRE_RETURN_IF_ERROR(charge.Add(outline.tree_bytes));
  Json tree = Builder(text, outline, charge.meter()).Value();
  QUIRE_RETURN_IF_ERROR(charge.meter().Check());
  return tree;
}

}  // namespace

absl::StatusOr<Json> Json::Parse(std::string_view text, std::string_view source,
                                 int max_depth) {
  WorkMeter unlimited;
  MemoryCharge charge(unlimited);
  return ParseText(text, source, max_depth, {}, charge);
}

absl::StatusOr<Json> Json::Parse(
    std::string_view text, std::string_view source, MemoryCharge& charge,
    std::span<const std::string_view> packed_fields) {
  return ParseText(text, source, kMaxDepth, packed_fields, charge);
}

}  // namespace quire
