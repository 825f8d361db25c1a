// A byte that picks a tokenizer, then a text, which is also read as token ids.
// Just the well-formed texts encode; a lossless pipeline gives them back; and
// streamed pieces are well-formed and join to the whole.

#include <filesystem>
#include <set>
#include <vector>

#include "common/escape.h"
#include "common/files.h"
#include "common/utf8.h"
#include "scheduler/text/output/detokenizer.h"
#include "tests/fuzz/harness.h"
#include "tests/support/test_tokenizers.h"

namespace quire::scheduler {
namespace {

struct Pipeline {
  std::unique_ptr<const Tokenizer> tokenizer;
  bool lossless = false;
};

// seeds.py writes them.
std::vector<Pipeline> LoadPipelines() {
  using Folder = std::filesystem::directory_iterator;
  const std::set<std::filesystem::path> paths(
      Folder(QUIRE_FUZZ_BUILD "/tokenizers"), Folder());
  std::vector<Pipeline> pipelines;
  pipelines.reserve(paths.size());
  for (const std::filesystem::path& path : paths) {
    pipelines.push_back({ParseTokenizer(ReadFile(path).value()).value(),
                         path.string().ends_with(".lossless.json")});
  }
  return pipelines;
}

// All the bytes at once, with nothing held back.
std::string DecodeWhole(const Tokenizer& tokenizer,
                        std::span<const TokenId> ids, bool skip) {
  std::string bytes;
  bool first = true;
  for (const TokenId id : ids) {
    if (tokenizer.texts().IsSkipped(id, skip)) continue;
    bytes += tokenizer.texts().Bytes(id, std::exchange(first, false));
  }
  const LeadingStrip strip = tokenizer.leading_strip();
  bytes.erase(0, std::min<size_t>(bytes.find_first_not_of(strip.character),
                                  strip.count));
  std::string text;
  MoveCharacters(bytes, /*more_to_come=*/false, text);
  return text;
}

void CheckStreaming(const Tokenizer& tokenizer, std::span<const TokenId> ids,
                    bool skip) {
  Detokenizer detokenizer(tokenizer, skip);
  std::string joined;
  for (const TokenId id : ids) {
    std::string piece;
    detokenizer.Add(id, piece);
    QUIRE_CHECK(IsUtf8(piece));
    joined += piece;
  }
  detokenizer.Flush(joined);
  QUIRE_CHECK(joined == DecodeWhole(tokenizer, ids, skip));
}

// Some are negative, and some past the vocabulary.
std::vector<TokenId> AsIds(std::string_view bytes, TokenId vocab_size) {
  std::vector<TokenId> ids;
  for (; bytes.size() >= 2; bytes.remove_prefix(2)) {
    const int number = (bytes[0] & 0xFF) << 8 | (bytes[1] & 0xFF);
    ids.push_back(number % (vocab_size + 4) - 2);
  }
  return ids;
}

}  // namespace
}  // namespace quire::scheduler

bool quire::fuzz::Exercise(std::string_view input) {
  static const auto pipelines = scheduler::LoadPipelines();
  if (input.empty()) return false;
  const auto& [tokenizer, lossless] =
      pipelines[(input[0] & 0x7F) % pipelines.size()];
  const bool special = (input[0] & 0x80) != 0;
  const std::string_view bytes = input.substr(1);
  const TokenId vocab_size = tokenizer->texts().size();
  scheduler::CheckStreaming(*tokenizer, scheduler::AsIds(bytes, vocab_size),
                            special);

  const std::string text = WellFormed(bytes);
  if (text != bytes)
    QUIRE_CHECK(!Accepted(tokenizer->Encode(bytes, special).status()));
  const std::vector<TokenId> ids = tokenizer->Encode(text, special).value();
  for (const TokenId id : ids) QUIRE_CHECK(id >= 0 && id < vocab_size);
  if (lossless && !special) QUIRE_CHECK(tokenizer->Decode(ids, false) == text);
  return text == bytes;
}
