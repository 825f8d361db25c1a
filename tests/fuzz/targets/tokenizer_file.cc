// A tokenizer.json. An accepted one encodes and decodes a text, or refuses it,
// within the fuzzer's limits on time and memory.

#include "common/utf8.h"
#include "tests/fuzz/harness.h"
#include "tests/support/test_tokenizers.h"

namespace quire::fuzz {

bool Exercise(std::string_view input) {
  constexpr std::string_view kText =
      " the <s> Weather's  e\u0301 ﬁ 12, 你🙂\n<left> a a "
      "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa ";
  const auto tokenizer = scheduler::ParseTokenizer(input);
  if (!Accepted(tokenizer.status())) return false;
  const auto ids = (*tokenizer)->Encode(kText, /*add_special_tokens=*/true);
  if (!Accepted(ids.status())) return false;
  for (const TokenId id : *ids) QUIRE_CHECK(id >= 0);
  QUIRE_CHECK(IsUtf8((*tokenizer)->Decode(*ids, input.size() % 2 == 0)));
  return true;
}

}  // namespace quire::fuzz
