// The Jinja language, as transformers configures it for chat templates. This is
// the only header of the folder that other code includes.

#ifndef QUIRE_SCHEDULER_TEXT_JINJA_TEMPLATE_H_
#define QUIRE_SCHEDULER_TEXT_JINJA_TEMPLATE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/json/tree.h"
#include "common/work_meter.h"

namespace quire::scheduler::jinja {

struct SyntaxTree;

// What one rendering may take, beyond an allowance for the size of its input.
struct Limits {
  int64_t steps = 20'000'000;
  int64_t memory_bytes = int64_t{128} << 20;
  int64_t output_bytes = int64_t{8} << 20;
  WorkMeter* meter = nullptr;  // If set, its errors end the rendering too.
};

struct Variable {
  std::string_view name;
  const Json* value;
};

// The strings that a template's source spells out, comments aside.
struct Literals {
  std::set<std::string, std::less<>> fields;  // The x of `a.x` and `a['x']`.
  std::set<std::string, std::less<>> texts;   // The rest, and its plain text.
};

// Immutable, and so thread-safe. Cheap to copy. A fault of the template or its
// variables is InvalidArgument, and one that a line caused starts "line N: ".
class Template {
 public:
  static constexpr size_t kMaxSourceBytes = 512 << 10;

  static absl::StatusOr<Template> Compile(std::string_view source);

  // Of two variables with one name, the later counts.
  absl::StatusOr<std::string> Render(std::span<const Variable> variables,
                                     const Limits& limits = {}) const;

  Literals FindLiterals() const;

 private:
  explicit Template(std::shared_ptr<const SyntaxTree> tree)
      : tree_(std::move(tree)) {}

  std::shared_ptr<const SyntaxTree> tree_;
};

}  // namespace quire::scheduler::jinja

#endif  // QUIRE_SCHEDULER_TEXT_JINJA_TEMPLATE_H_
