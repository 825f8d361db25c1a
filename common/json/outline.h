// The first of Json::Parse's two passes: checks a text, and finds what its tree
// will take, so that the memory is asked for once and allocated exactly.
//
// This is not left to nlohmann's parser, whose memory cannot be metered. It
// holds each token twice, and an error quotes the token several times over, at
// eight bytes a line break: 16 MiB of them take most of a GiB to refuse.

#ifndef QUIRE_COMMON_JSON_OUTLINE_H_
#define QUIRE_COMMON_JSON_OUTLINE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/work_meter.h"

namespace quire::json_internal {

struct Outline {
  struct Container {
    uint32_t size : 31;
    bool is_packed : 1;  // It becomes a Json::PackedList.
  };

  // The lists and objects that are not empty, in the order in which they open.
  std::vector<Container> containers;
  size_t tree_bytes = 0;
  size_t max_fields = 0;  // Of any one object.
};

// `charge` gets the outline's own memory. The other arguments are as in
// Json::Parse.
absl::StatusOr<Outline> OutlineOf(
    std::string_view text, std::string_view source, int max_depth,
    std::span<const std::string_view> packed_fields, MemoryCharge& charge);

// What the allocator uses for a block of `bytes`, and for a string's.
inline size_t BlockBytes(size_t bytes) { return bytes == 0 ? 0 : bytes + 24; }
inline size_t StringBytes(size_t size) {
  return size <= std::string().capacity() ? 0 : BlockBytes(size);
}

inline bool IsSpace(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

// Reads the escape at the start of `text`, which follows its backslash, and
// returns its size. Returns 0 if it is not valid.
size_t ReadEscape(std::string_view text, char32_t& code);

// Returns infinity for a `number` that is too large.
double ReadReal(std::string_view number);

}  // namespace quire::json_internal

#endif  // QUIRE_COMMON_JSON_OUTLINE_H_
