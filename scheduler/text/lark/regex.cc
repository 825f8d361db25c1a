#include "scheduler/text/lark/regex.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <string>
#include <utility>

#include "common/utf8.h"

namespace quire::scheduler::lark {
namespace {

using Kind = Regex::Kind;
using Offsets = std::vector<size_t>;  // Sorted.

// A character, and its offset in a few lists and a set.
constexpr size_t kBytesPerCharacter = 96;

// Follows all ways of matching at once, so it never backtracks.
class Searcher {
 public:
  Searcher(std::string_view text, Effort& effort)
      : effort_(effort), memory_(effort.memory().meter()) {
    effort_.Update(memory_.Add(kBytesPerCharacter * text.size()));
    if (!effort_.Spend(text.size())) return;
    for (size_t at = 0; at < text.size();) text_ += NextCharacter(text, at);
  }

  bool Finds(const Regex& regex, bool surely) {
    Offsets all(text_.size() + 1);
    std::iota(all.begin(), all.end(), 0);
    return !Ends(regex, std::move(all), surely).empty();
  }

 private:
  // Where matches end that start at one of `starts`.
  Offsets Ends(const Regex& regex, Offsets starts, bool surely) {
    if (starts.empty() || !effort_.Spend(starts.size())) return {};
    if (regex.kind == Kind::kRepeat) {
      return RepeatEnds(regex, std::move(starts), surely);
    }
    if (regex.kind == Kind::kSequence) {
      for (const Regex& child : regex.children) {
        starts = Ends(child, std::move(starts), surely);
        if (starts.empty()) break;
      }
      return starts;
    }
    if (regex.kind == Kind::kChoice) {
      std::set<size_t> ends;
      for (const Regex& child : regex.children) {
        if (!effort_.ok()) break;  // Each option costs a copy of `starts`.
        for (const size_t end : Ends(child, starts, surely)) ends.insert(end);
      }
      return {ends.begin(), ends.end()};
    }
    std::erase_if(starts, [&](size_t at) { return !Holds(regex, at, surely); });
    for (size_t& at : starts) at += regex.length.min;
    return starts;
  }

  Offsets RepeatEnds(const Regex& regex, Offsets starts, bool surely) {
    std::set<size_t> ends;
    for (int64_t count = 0; !starts.empty(); ++count) {
      if (count >= regex.times.min) {
        std::erase_if(starts,
                      [&](size_t at) { return !ends.insert(at).second; });
      }
      if (count == regex.times.max) break;
      starts = Ends(regex.children[0], std::move(starts), surely);
    }
    return {ends.begin(), ends.end()};
  }

  bool Holds(const Regex& regex, size_t at, bool surely) {
    switch (regex.kind) {
      case Kind::kBegin:
        return at == 0;
      case Kind::kEnd:
        return at == text_.size() ||
               (!surely && at + 1 == text_.size() && text_[at] == '\n');
      case Kind::kAhead:
        return !Ends(regex.children[0], {at}, surely).empty();
      case Kind::kNotAhead:
        return Ends(regex.children[0], {at}, !surely).empty();
      default:
        return at < text_.size() &&
               (surely ? regex.surely : regex.possibly).Has(text_[at]);
    }
  }

  Effort& effort_;
  MemoryCharge memory_;
  std::u32string text_;
};

}  // namespace

Verdict Regex::Search(std::string_view text, Effort& effort) const {
  Searcher searcher(text, effort);
  if (!searcher.Finds(*this, /*surely=*/false)) return Verdict::kNo;
  return searcher.Finds(*this, /*surely=*/true) ? Verdict::kYes
                                                : Verdict::kMaybe;
}

}  // namespace quire::scheduler::lark
