// Writes terminals for texts that are described by regexes and lengths.

#ifndef QUIRE_SCHEDULER_TEXT_LARK_TEXT_WRITER_H_
#define QUIRE_SCHEDULER_TEXT_LARK_TEXT_WRITER_H_

#include <string>
#include <string_view>
#include <vector>

#include "scheduler/text/lark/lark_writer.h"
#include "scheduler/text/lark/regex.h"

namespace quire::scheduler::lark {

// The texts that meet all of these conditions.
struct TextSet {
  // False only if it is plain that there are such texts.
  bool MayBeEmpty() const;

  Range length;                            // In characters.
  std::vector<const Regex*> patterns;      // Each matches somewhere.
  std::vector<const Regex*> not_patterns;  // Each matches nowhere.
  std::vector<std::string_view> not_texts;
};

enum class Spelling {
  kRaw,
  // As a JSON string, with its quotes. A character has one spelling, so that no
  // escape can get around an exclusion, unless only the length is limited.
  kJson,
};

std::string Spell(std::string_view text, Spelling spelling);

// Both return a terminal's name.
std::string WriteTexts(const TextSet& texts, Spelling spelling,
                       LarkWriter& writer, Effort& effort);
std::string WriteWholeMatches(const Regex& regex, LarkWriter& writer,
                              Effort& effort);

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_LARK_TEXT_WRITER_H_
