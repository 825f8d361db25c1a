// What the stages of a tokenizer.json pipeline have in common.

#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_COMPONENTS_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_COMPONENTS_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/json/reader.h"
#include "common/work_meter.h"

namespace quire::scheduler {

// Text on its way through the pipeline. It is well-formed UTF-8.
struct Fragment {
  // `part` is a view into `text`.
  Fragment Part(std::string_view part) const {
    return {part, starts_input && part.data() == text.data()};
  }

  std::string_view text;
  // Whether `text` derives from the very first character of the input.
  bool starts_input = false;
  // Whether `text` was cut from a longer text on that side. The normalizer does
  // not strip or prepend at a cut.
  bool cut_before = false;
  bool cut_after = false;
};

// Receives a fragment whose text is valid only during the call.
using FragmentSink = absl::FunctionRef<absl::Status(Fragment)>;

using ComponentVisitor = absl::FunctionRef<absl::Status(
    const std::string& type, const JsonReader& component)>;

// Visits the components of one stage in order, opening each "Sequence", whose
// members are in its field `list_name`. A missing stage has none.
absl::Status ForEachComponent(const JsonReader& stage,
                              std::string_view list_name,
                              ComponentVisitor visit);

// The error for a field that names something unknown.
absl::Status UnsupportedValue(const JsonReader& field, std::string_view value);

// The maximum size of a stage's output for `size` bytes of input. Replacements
// that feed each other could otherwise grow a text without bound. The limit
// leaves room for NFKC, which can make a text 11 times as long.
inline size_t GrowthLimit(size_t size) { return 32 * size + 256; }
absl::Status CheckGrowth(std::string_view text, size_t max_bytes);
// Appends `part` to a `text` that `charge` counts, and checks its growth.
absl::Status AppendWithin(std::string_view part, size_t max_bytes,
                          MemoryCharge& charge, std::string& text);
// Returns `first` and then `second`, as a text that is added to `charge`.
absl::StatusOr<std::string> Joined(std::string_view first,
                                   std::string_view second,
                                   MemoryCharge& charge);

// The settings that the Metaspace pre-tokenizer and decoder share.
struct Metaspace {
  enum class Prepend { kAlways, kFirst, kNever };

  static absl::StatusOr<Metaspace> FromJson(const JsonReader& json);

  std::string replacement;  // One character.
  Prepend prepend = Prepend::kAlways;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_COMPONENTS_H_
