// Turns a conversation into a prompt, with the model's own Jinja template.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_CHAT_TEMPLATE_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_CHAT_TEMPLATE_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/hub/model_files.h"
#include "common/json/tree.h"
#include "scheduler/text/chat/chat_prompt.h"
#include "scheduler/text/chat/compiled_template.h"
#include "scheduler/text/chat/control_tokens.h"
#include "scheduler/text/chat/template_files.h"
#include "scheduler/text/output/output_format.h"
#include "scheduler/text/text_range.h"
#include "scheduler/text/tokenizer/tokenizer.h"
#include "scheduler/text/tokenizer/tokenizer_config.h"

namespace quire::scheduler {

struct RenderedChat {
  GuardedText prompt;  // To be encoded without adding special tokens.
  // What the output may hold. That includes tool calls only if the chat has
  // tools, lets them be called, and asks for calls to be parsed.
  OutputFormat format;
};

// Immutable, and so thread-safe.
class ChatTemplate {
 public:
  // Compiles the template in `override_file`, unless that is empty, or else the
  // model's. A model that has none, or one that does not compile, still loads,
  // so that completions work: see usable(). A bad override is an error.
  // `tool_format` is a ToolFormat's name, or empty to follow the template.
  static absl::StatusOr<std::unique_ptr<const ChatTemplate>> Load(
      ModelFiles& files, const TokenizerConfig& config,
      const std::filesystem::path& override_file = {},
      std::string_view tool_format = {});

  // `special_tokens` is an object such as {"bos_token": "<s>"}, or null.
  static absl::StatusOr<std::unique_ptr<const ChatTemplate>> FromSource(
      std::string_view source, const Json& special_tokens = {},
      std::string_view tool_format = {});

  // OK, or the InvalidArgument with which Render refuses every conversation.
  const absl::Status& usable() const { return usable_; }

  // A digest of the template's text, or empty if it is not usable.
  const std::string& identity() const { return identity_; }

  // Whether the model has no template at all, as a base model has none.
  bool absent() const { return absent_; }

  // The format of every chat, before what a request adds. For its markers, see
  // AllMarkersOf. Its syntax is null if the template is not usable.
  const OutputFormat& format() const { return format_; }

  // Says, for the log, which format is in use and how tools reach the model.
  // The template must be usable.
  std::string DescribeToolUse() const;

  // The special tokens, and the added ones that the template writes or that are
  // markers of the format.
  // `tokenizer` must outlive the result.
  ControlTokens FindControlTokens(const Tokenizer& tokenizer) const;

  // Returns the text that transformers' apply_chat_template gives, unless that
  // fails, or lacks a message's text, a call or the tools. With `control`, the
  // result also has the ranges that must not become control tokens. `limits`
  // are those with which the result will be encoded. Bounded in time and
  // memory. A refusal is the meter's, or else is InvalidArgument and is fit to
  // show to the client.
  absl::StatusOr<RenderedChat> Render(
      const ChatPrompt& input, const EncodeLimits& limits,
      const ControlTokens* control = nullptr) const;

 private:
  ChatTemplate() = default;

  // `chosen` may be null. `vocabulary` is any text that has the added tokens.
  absl::Status Compile(const TemplateFiles& files, const ToolFormat* chosen,
                       std::string_view vocabulary);

  // Who puts the tools in the prompt.
  enum class ToolWriter { kNobody, kTemplate, kSection };

  // Sets the prompt of `chat`, and where its output starts.
  absl::Status RenderInto(RenderedChat& chat, const ChatPrompt& input,
                          const CompiledTemplate& compiled, ToolWriter writer,
                          const EncodeLimits& limits,
                          const ControlTokens* control) const;

  Json special_tokens_;
  std::vector<std::string> listed_control_tokens_;
  absl::Status usable_;
  bool absent_ = false;
  std::optional<CompiledTemplate> standard_;
  std::optional<CompiledTemplate> tool_use_;
  OutputFormat format_;
  std::string_view format_origin_;
  std::string identity_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_CHAT_TEMPLATE_H_
