// For tokenizer_speed.py: encodes the strings of a JSON list on one thread.
// Prints the processor seconds that took, then a line of ids for each string.

#include <cstdio>
#include <ctime>
#include <string>
#include <vector>

#include "common/json/reader.h"
#include "common/status.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {
namespace {

absl::Status Run(const char* tokenizer_file, const char* texts_file) {
  QUIRE_ASSIGN_OR_RETURN(const JsonReader description,
                         JsonReader::Load(tokenizer_file));
  QUIRE_ASSIGN_OR_RETURN(const auto tokenizer,
                         Tokenizer::FromJson(description));
  QUIRE_ASSIGN_OR_RETURN(const JsonReader list, JsonReader::Load(texts_file));
  QUIRE_ASSIGN_OR_RETURN(const std::vector<JsonReader> elements,
                         list.Elements());
  std::vector<std::string> texts;
  for (const JsonReader& element : elements) {
    QUIRE_ASSIGN_OR_RETURN(texts.emplace_back(), element.As<std::string>());
  }

  std::vector<std::vector<TokenId>> encoded;
  const std::clock_t start = std::clock();
  for (const std::string& text : texts) {
    QUIRE_ASSIGN_OR_RETURN(encoded.emplace_back(),
                           tokenizer->Encode(text, true));
  }
  fmt::print("{}\n",
             static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  for (const std::vector<TokenId>& ids : encoded) {
    for (const TokenId id : ids) fmt::print("{} ", id);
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
                      "usage: tokenizer_bench TOKENIZER.json TEXTS.json");
  if (!status.ok()) fmt::print(stderr, "{}\n", quire::MessageOf(status));
  return status.ok() ? 0 : 1;
}
