// quire-grammar: compiles a Checker's grammars, within limits on time, memory
// and stack. It ends when the Checker's socket closes.

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <string>
#include <string_view>

#include "common/grammar/checker/protocol.h"
#include "common/grammar/limits.h"
#include "common/grammar/matcher.h"
#include "common/grammar/vocabulary.h"
#include "common/process/host_limits.h"
#include "common/status.h"
#include "common/text.h"
#include "common/utf8.h"
#include "common/version.h"

// A sanitizer's own mappings would count against a limit on memory.
extern "C" [[gnu::weak]] void __sanitizer_print_stack_trace();  // NOLINT

namespace quire::grammar {
namespace {

void Reply(Verdict verdict, std::string_view text = {}) {
  const Answer answer = {verdict, static_cast<uint32_t>(text.size())};
  if (SendAll(STDIN_FILENO, &answer, sizeof answer)) {
    SendAll(STDIN_FILENO, text.data(), text.size());
  }
}

// Rust aborts when an allocation fails.
void GiveUp(int signal) {
  Reply(signal == SIGPROF   ? Verdict::kOutOfTime
        : signal == SIGSEGV ? Verdict::kOutOfStack
                            : Verdict::kOutOfMemory);
  _exit(0);
}

void HandleSignals() {
  static std::array<char, size_t{256} << 10> handler_stack;
  const stack_t stack = {.ss_sp = handler_stack.data(),
                         .ss_size = handler_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = GiveUp;
  action.sa_flags = SA_ONSTACK;
  sigfillset(&action.sa_mask);
  for (const int signal : {SIGPROF, SIGSEGV, SIGABRT}) {
    sigaction(signal, &action, nullptr);
  }
  // These come to the whole process group, and the scheduler drains first.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    std::signal(signal, SIG_IGN);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

template <typename Resource>
void Limit(Resource resource, rlim_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min(limit.rlim_cur, most);
  setrlimit(resource, &limit);
}

// Zero stops the timer.
void SetCpuTimer(uint32_t milliseconds) {
  itimerval timer{};
  timer.it_value.tv_sec = milliseconds / 1000;
  timer.it_value.tv_usec = milliseconds % 1000 * suseconds_t{1000};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

// What is unbounded in compiling does not depend on the model's tokens.
absl::StatusOr<Vocabulary> SingleBytes() {
  GrammarVocabulary tokens = {.bytes = std::string(256, '\0'),
                              .lengths = std::vector<uint32_t>(256, 1),
                              .end_tokens = {256}};
  for (int byte = 0; byte < 256; ++byte) {
    tokens.bytes[byte] = static_cast<char>(byte);
  }
  return Vocabulary::Create(tokens, 257);
}

size_t HeapInUse() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

absl::Status Try(const Vocabulary& vocabulary, const std::string& grammar) {
  QUIRE_ASSIGN_OR_RETURN(const Matcher matcher,
                         Matcher::Compile(vocabulary, grammar));
  const size_t before = HeapInUse();
  const Matcher copy = matcher.Clone();
  if (HeapInUse() > before + kMaxMatcherBytes) {
    return InvalidArgument("matching it takes more than {} of memory",
                           FormatBytes(kMaxMatcherBytes));
  }
  return absl::OkStatus();
}

bool AnswerOne(const Vocabulary& vocabulary) {
  Question question{};
  if (!ReceiveAll(STDIN_FILENO, &question, sizeof question)) return false;
  std::string grammar(question.size, '\0');
  if (!ReceiveAll(STDIN_FILENO, grammar.data(), grammar.size())) return false;

  SetCpuTimer(std::max(question.cpu_milliseconds, 1U));
  const absl::Status status = Try(vocabulary, grammar);
  SetCpuTimer(0);

  const std::string_view text = MessageOf(status).substr(0, kMaxAnswerSize);
  Reply(status.ok() ? Verdict::kValid : Verdict::kInvalid,
        text.substr(0, WellFormedPrefixSize(text)));
  return true;
}

int Run() {
  const absl::StatusOr<Vocabulary> vocabulary = SingleBytes();
  if (!vocabulary.ok()) {
    fmt::print(stderr, "quire-grammar: {}\n", MessageOf(vocabulary.status()));
    return 1;
  }
  HandleSignals();
  Limit(RLIMIT_STACK, kMaxStackBytes);
  if (__sanitizer_print_stack_trace == nullptr) {
    Limit(RLIMIT_DATA,
          OwnMemory().value_or(ProcessMemory()).data + kMaxHeapBytes);
    // Rust's last words are no log lines.
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  }
  while (AnswerOne(*vocabulary)) malloc_trim(size_t{4} << 20);
  return 0;
}

}  // namespace
}  // namespace quire::grammar

int main(int argc, char** argv) {
  if (argc == 1) return quire::grammar::Run();
  if (std::string_view(argv[1]) == "--version") {
    fmt::print("quire-grammar {}\n", quire::Version());
    return 0;
  }
  fmt::print(stderr, "quire-grammar is only for quire-scheduler to run\n");
  return 2;
}
