// What is remembered of memory, to find races and reads of bytes that were
// never written.

#ifndef QUIRE_TESTS_GPU_EMULATOR_MEMORY_SHADOW_H_
#define QUIRE_TESTS_GPU_EMULATOR_MEMORY_SHADOW_H_

#include <algorithm>
#include <cstdint>

#include "common/rounding.h"
#include "tests/gpu_emulator/memory/history.h"

namespace quire::emulator {

inline constexpr int kWarpSize = 32;

struct Access {
  enum Strength : uint8_t {
    kWeak,
    kStrong,    // Atomic or volatile: two of these never race.
    kInFlight,  // An asynchronous copy's write, which nothing follows yet.
  };
  static constexpr uint32_t kUnknownSite = 0xFFFF;

  Actor actor;
  uint32_t time;  // On its block's own clock.
  uint16_t thread;
  uint16_t site;     // The index of its instruction.
  uint8_t quarters;  // Of its cell, as a mask. 0 marks an empty record.
  Strength strength;
};

// The accesses to a few bytes. All zeros is fresh memory.
//
// In Read and Write, `precedes(earlier)` tells whether an earlier access is
// ordered before this one. They return the access that this one races with, if
// any, and otherwise remember it.
struct Cell {
  static constexpr uint8_t kWhole = 0xF;

  template <typename Precedes>
  const Access* Read(Access access, const Precedes& precedes) {
    if (const Access* rival = Rival(writes, access, precedes)) return rival;
    Access& latest = reads[0];
    Access& other = reads[1];
    if (latest.actor == access.actor && latest.thread == access.thread &&
        latest.time == access.time) {
      access.quarters |= latest.quarters;
    } else if (latest.quarters != 0 && !precedes(latest)) {
      // Of many concurrent readers, keep two that are far apart: whoever writes
      // next is then a stranger to at least one.
      if (other.quarters == 0 ||
          Distance(latest, access) >= Distance(other, access) ||
          precedes(other)) {
        other = latest;
      }
    }
    latest = access;
    return nullptr;
  }

  // Writers that agree on the value cannot disturb each other.
  template <typename Precedes>
  const Access* Write(const Access& access, bool same_value,
                      const Precedes& precedes) {
    if (const Access* rival = Rival(reads, access, precedes)) return rival;
    const Access* rival = Rival(writes, access, precedes);
    if (rival != nullptr &&
        (!same_value || rival->strength == Access::kInFlight)) {
      return rival;
    }
    Overwrite(access);
    return nullptr;
  }

  void Overwrite(const Access& access) {
    for (Access& write : writes) write.quarters &= ~access.quarters;
    if (writes[0].quarters != 0) writes[1] = writes[0];
    writes[0] = access;
    initialised |= access.quarters;
    // Whatever would race with those reads now races with this write.
    if (access.strength == Access::kStrong) return;
    for (Access& read : reads) read.quarters &= ~access.quarters;
  }

  bool IsWrite(const Access* access) const {
    return access == &writes[0] || access == &writes[1];
  }

  Access writes[2];  // Two, for the halves of a word.
  Access reads[2];
  uint8_t initialised;  // A mask of quarters.
  bool split;           // For a line: its words' cells count instead.

 private:
  template <typename Precedes>
  static const Access* Rival(const Access (&records)[2], const Access& access,
                             const Precedes& precedes) {
    for (const Access& earlier : records) {
      if ((earlier.quarters & access.quarters) == 0) continue;
      if (earlier.strength == Access::kInFlight) return &earlier;
      const bool both_strong = earlier.strength == Access::kStrong &&
                               access.strength == Access::kStrong;
      if (!both_strong && !precedes(earlier)) return &earlier;
    }
    return nullptr;
  }

  static int Distance(const Access& a, const Access& b) {
    if (a.actor != b.actor) return 3;
    if (a.thread / kWarpSize != b.thread / kWarpSize) return 2;
    return a.thread != b.thread ? 1 : 0;
  }
};

// The part of a range of bytes that one cell covers.
struct CellSpan {
  uint64_t offset = 0;
  int bytes = 0;
  uint8_t quarters = 0;
};

// The cells of a range of memory, in storage that it does not own. Most memory
// moves in aligned lines of 16 bytes, so one cell stands for a line until a
// narrower access splits it into a cell for each word.
class Shadow {
 public:
  static constexpr int kLineBytes = 16;
  static constexpr int kWordBytes = 4;

  static uint64_t CellsFor(uint64_t bytes) {
    return DivideUp(bytes, kLineBytes) * (1 + kWordsALine);
  }

  Shadow() = default;
  // The cells must be all zeros, or be reset before they are used.
  Shadow(Cell* cells, uint64_t bytes)
      : lines_(cells), words_(cells + DivideUp(bytes, kLineBytes)) {}

  explicit operator bool() const { return lines_ != nullptr; }

  // Makes fresh all lines that the range touches.
  void Reset(uint64_t offset, uint64_t bytes) const {
    std::fill(lines_ + offset / kLineBytes,
              lines_ + DivideUp(offset + bytes, kLineBytes), Cell{});
  }

  // Calls `visit(cell, span)` for the cells of a range until it returns false.
  // With `overwrites`, it leaves the cells of a whole line alike, so that they
  // can be one again.
  template <typename Visit>
  bool ForEachCell(uint64_t offset, uint64_t bytes, bool overwrites,
                   const Visit& visit) const {
    const uint64_t end = offset + bytes;
    while (offset < end) {
      Cell& line = lines_[offset / kLineBytes];
      const uint64_t stop = std::min(end, (offset | (kLineBytes - 1)) + 1);
      const bool whole = stop - offset == kLineBytes;
      if (whole && !line.split) {
        if (!visit(line, CellSpan{offset, kLineBytes, Cell::kWhole})) {
          return false;
        }
      } else {
        Cell* const words = words_ + offset / kLineBytes * kWordsALine;
        if (!line.split) std::fill_n(words, kWordsALine, line);
        line.split = true;
        if (!ForEachWord(offset, stop, visit)) return false;
        if (whole && overwrites) line = words[0];
      }
      offset = stop;
    }
    return true;
  }

 private:
  static constexpr int kWordsALine = kLineBytes / kWordBytes;

  template <typename Visit>
  bool ForEachWord(uint64_t offset, uint64_t end, const Visit& visit) const {
    while (offset < end) {
      const int first = offset % kWordBytes;
      const int count = std::min<uint64_t>(kWordBytes - first, end - offset);
      const uint8_t quarters = ((1U << count) - 1) << first;
      if (!visit(words_[offset / kWordBytes], {offset, count, quarters})) {
        return false;
      }
      offset += count;
    }
    return true;
  }

  Cell* lines_ = nullptr;
  Cell* words_ = nullptr;
};

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_MEMORY_SHADOW_H_
