#include "scheduler/text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "common/status.h"
#include "common/utf8.h"
#include "scheduler/text/tokenizer/components.h"
#include "scheduler/text/tokenizer/regex_dialect.h"
#include "scheduler/text/unicode.h"

namespace quire::scheduler {
namespace {

constexpr size_t kNoMatch = std::string_view::npos;

struct Match {
  size_t begin = kNoMatch;
  size_t end = kNoMatch;
};

template <typename T>
using Pcre2Pointer = std::unique_ptr<T, void (*)(T*)>;

std::string ErrorText(int error) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(error, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

// Few patterns need much of a stack: those that repeat a group, over a long
// match. A stack counts whole against a limit on data, even if it is unused.
constexpr size_t kSmallStackBytes = size_t{256} << 10;
constexpr size_t kMaxStackBytes = size_t{256} << 20;

// What one thread needs to run a pattern.
struct MatchScratch {
  explicit MatchScratch(size_t stack_bytes)
      : stack(pcre2_jit_stack_create(32 << 10, stack_bytes, nullptr),
              pcre2_jit_stack_free) {
    QUIRE_CHECK(data != nullptr && context != nullptr);
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
  }

  Pcre2Pointer<pcre2_match_data> data{pcre2_match_data_create(1, nullptr),
                                      pcre2_match_data_free};
  Pcre2Pointer<pcre2_jit_stack> stack;
  Pcre2Pointer<pcre2_match_context> context{pcre2_match_context_create(nullptr),
                                            pcre2_match_context_free};
};

// The limit on a match's backtracking. Real patterns take a few steps per byte,
// even over a long run of white space; one such as (a+)+b would never end.
uint32_t MatchLimit(size_t bytes) {
  return std::min<size_t>(100'000 + 100 * bytes,
                          std::numeric_limits<int32_t>::max());
}

Match FindLiteral(std::string_view text, std::string_view literal,
                  size_t from) {
  const size_t begin = literal.empty() ? kNoMatch : text.find(literal, from);
  return begin == kNoMatch ? Match{} : Match{begin, begin + literal.size()};
}

}  // namespace

class Pattern::CompiledRegex {
 public:
  explicit CompiledRegex(pcre2_code* code) : code_(code, pcre2_code_free) {
    // If the system forbids JIT compilation, PCRE2 uses its interpreter.
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  }

  absl::StatusOr<Match> Find(std::string_view text, size_t from,
                             bool may_be_empty_there, WorkMeter& meter) const {
    thread_local const MatchScratch scratch(kSmallStackBytes);
    while (true) {
      Match match;
      int result = Run(text, from, scratch, match);
      for (size_t bytes = 4 * kSmallStackBytes;
           result == PCRE2_ERROR_JIT_STACKLIMIT && bytes <= kMaxStackBytes;
           bytes *= 4) {
        MemoryCharge stack(meter);
        QUIRE_RETURN_IF_ERROR(stack.Add(bytes));
        result = Run(text, from, MatchScratch(bytes), match);
      }
      if (result == PCRE2_ERROR_NOMATCH) return Match{};
      if (result < 0) {
        return InvalidArgument("the tokenizer's pattern gave up: {}",
                               ErrorText(result));
      }
      if (match.end > from || may_be_empty_there) return match;
      if (from == text.size()) return Match{};
      from += CharacterSize(text[from]);
      may_be_empty_there = true;
    }
  }

 private:
  // Returns PCRE2's result, and sets `match` if there is one.
  int Run(std::string_view text, size_t from, const MatchScratch& scratch,
          Match& match) const {
    pcre2_set_match_limit(scratch.context.get(),
                          MatchLimit(text.size() - from));
    const int result = pcre2_match(
        code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
        from, PCRE2_NO_UTF_CHECK, scratch.data.get(), scratch.context.get());
    if (result >= 0) {
      const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(scratch.data.get());
      match = {ends[0], ends[1]};
    }
    return result;
  }

  Pcre2Pointer<pcre2_code> code_;
};

absl::StatusOr<Pattern> Pattern::Regex(std::string_view source) {
  QUIRE_ASSIGN_OR_RETURN(const std::string translated,
                         OnigurumaToPcre2(source));
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  pcre2_code* code = pcre2_compile(
      reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error,
      &error_offset, nullptr);
  if (code == nullptr) {
    return InvalidArgument("does not compile: {}", ErrorText(error));
  }
  return Pattern("", std::make_shared<CompiledRegex>(code));
}

absl::StatusOr<Pattern> Pattern::FromJson(const JsonReader& json) {
  const JsonReader source = json["Regex"];
  if (source.missing()) {
    QUIRE_ASSIGN_OR_RETURN(std::string text, json["String"].As<std::string>());
    return Literal(std::move(text));
  }
  QUIRE_ASSIGN_OR_RETURN(const std::string text, source.As<std::string>());
  absl::StatusOr<Pattern> pattern = Regex(text);
  if (!pattern.ok()) return source.Error(MessageOf(pattern.status()));
  return pattern;
}

absl::Status Pattern::Partition(std::string_view text, WorkMeter& meter,
                                Visitor visit) const {
  if (text.empty()) return absl::OkStatus();
  MemoryCharge charge(meter);
  std::string older;
  if (regex_ && HasNewCharacters(text)) {
    QUIRE_RETURN_IF_ERROR(charge.Add(text.size()));
    older = WithOlderCharacters(text);
  }
  const std::string_view subject = older.empty() ? text : older;
  size_t done = 0;
  for (bool first = true;; first = false) {
    QUIRE_ASSIGN_OR_RETURN(const Match match,
                           regex_ ? regex_->Find(subject, done, first, meter)
                                  : FindLiteral(text, literal_, done));
    const std::string_view between = text.substr(done, match.begin - done);
    if (!between.empty()) QUIRE_RETURN_IF_ERROR(visit(between, false));
    if (match.begin == kNoMatch) return absl::OkStatus();
    QUIRE_RETURN_IF_ERROR(
        visit(text.substr(match.begin, match.end - match.begin), true));
    QUIRE_RETURN_IF_ERROR(meter.Spend(match.end - done));
    done = match.end;
  }
}

absl::StatusOr<std::string> Pattern::ReplaceAll(std::string_view text,
                                                std::string_view replacement,
                                                size_t max_bytes,
                                                MemoryCharge& charge) const {
  std::string replaced;
  QUIRE_RETURN_IF_ERROR(Partition(
      text, charge.meter(), [&](std::string_view part, bool is_match) {
        return AppendWithin(is_match ? replacement : part, max_bytes, charge,
                            replaced);
      }));
  return replaced;
}

}  // namespace quire::scheduler
