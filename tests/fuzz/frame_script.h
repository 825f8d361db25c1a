// The input of the grpc_framing target, after its Manner: HTTP/2 frames, with
// separators between them. Each is a byte for its type, its flags and its
// stream, and then its payload. Headers are lines of NAME=VALUE.

#ifndef QUIRE_TESTS_FUZZ_FRAME_SCRIPT_H_
#define QUIRE_TESTS_FUZZ_FRAME_SCRIPT_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tests/fuzz/choices.h"

namespace quire::fuzz {

inline constexpr std::string_view kFrameSeparator = "\xFE\xED";

struct Frame {
  bool has(uint8_t flag) const { return (flags & flag) != 0; }

  uint8_t type = 0;
  uint8_t flags = 0;
  size_t stream = 0;
  std::string payload;
};

inline std::vector<Frame> ReadScript(std::string_view script) {
  std::vector<Frame> frames;
  while (!script.empty()) {
    const size_t end = std::min(script.find(kFrameSeparator), script.size());
    Choices bytes(script.substr(0, end));
    script.remove_prefix(std::min(end + kFrameSeparator.size(), script.size()));
    frames.push_back({static_cast<uint8_t>(bytes.Below(256)),
                      static_cast<uint8_t>(bytes.Below(256)),
                      static_cast<size_t>(bytes.Below(256)),
                      std::string(bytes.Rest())});
  }
  return frames;
}

inline std::string WriteScript(const std::vector<Frame>& frames) {
  std::string script;
  for (const Frame& frame : frames) {
    script += {static_cast<char>(frame.type), static_cast<char>(frame.flags),
               static_cast<char>(frame.stream)};
    script.append(frame.payload).append(kFrameSeparator);
  }
  return script;
}

}  // namespace quire::fuzz

#endif  // QUIRE_TESTS_FUZZ_FRAME_SCRIPT_H_
