#include "cli/chat/line_reader.h"

#include <histedit.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cwchar>
#include <string_view>
#include <utility>

#include "common/files.h"
#include "common/status.h"
#include "common/text.h"
#include "common/utf8.h"

namespace quire::cli {
namespace {

constexpr size_t kMaxLineBytes = 16 << 20;  // The size limit of a request.
constexpr int kHistoryLines = 1000;

// Reads stdin a byte at a time. A stop request interrupts a blocked read.
class Input {
 public:
  explicit Input(FileDescriptor wake) : wake_(std::move(wake)) {}

  // Returns nothing at the end of the input.
  absl::StatusOr<std::optional<char>> Next(const std::stop_token& stop) {
    while (unread_.empty()) {
      QUIRE_RETURN_IF_ERROR(Wait(stop));
      const ssize_t count = read(STDIN_FILENO, buffer_.data(), buffer_.size());
      if (count == 0) return std::nullopt;
      if (count > 0) {
        unread_ = {buffer_.data(), static_cast<size_t>(count)};
      } else if (errno != EINTR && errno != EAGAIN) {
        return ErrnoError("cannot read stdin");
      }
    }
    const char byte = unread_.front();
    unread_.remove_prefix(1);
    return byte;
  }

  void Discard() { unread_ = {}; }

 private:
  absl::Status Wait(const std::stop_token& stop) {
    const std::stop_callback on_stop(stop,
                                     [this] { eventfd_write(wake_.get(), 1); });
    while (!stop.stop_requested()) {
      std::array<pollfd, 2> watched = {
          {{STDIN_FILENO, POLLIN, 0}, {wake_.get(), POLLIN, 0}}};
      poll(watched.data(), watched.size(), -1);
      eventfd_t ignored = 0;
      if (watched[1].revents != 0) {
        eventfd_read(wake_.get(), &ignored);
      } else if (watched[0].revents != 0) {
        return absl::OkStatus();
      }
    }
    return Cancelled("interrupted");
  }

  FileDescriptor wake_;
  std::array<char, 4096> buffer_{};
  std::string_view unread_;
};

std::string WithoutEnding(std::string_view line) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  if (line.ends_with('\r')) line.remove_suffix(1);
  return std::string(line);
}

class PipeReader : public LineReader {
 public:
  explicit PipeReader(FileDescriptor wake) : input_(std::move(wake)) {}

  bool interactive() const override { return false; }

  absl::StatusOr<std::optional<std::string>> Read(
      const std::string& /*prompt*/, const std::stop_token& stop) override {
    ++line_number_;
    std::string line;
    while (!line.ends_with('\n')) {
      QUIRE_ASSIGN_OR_RETURN(const std::optional<char> byte, input_.Next(stop));
      if (!byte) break;
      line += *byte;
      if (line.size() > kMaxLineBytes) {
        return LineError("is longer than 16 MiB");
      }
    }
    if (line.empty()) return std::nullopt;
    if (!IsUtf8(line) || line.find('\0') != std::string::npos) {
      return LineError("is not UTF-8 text; iconv can convert it");
    }
    if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    return WithoutEnding(line);
  }

 private:
  absl::Status LineError(std::string_view problem) const {
    return InvalidArgument("line {} of stdin {}", line_number_, problem);
  }

  Input input_;
  int64_t line_number_ = 0;
};

class TerminalReader : public LineReader {
 public:
  explicit TerminalReader(FileDescriptor wake)
      : input_(std::move(wake)),
        history_(history_init(), history_end),
        editor_(el_init("quire", stdin, stderr, stderr), el_end) {
    QUIRE_CHECK(history_ && editor_);  // Fails only when out of memory.
    HistEvent ignored;
    history(history_.get(), &ignored, H_SETSIZE, kHistoryLines);
    history(history_.get(), &ignored, H_SETUNIQUE, 1);
    el_set(editor_.get(), EL_CLIENTDATA, this);
    el_set(editor_.get(), EL_EDITOR, "emacs");
    el_set(editor_.get(), EL_HIST, history, history_.get());
    el_set(editor_.get(), EL_PROMPT, Prompt);
    el_set(editor_.get(), EL_GETCFN, NextCharacter);
    // Pasted code keeps its tabs, and these keys do as they do in a shell.
    Bind("^I", "ed-insert");
    Bind("^W", "ed-delete-prev-word");
    Bind("^R", "em-inc-search-prev");
    Bind("\\e[3~", "ed-delete-next-char");
    el_source(editor_.get(), nullptr);  // The user's ~/.editrc.
  }

  bool interactive() const override { return true; }

  absl::StatusOr<std::optional<std::string>> Read(
      const std::string& prompt, const std::stop_token& stop) override {
    prompt_ = prompt;
    stop_ = stop;
    status_ = absl::OkStatus();
    int length = 0;
    const char* const text = el_gets(editor_.get(), &length);
    if (text == nullptr || !status_.ok()) {
      std::fputs("\n", stderr);
      input_.Discard();
      QUIRE_RETURN_IF_ERROR(status_);
      return std::nullopt;
    }
    std::string line = WithoutEnding(text);
    if (!Trimmed(line).empty()) {
      HistEvent ignored;
      history(history_.get(), &ignored, H_ENTER, line.c_str());
    }
    return line;
  }

 private:
  static TerminalReader& Of(EditLine* editor) {
    void* reader = nullptr;
    el_get(editor, EL_CLIENTDATA, &reader);
    return *static_cast<TerminalReader*>(reader);
  }

  static char* Prompt(EditLine* editor) { return Of(editor).prompt_.data(); }

  // Returns 1 for a character, 0 at the end and -1 on failure. This replaces
  // libedit's own reader, which only a signal can interrupt.
  static int NextCharacter(EditLine* editor, wchar_t* character) {
    constexpr auto kIllFormed = static_cast<size_t>(-1);
    constexpr auto kUnfinished = static_cast<size_t>(-2);
    TerminalReader& reader = Of(editor);
    std::mbstate_t state{};
    while (true) {
      const auto byte = reader.input_.Next(reader.stop_);
      reader.status_.Update(byte.status());
      if (!byte.ok()) return -1;
      if (!*byte) return 0;
      const size_t result = std::mbrtowc(character, &**byte, 1, &state);
      if (result == kIllFormed) *character = L'\uFFFD';
      if (result != kUnfinished) return 1;
    }
  }

  void Bind(const char* key, const char* action) {
    el_set(editor_.get(), EL_BIND, key, action, nullptr);
  }

  Input input_;
  std::string prompt_;
  std::stop_token stop_;
  absl::Status status_;
  std::unique_ptr<History, void (*)(History*)> history_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LineReader>> LineReader::Create() {
  FileDescriptor wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake.valid()) return ErrnoError("cannot make an event");
  if (isatty(STDIN_FILENO) == 0 || isatty(STDERR_FILENO) == 0) {
    return std::make_unique<PipeReader>(std::move(wake));
  }
  // Answers are UTF-8 whatever LANG says, and containers often leave it unset.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  return std::make_unique<TerminalReader>(std::move(wake));
}

}  // namespace quire::cli
