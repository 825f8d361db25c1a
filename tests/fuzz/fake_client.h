#ifndef QUIRE_TESTS_FUZZ_FAKE_CLIENT_H_
#define QUIRE_TESTS_FUZZ_FAKE_CLIENT_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <string_view>

#include "scheduler/api/net/network.h"
#include "tests/fuzz/choices.h"

namespace quire::fuzz {

// The one tenant that a fake socket does not admit.
inline constexpr TenantId kTenantWithNoRoom = 13;

// How a client sends and reads.
struct Manner {
  enum class Mishap { kNone, kHangUp, kEviction, kTimer, kStopsReading };

  static constexpr size_t kBytes = 3;

  // Takes kBytes. Zeros give the default.
  static Manner Choose(Choices& choices);

  // With 0, nothing ever blocks. Another value picks the sizes of reads and
  // writes, which of them block, and the order of events.
  int32_t pace = 0;
  Mishap mishap = Mishap::kNone;
  int32_t mishap_after = 0;  // In events.
};

// The far end of a socket, and the event loop between, with no thread. Time
// passes only when a timer is fired. It checks that the server keeps the rules
// of net::Socket.
class FakeClient {
 public:
  using Callback = scheduler::net::Socket::Callback;

  FakeClient(std::string_view to_send, Manner manner);

  // Call it once. The socket must not outlive the client.
  std::unique_ptr<scheduler::net::Socket> Connect();

  // For a handler that answers later.
  void Post(Callback task) { posted_.push_back(std::move(task)); }

  // Runs events until only a timer could bring another. Calls `check` after
  // each.
  void Run(const std::function<void()>& check);
  // Returns false if no timer is set.
  bool FireTimer();
  void HangUp() { has_hung_up_ = true; }

  const std::string& received() const { return received_; }
  bool admitted() const { return admitted_; }
  size_t held_bytes() const { return held_bytes_; }
  bool socket_exists() const { return socket_exists_; }

 private:
  class Socket;

  // Both return how many of `available` bytes move now.
  size_t Portion(size_t available);
  size_t WritePortion(size_t available);
  void CauseMishap();
  // Returns false if there is none.
  bool RunEvent();

  std::string_view to_send_;
  const Manner manner_;
  std::minstd_rand random_;
  int32_t events_ = 0;
  std::string received_;
  std::string blocked_write_;

  std::deque<Callback> posted_;
  Callback readable_;
  Callback writable_;
  Callback expired_;
  Callback evicted_;
  std::chrono::steady_clock::time_point timer_due_;

  size_t held_bytes_ = 0;
  bool is_reading_ = true;
  bool has_hung_up_ = false;
  bool admitted_ = false;
  bool writing_ended_ = false;
  bool closed_ = false;
  bool socket_exists_ = false;
};

}  // namespace quire::fuzz

#endif  // QUIRE_TESTS_FUZZ_FAKE_CLIENT_H_
