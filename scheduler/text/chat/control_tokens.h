// Keeps the text of users and tools from becoming a chat's control tokens.
//
// A template may trim, quote, join or rewrite what it is given, so that text is
// followed through a rendering with markers. The tokenizer is then told which
// ranges of the prompt it fills.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_CONTROL_TOKENS_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_CONTROL_TOKENS_H_

#include <bitset>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/json/tree.h"
#include "scheduler/text/chat/markers.h"
#include "scheduler/text/jinja/template.h"
#include "scheduler/text/text_range.h"
#include "scheduler/text/tokenizer/added_tokens.h"
#include "scheduler/text/tokenizer/token_set.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {

// Immutable, and so thread-safe.
class ControlTokens {
 public:
  // The control tokens are the special tokens, and the added tokens that occur
  // in the texts of `written` and are not just white space. `tokenizer` must
  // outlive this.
  ControlTokens(const Tokenizer& tokenizer, const jinja::Literals& written);

  const TokenSet& ids() const { return ids_; }

  // Marks `text` if it might become part of a control token, and returns
  // whether it did. The new text is added to `charge`.
  absl::StatusOr<bool> MarkText(const Markers& markers, std::string& text,
                                MemoryCharge& charge) const;
  // Does the same for every string and key in `json`, except the template's
  // keywords.
  absl::StatusOr<bool> Mark(const Markers& markers, Json& json,
                            MemoryCharge& charge) const;

  // Returns the prompt with its untrusted ranges, given one rendering without
  // markers and one with them.
  absl::StatusOr<GuardedText> Guard(std::string plain, std::string_view marked,
                                    const Markers& markers,
                                    const EncodeLimits& limits) const;

 private:
  bool MightSpellToken(std::string_view text) const;

  const Tokenizer& tokenizer_;
  TokenSet ids_;
  AddedTokenFinder finder_;
  // Bytes that begin or end a token, and all that are not ASCII, since a
  // normalizer may turn those into any other.
  std::bitset<256> edges_;
  // What lies between a token's punctuation, in lower case: a template may put
  // the same punctuation round a name.
  std::set<std::string, std::less<>> cores_;
  // Words such as "type" that the template looks for, and so must find.
  std::set<std::string, std::less<>> keywords_ = {"function", "name",
                                                  "arguments"};
};

// The markers' numbers that ControlTokens uses are below this.
inline constexpr uint32_t kFirstFreeMarker = 3;

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_CONTROL_TOKENS_H_
