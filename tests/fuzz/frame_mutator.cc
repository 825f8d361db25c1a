// Most changes of bytes end an HTTP/2 connection at its first frame, so most
// mutations move, cut or relabel whole frames instead.

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "tests/fuzz/fake_client.h"
#include "tests/fuzz/frame_script.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace quire::fuzz {
namespace {

void Change(std::vector<Frame>& frames, std::minstd_rand& random) {
  const auto frame = frames.begin() + random() % frames.size();
  const auto place = frames.begin() + 1 + random() % frames.size();
  std::string& payload = frame->payload;
  switch (random() % 7) {
    case 0:
      frames.insert(place, Frame(*frame));
      return;
    case 1:
      frames.erase(frame);
      return;
    case 2:
      frame->stream = 1 + 2 * (random() % 4);
      return;
    case 3:
      frame->flags ^= 1 << random() % 4;
      return;
    case 4: {
      Frame front = *frame;
      front.flags = 0;
      front.payload.resize(random() % (payload.size() + 1));
      payload.erase(0, front.payload.size());
      frames.insert(frame, std::move(front));
      return;
    }
    case 5:
      // The low byte of a window's size, for one.
      if (!payload.empty()) payload.back() = static_cast<char>(random() % 32);
      return;
    default: {
      const size_t size = payload.size();
      payload.resize(size + 32);
      payload.resize(LLVMFuzzerMutate(
          reinterpret_cast<uint8_t*>(payload.data()), size, payload.size()));
    }
  }
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  std::minstd_rand random(seed);
  Choices input({reinterpret_cast<const char*>(data), size});
  std::string bytes(input.Bytes(Manner::kBytes));
  std::vector<Frame> frames = ReadScript(input.Rest());
  if (!frames.empty() && random() % 8 != 0) {
    Change(frames, random);
    if (random() % 4 == 0)
      bytes[random() % bytes.size()] = static_cast<char>(random() % 32);
    bytes += WriteScript(frames);
    if (bytes.size() <= max_size) {
      std::copy(bytes.begin(), bytes.end(), data);
      return bytes.size();
    }
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

}  // namespace quire::fuzz
