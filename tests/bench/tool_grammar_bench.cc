// For each tool format, prints the processor time to compile a grammar of 100
// tools, and the mean time of a mask in reasoning and in free text.
//
//   tool_grammar_bench tokenizer.json prose.txt

#include <ctime>
#include <string>
#include <vector>

#include "common/files.h"
#include "common/grammar/matcher.h"
#include "common/json/reader.h"
#include "common/status.h"
#include "scheduler/text/grammar/output_grammar.h"
#include "scheduler/text/output/tool_set.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {
namespace {

double MicrosecondsSince(std::clock_t start) {
  return 1e6 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

Json MakeTools() {
  Json::Array tools;
  for (int i = 0; i < 100; ++i) {
    const std::string text = fmt::format(
        R"({{"name": "tool_{0}", "parameters": {{"type": "object",
        "properties": {{"path_{0}": {{"type": "string"}},
          "limit": {{"type": "integer"}}, "mode": {{"enum": ["a{0}", "b"]}},
          "tags": {{"type": "array", "items": {{"type": "string"}}}}}},
        "required": ["path_{0}"]}}}})",
        i);
    tools.push_back(Json::Parse(text, "a tool").value());
  }
  return tools;
}

absl::StatusOr<grammar::Vocabulary> VocabularyOf(const TokenTexts& texts) {
  GrammarVocabulary tokens = {.end_tokens = {texts.size()}};
  for (TokenId id = 0; id < texts.size(); ++id) {
    const std::string_view bytes = texts.IsSkipped(id, /*skip_special=*/true)
                                       ? ""
                                       : texts.Bytes(id, /*is_first=*/false);
    tokens.bytes += bytes;
    tokens.lengths.push_back(bytes.size());
  }
  return grammar::Vocabulary::Create(tokens, texts.size() + 1);
}

absl::StatusOr<grammar::Matcher> Compile(const grammar::Vocabulary& vocabulary,
                                         const ToolFormat& syntax,
                                         const Json& tools, OutputStart start) {
  OutputFormat format = ChatFormat(syntax, [](auto) { return true; });
  format.start = start;
  QUIRE_ASSIGN_OR_RETURN(format.tools, ToolSet::Create(syntax, tools, {}));
  GrammarBuilder builder;
  QUIRE_RETURN_IF_ERROR(WriteOutputGrammar(format, tools, nullptr, builder));
  WorkMeter meter;
  QUIRE_ASSIGN_OR_RETURN(
      const std::string text,
      builder.Finish([](const auto&) { return absl::OkStatus(); }, meter));
  return grammar::Matcher::Compile(vocabulary, text);
}

absl::Status Run(const char* tokenizer_file, const char* prose_file) {
  QUIRE_ASSIGN_OR_RETURN(const JsonReader description,
                         JsonReader::Load(tokenizer_file));
  QUIRE_ASSIGN_OR_RETURN(const auto tokenizer,
                         Tokenizer::FromJson(description));
  QUIRE_ASSIGN_OR_RETURN(const grammar::Vocabulary vocabulary,
                         VocabularyOf(tokenizer->texts()));
  QUIRE_ASSIGN_OR_RETURN(const std::string prose, ReadFile(prose_file));
  QUIRE_ASSIGN_OR_RETURN(const std::vector<TokenId> ids,
                         tokenizer->Encode(prose, false));
  const Json tools = MakeTools();
  std::vector<uint32_t> mask(vocabulary.mask_words());
  for (const ToolFormat& syntax : ToolFormats()) {
    fmt::print("{:14}", syntax.name);
    for (const bool reasons : {true, false}) {
      std::clock_t start = std::clock();
      QUIRE_ASSIGN_OR_RETURN(grammar::Matcher matcher,
                             Compile(vocabulary, syntax, tools,
                                     reasons ? OutputStart::kInReasoning
                                             : OutputStart::kInAnswer));
      if (reasons)
        fmt::print("compile {:5.1f} ms", MicrosecondsSince(start) / 1000);
      start = std::clock();
      for (const TokenId id : ids) {
        QUIRE_RETURN_IF_ERROR(matcher.FillMask(mask));
        QUIRE_RETURN_IF_ERROR(matcher.Consume(id));
      }
      fmt::print(", {} {:6.1f} us", reasons ? "reasoning" : "text",
                 MicrosecondsSince(start) / static_cast<double>(ids.size()));
    }
    fmt::print("\n");
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace quire::scheduler

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 3 ? quire::scheduler::Run(argv[1], argv[2])
                : quire::InvalidArgument(
                      "usage: tool_grammar_bench TOKENIZER.json PROSE.txt");
  if (!status.ok()) fmt::print(stderr, "{}\n", quire::MessageOf(status));
  return status.ok() ? 0 : 1;
}
