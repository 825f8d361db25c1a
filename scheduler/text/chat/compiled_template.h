// One chat template, and what trying it out at start-up has shown about it.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_COMPILED_TEMPLATE_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_COMPILED_TEMPLATE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/json/tree.h"
#include "common/work_meter.h"
#include "scheduler/text/chat/reasoning_effort.h"
#include "scheduler/text/chat/template_files.h"
#include "scheduler/text/jinja/template.h"

namespace quire::scheduler {

// The variables of a request that has nothing but messages. `special_tokens` is
// an object or null.
Json::Object DefaultVariables(const Json& special_tokens);

struct CompiledTemplate {
  static absl::StatusOr<CompiledTemplate> Create(const TemplateSource& source,
                                                 const Json& special_tokens,
                                                 const ToolFormat& format);

  // Runs the program on `messages` as they are, with nothing checked or
  // repaired. `messages` is a list.
  absl::StatusOr<std::string> Render(const Json::Object& variables,
                                     const Json& messages,
                                     WorkMeter& meter) const;

  // Renders one question, with `variables`.
  absl::StatusOr<std::string> RenderQuestion(const Json::Object& variables,
                                             WorkMeter& meter) const;

  // Adds the texts that the template writes. Its literals are not enough, since
  // a template may build a token from a role's name.
  void AddWritten(const Json& special_tokens, jinja::Literals& written) const;

  // Whether the program spells out `word`, as a field or as a string.
  bool Names(std::string_view word) const {
    return literals.fields.contains(word) || literals.texts.contains(word);
  }

  jinja::Template program;
  jinja::Literals literals;
  // Whether the program reads content only as a list of parts, as some
  // multimodal models' templates do.
  bool reads_parts = false;
  // Whether it reads reasoning only as a part of the content, as Mistral's do.
  bool reads_thinking_parts = false;
  bool writes_tools = false;
  // Whether it fails on a tool that has no description or no parameters.
  bool needs_whole_tools = false;
  ReasoningEffort effort;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_COMPILED_TEMPLATE_H_
