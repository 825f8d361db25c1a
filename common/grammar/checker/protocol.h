// What a Checker and quire-grammar send each other, over the socket that is the
// program's standard input. Each header is followed by `size` bytes of text.

#ifndef QUIRE_COMMON_GRAMMAR_CHECKER_PROTOCOL_H_
#define QUIRE_COMMON_GRAMMAR_CHECKER_PROTOCOL_H_

#include <sys/socket.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace quire::grammar {

struct Question {  // The text is a grammar.
  uint32_t cpu_milliseconds;
  uint32_t size;
};

enum class Verdict : uint32_t {
  kValid,
  kInvalid,  // The text says why.
  // After these the program ends.
  kOutOfTime,
  kOutOfStack,
  kOutOfMemory,
};

struct Answer {
  Verdict verdict;
  uint32_t size;
};

inline constexpr size_t kMaxAnswerSize = 4096;

// Both return false if the peer has gone, or the socket's time-out has passed.
// A signal handler may call them.
inline bool SendAll(int socket, const void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = send(socket, static_cast<const char*>(data) + done,
                               size - done, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) done += count;
  }
  return true;
}

inline bool ReceiveAll(int socket, void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        recv(socket, static_cast<char*>(data) + done, size - done, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) done += count;
  }
  return true;
}

}  // namespace quire::grammar

#endif  // QUIRE_COMMON_GRAMMAR_CHECKER_PROTOCOL_H_
