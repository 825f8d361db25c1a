// Outputs as each family of models writes them, and what they mean. The parser
// must read each one, and the grammar must allow it.

#ifndef QUIRE_TESTS_SCHEDULER_TEXT_OUTPUT_SAMPLES_H_
#define QUIRE_TESTS_SCHEDULER_TEXT_OUTPUT_SAMPLES_H_

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "common/json/tree.h"
#include "scheduler/text/chat/chat_prompt.h"
#include "scheduler/text/output/output_parser.h"

namespace quire::scheduler {

void PrintTo(const ParsedOutput& output, std::ostream* out);

// "f" takes anything, and "now" nothing. "get.weather-2" has typed arguments.
const Json& SampleTools();

// The format of a model that can reason. Null `tools` means none.
OutputFormat FormatNamed(std::string_view name,
                         const Json& tools = SampleTools(),
                         const ToolChoice& choice = {});

struct OutputSample {
  std::string format;
  std::string text;
  ParsedOutput meaning;
  OutputStart start = OutputStart::kFresh;
};

std::vector<OutputSample> OutputSamples();

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_SCHEDULER_TEXT_OUTPUT_SAMPLES_H_
