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
#include "scheduler/text/chat/chat_renderer.h"
#include "scheduler/text/chat/control_tokens.h"
#include "scheduler/text/chat/template_files.h"
#include "scheduler/text/output/output_parser.h"
#include "scheduler/text/text_range.h"
#include "scheduler/text/tokenizer/tokenizer.h"
#include "scheduler/text/tokenizer/tokenizer_config.h"

namespace quire::scheduler {

struct RenderedChat {
  GuardedText prompt;  // To be encoded without adding special tokens.
  // What each choice's OutputParser looks for. That includes tool calls only if
  // the chat has tools and asks for them to be parsed.
  OutputFormat format;
};

// Immutable, and so thread-safe.
class ChatTemplate {
 public:
  // Compiles the template in `override_file`, unless that is empty, or else the
  // model's. A model that has none, or one that does not compile, still loads,
  // so that completions work: see usable(). A bad override is an error.
  static absl::StatusOr<std::unique_ptr<const ChatTemplate>> Load(
      ModelFiles& files, const TokenizerConfig& config,
      const std::filesystem::path& override_file = {});

  // `special_tokens` is an object such as {"bos_token": "<s>"}, or null.
  static absl::StatusOr<std::unique_ptr<const ChatTemplate>> FromSource(
      std::string_view source, const Json& special_tokens = {});

  // OK, or the InvalidArgument with which Render refuses every conversation.
  const absl::Status& usable() const { return usable_; }

  // A digest of the template's text, or empty if it is not usable.
  const std::string& identity() const { return identity_; }

  // Whether the model has no template at all, as a base model has none.
  bool absent() const { return absent_; }

  // The special tokens, and the added ones that the template writes.
  // `tokenizer` must outlive the result.
  ControlTokens FindControlTokens(const Tokenizer& tokenizer) const;

  // Returns the text that transformers' apply_chat_template gives, unless that
  // lacks a message's text or a call. With `control`, the result also has the
  // ranges that must not become control tokens. `limits` are those with which
  // the result will be encoded. Bounded in time and memory. A refusal is the
  // meter's, or else is InvalidArgument and is fit to show to the client.
  absl::StatusOr<RenderedChat> Render(
      const ChatPrompt& input, const EncodeLimits& limits,
      const ControlTokens* control = nullptr) const;

 private:
  ChatTemplate() = default;

  absl::Status Compile(const TemplateFiles& files);

  Json special_tokens_;
  std::vector<std::string> listed_control_tokens_;
  absl::Status usable_;
  bool absent_ = false;
  std::optional<CompiledTemplate> standard_;
  std::optional<CompiledTemplate> tool_use_;
  std::string identity_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_CHAT_TEMPLATE_H_
