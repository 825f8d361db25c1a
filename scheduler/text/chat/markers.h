// Markers are put into a template's input to see where it comes out. They are
// digits, which tojson, repr, escaping and changes of case all leave alone.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_MARKERS_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_MARKERS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace quire::scheduler {

class Markers {
 public:
  // A bound on the memory that a marker adds to a text.
  static constexpr size_t kMaxBytes = 32;

  // Picks random markers that do not occur in `text`, the rendering without
  // markers, so that a client cannot forge one.
  explicit Markers(std::string_view text);

  // The marker that carries this number.
  std::string Make(uint32_t number) const;

  // `text` with `before` and `after` inside the white space at its ends, so
  // that trimming it has the same effect as before.
  std::string Wrap(std::string_view text, uint32_t before,
                   uint32_t after) const;

  // A bound on how many markers Remove finds.
  size_t Count(std::string_view marked) const;

  // Returns `marked` without its markers, and calls `visit` with each one's
  // number and its offset in the result.
  std::string Remove(
      std::string_view marked,
      absl::FunctionRef<void(uint32_t number, size_t offset)> visit) const;

 private:
  std::string prefix_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_MARKERS_H_
