// A template, compiled and rendered with the unit tests' variables. The output
// is well-formed and within its limit.

#include <vector>

#include "common/files.h"
#include "common/utf8.h"
#include "scheduler/text/jinja/template.h"
#include "tests/fuzz/harness.h"

namespace quire::fuzz {
namespace {

namespace jinja = scheduler::jinja;

// Far below a server's, so that an endless loop costs little.
constexpr jinja::Limits kLimits = {
    .steps = 20'000, .memory_bytes = 1 << 20, .output_bytes = 1 << 16};

// Only those that `source` names: converting them all would take most of a run.
std::vector<jinja::Variable> VariablesOf(std::string_view source) {
  // seeds.py writes them.
  static const Json all =
      Json::Parse(ReadFile(QUIRE_FUZZ_BUILD "/variables.json").value(),
                  "variables")
          .value();
  std::vector<jinja::Variable> variables;
  for (const auto& [name, value] : *all.object()) {
    if (source.find(name) != std::string_view::npos)
      variables.push_back({name, &value});
  }
  return variables;
}

}  // namespace

bool Exercise(std::string_view input) {
  const auto program = jinja::Template::Compile(input);
  if (!Accepted(program.status())) return false;
  const auto text = program->Render(VariablesOf(input), kLimits);
  if (!Accepted(text.status())) return false;
  QUIRE_CHECK(IsUtf8(*text));
  // The variables add an allowance, which is less than as much again.
  QUIRE_CHECK(std::ssize(*text) <= 2 * kLimits.output_bytes);
  return true;
}

}  // namespace quire::fuzz
