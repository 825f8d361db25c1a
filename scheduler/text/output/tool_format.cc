#include "scheduler/text/output/tool_format.h"

#include <algorithm>

#include "fmt/format.h"

namespace quire::scheduler {
namespace {

using Kind = ArgumentSyntax::Kind;

constexpr std::string_view kIdCharacters =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

// A call as one JSON object, within whatever `form` puts around it.
CallForm JsonCall(CallForm form) {
  form.before_name = {R"(~{~"name"~:~")",
                      R"(~{~"type"~:~"function"~,~"name"~:~")"};
  form.after_name = {R"("~,~"arguments"~:~)", R"("~,~"parameters"~:~)"};
  form.after_arguments = {"~}", R"(~,~"id"~:~"#"~})"};
  return form;
}

// Llama's template calls the arguments "parameters".
CallForm LlamaCall() {
  CallForm form = JsonCall({});
  std::ranges::reverse(form.after_name);
  return form;
}

// The first whose signs a template has is its format.
std::vector<ToolFormat> MakeFormats() {
  constexpr ReasoningMarkers kMistralThink = {"[THINK]", "[/THINK]"};
  const std::vector<std::string_view> deepseek_markers = {
      "<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>",
      "<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>"};
  return {
      {.name = "harmony",
       .signs = {{"<|channel|>", "<|message|>"}},
       .markers = {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>"},
       .reasoning = {"<|channel|>analysis<|message|>", "<|end|>"},
       .headers = {{.next = "<|start|>assistant",
                    .answer = {"<|channel|>final<|message|>",
                               "<|channel|>final <|constrain|>json<|message|>",
                               "<|channel|>final <|constrain|>JSON<|message|>"},
                    .preamble = "<|channel|>commentary<|message|>"}},
       .forms = {{.before_name = {" to=functions."},
                  .after_name =
                      {"<|channel|>commentary json<|message|>~",
                       "<|channel|>commentary~<|constrain|>json<|message|>~",
                       "<|channel|>commentary<|message|>~"}},
                 {.before_name = {"<|channel|>commentary to=functions.",
                                  "<|channel|>analysis to=functions."},
                  .after_name = {"~<|constrain|>json<|message|>~",
                                 " json<|message|>~", " code<|message|>~",
                                 "<|message|>~"}}},
       .name_ends = " \t\r\n<",
       .parallel = false},

      {.name = "gemma4",
       .signs = {{"<|tool_call>"}},
       .markers = {"<|tool_call>", "<tool_call|>", "<|\"|>", "<|channel>"},
       .reasoning = {"<|channel>thought", "<channel|>"},
       .open = "<|tool_call>",
       .forms = {{.before_name = {"call:"}, .close = "<tool_call|>"}},
       .name_ends = "{",
       .arguments = {.kind = Kind::kBareKeys, .quote = "<|\"|>"}},

      {.name = "glm",
       .signs = {{"<tool_call>", "<arg_key>"}},
       .markers = {"<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>",
                   "<arg_value>", "</arg_value>"},
       .open = "<tool_call>",
       .forms = {{.after_name = {"~"}}},
       .name_ends = " \t\r\n<",
       .arguments = {.kind = Kind::kTagged,
                     .before_key = "<arg_key>",
                     .after_key = "</arg_key>~<arg_value>",
                     .after_value = "</arg_value>",
                     .end = "</tool_call>"}},

      {.name = "qwen-xml",
       .signs = {{"<tool_call>", "<function=", "<parameter="}},
       .markers = {"<tool_call>", "</tool_call>"},
       .open = "<tool_call>",
       .forms = {{.before_name = {"~<function="},
                  .after_name = {">~"},
                  .close = "~</tool_call>"}},
       .name_ends = ">",
       .arguments = {.kind = Kind::kTagged,
                     .before_key = "<parameter=",
                     .after_key = ">",
                     .after_value = "</parameter>",
                     .end = "</function>",
                     .pads_values = true}},

      {.name = "deepseek-v3",
       .signs = {{"<｜tool▁calls▁begin｜>", "```json"}},
       .markers = deepseek_markers,
       .open = "<｜tool▁calls▁begin｜>",
       .forms =
           {{.before_name = {"~<｜tool▁call▁begin｜>function<｜tool▁sep｜>"},
             .after_name = {"\n```json~"},
             .after_arguments = {"~```~<｜tool▁call▁end｜>"},
             .separator = "",
             .close = "~<｜tool▁calls▁end｜>"}},
       .name_ends = "\n"},

      {.name = "deepseek-v3.1",
       .signs = {{"<｜tool▁calls▁begin｜>"}},
       .markers = deepseek_markers,
       .open = "<｜tool▁calls▁begin｜>",
       .forms = {{.before_name = {"~<｜tool▁call▁begin｜>"},
                  .after_name = {"<｜tool▁sep｜>~"},
                  .after_arguments = {"~<｜tool▁call▁end｜>"},
                  .separator = "",
                  .close = "~<｜tool▁calls▁end｜>"}},
       .name_ends = "<"},

      {.name = "mistral",
       .signs = {{"[TOOL_CALLS]", "[ARGS]"}},
       .markers = {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"},
       .reasoning = kMistralThink,
       .open = "[TOOL_CALLS]",
       .forms = {{.after_name = {"[ARGS]~", "[CALL_ID]#[ARGS]~"}}},
       .name_ends = "[",
       .id_length = 9},

      {.name = "mistral-json",
       .signs = {{"[TOOL_CALLS]"}},
       .markers = {"[TOOL_CALLS]"},
       .reasoning = kMistralThink,
       .open = "[TOOL_CALLS]",
       .forms = {JsonCall({.start = "~[", .separator = "~,", .close = "~]"})},
       .id_length = 9},

      {.name = "hermes",
       .signs = {{"<tool_call>"}},
       .markers = {"<tool_call>", "</tool_call>"},
       .open = "<tool_call>",
       .forms = {JsonCall({.close = "~</tool_call>"}),
                 JsonCall({.start = "~[",
                           .separator = "~,",
                           .close = "~]~</tool_call>"})}},

      {.name = "llama3",
       .signs = {{"<|python_tag|>"}, {"<|start_header_id|>"}, {"\"parameters"}},
       .markers = {"<|python_tag|>"},
       .open = "<|python_tag|>",
       .bare_separators = ";,",
       .forms = {LlamaCall()}},
  };
}

}  // namespace

std::span<const ToolFormat> ToolFormats() {
  static const auto* const formats = new std::vector(MakeFormats());
  return *formats;
}

const ToolFormat* FindToolFormat(std::string_view name) {
  for (const ToolFormat& format : ToolFormats()) {
    if (format.name == name) return &format;
  }
  return nullptr;
}

const ToolFormat* DetectToolFormat(std::string_view template_source) {
  const auto has = [template_source](std::string_view text) {
    return template_source.find(text) != std::string_view::npos;
  };
  for (const ToolFormat& format : ToolFormats()) {
    for (const auto& texts : format.signs) {
      if (std::all_of(texts.begin(), texts.end(), has)) return &format;
    }
  }
  return nullptr;
}

const ToolFormat& HermesFormat() { return *FindToolFormat("hermes"); }

std::string MakeCallId(const ToolFormat& format, uint64_t bits) {
  if (format.id_length == 0) return fmt::format("call_{:016x}", bits);
  std::string id(format.id_length, '0');
  for (char& character : id) {
    character = kIdCharacters[bits % kIdCharacters.size()];
    bits /= kIdCharacters.size();
  }
  return id;
}

bool IsCallId(const ToolFormat& format, std::string_view id) {
  return format.id_length == 0 ||
         (std::ssize(id) == format.id_length &&
          id.find_first_not_of(kIdCharacters) == std::string_view::npos);
}

}  // namespace quire::scheduler
