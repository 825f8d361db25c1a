// Few changes of bytes leave JSON well-formed, so for targets that read it most
// mutations change one value of the tree instead.

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <random>
#include <string>
#include <vector>

#include "common/files.h"
#include "common/json/tree.h"
#include "common/text.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace quire::fuzz {
namespace {

constexpr double kReals[] = {0.0,     0.5,  -0.5, 1.0,    2.0,  1e-45,
                             1.2e-38, 1e-6, 1e4,  3.4e38, 1e39, -1e308};

// The dictionary's, which libFuzzer does not share.
std::vector<std::string> words = {""};

void ListValues(Json& json, std::vector<Json*>& values) {
  values.push_back(&json);
  if (Json::Array* array = json.array()) {
    for (Json& element : *array) ListValues(element, values);
  } else if (Json::Object* object = json.object()) {
    for (auto& field : *object) ListValues(field.second, values);
  }
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t Below(size_t count) { return random_() % count; }

  Json& ValueIn(Json& root) {
    std::vector<Json*> values;
    ListValues(root, values);
    return *values[Below(values.size())];
  }

  void Change(Json& value) {
    const bool keep_type = Below(4) != 0;
    if (keep_type && (value.integer() != nullptr ||
                      (value.array() != nullptr && Below(4) == 0))) {
      Shift(value, Below(2) == 0 ? 1 + Below(4) : ~Below(4));
    } else if (keep_type && value.array() != nullptr) {
      ChangeMembers(*value.array(), Any());
    } else if (keep_type && value.object() != nullptr) {
      ChangeMembers(*value.object(), {Word(), Any()});
    } else if (keep_type && value.string() != nullptr) {
      value = Below(2) == 0 ? Word() : Edited(*value.string());
    } else {
      value = Any();
    }
  }

  // Gives `to` a member of `from`, or else all of it.
  void Graft(const Json& from, Json& to) {
    const Json::Object* fields = from.object();
    if (to.object() != nullptr && fields != nullptr && !fields->empty()) {
      const auto& field = (*fields)[Below(fields->size())];
      to.Set(field.first, field.second);
    } else if (to.array() != nullptr) {
      to.array()->push_back(from);
    } else {
      to = from;
    }
  }

 private:
  const std::string& Word() { return words[Below(words.size())]; }

  static std::string Edited(std::string text) {
    const size_t size = text.size();
    text.resize(size + 64);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size,
                                 text.size()));
    return text;
  }

  // An integer, or all those of a list, such as a start and an end. Sums wrap.
  static void Shift(Json& value, uint64_t by) {
    if (const int64_t* integer = value.integer()) value = *integer + by;
    if (value.array() == nullptr) return;
    for (Json& element : *value.array()) Shift(element, by);
  }

  Json Any() {
    switch (Below(10)) {
      case 0:
        return nullptr;
      case 1:
        return Below(2) == 0;
      case 2:
        return Word();
      case 3:
        return Below(2) == 0 ? Json(Json::Array()) : Json(Json::Object());
      case 4:
      case 5:
        return kReals[Below(std::size(kReals))];
      case 6:
      case 7:
        return static_cast<int64_t>(Below(20)) - 2;
      default:
        return (uint64_t{1} << Below(Below(2) == 0 ? 25 : 64)) - Below(2);
    }
  }

  // Adds `fresh`, or drops or repeats a member.
  template <typename Member>
  void ChangeMembers(std::vector<Member>& members, Member fresh) {
    if (members.empty() || Below(2) == 0)
      return members.push_back(std::move(fresh));
    const auto chosen = members.begin() + Below(members.size());
    if (Below(2) == 0) {
      members.erase(chosen);
    } else {
      members.insert(chosen, 1 << Below(6), Member(*chosen));
    }
  }

  std::minstd_rand random_;
};

absl::StatusOr<Json> Parse(const uint8_t* data, size_t size) {
  return Json::Parse({reinterpret_cast<const char*>(data), size}, "the input");
}

// Gives the size, or 0 if there is no room.
size_t Write(const Json& json, uint8_t* data, size_t max_size) {
  const std::string text = json.Dump();
  if (text.size() > max_size) return 0;
  std::copy(text.begin(), text.end(), data);
  return text.size();
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  constexpr std::string_view kFlag = "-dict=";
  for (int i = 1; i < *argc; ++i) {
    const std::string_view argument = (*argv)[i];
    if (!argument.starts_with(kFlag)) continue;
    const std::string lines = ReadFile(argument.substr(kFlag.size())).value();
    for (const std::string_view word : SplitAt(lines, "\"\n"))
      words.emplace_back(word);
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  Mutator mutator(seed);
  if (mutator.Below(8) != 0) {
    if (absl::StatusOr<Json> json = Parse(data, size); json.ok()) {
      mutator.Change(mutator.ValueIn(*json));
      if (const size_t written = Write(*json, data, max_size)) return written;
    }
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first,
                                            size_t first_size,
                                            const uint8_t* second,
                                            size_t second_size, uint8_t* out,
                                            size_t max_size, unsigned seed) {
  absl::StatusOr<Json> to = Parse(first, first_size);
  absl::StatusOr<Json> from = Parse(second, second_size);
  if (!to.ok() || !from.ok()) return 0;
  Mutator mutator(seed);
  if (mutator.Below(2) == 0) {
    mutator.Graft(*from, *to);
  } else {
    const Json& part = mutator.ValueIn(*from);
    mutator.Graft(part, mutator.ValueIn(*to));
  }
  return Write(*to, out, max_size);
}

}  // namespace quire::fuzz
