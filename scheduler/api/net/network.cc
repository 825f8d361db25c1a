#include "scheduler/api/net/network.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

#include "boost/asio/executor_work_guard.hpp"
#include "boost/asio/generic/stream_protocol.hpp"
#include "boost/asio/io_context.hpp"
#include "boost/asio/post.hpp"
#include "boost/asio/steady_timer.hpp"
#include "common/listening_socket.h"
#include "common/log.h"
#include "common/process/thread_watch.h"
#include "common/status.h"
#include "scheduler/api/net/tls.h"

namespace quire::scheduler::net {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

// Naming the executor's type avoids compiling Asio's type-erased executor.
using Executor = asio::io_context::executor_type;
using Protocol = asio::generic::stream_protocol;
using Stream = Protocol::socket::rebind_executor<Executor>::other;
using Timer = asio::steady_timer::rebind_executor<Executor>::other;

constexpr size_t kLoops = 2;
// After this many new connections, the loop's others get their turn.
constexpr int kAcceptsPerTurn = 32;
constexpr auto kRoomRetryDelay = std::chrono::milliseconds(2);
constexpr auto kAcceptRetryDelay = std::chrono::milliseconds(20);
constexpr auto kWarningPeriod = std::chrono::seconds(10);
// Without this limit the kernel buffers megabytes for a stalled reader.
constexpr int kMaxUnsentKernelBytes = 256 << 10;

class AsioSocket final : public Socket {
 public:
  AsioSocket(Stream socket, const TlsContext& tls,
             std::unique_ptr<Gate::Place> place, size_t connection_bytes)
      : loop_(socket.get_executor()),
        socket_(std::move(socket)),
        timer_(loop_),
        place_(std::move(place)),
        connection_bytes_(connection_bytes) {
    // These fail only on a Unix socket, which needs neither TCP option, or on
    // a dead connection, which the first read finds.
    error_code ignored;
    std::ignore = socket_.non_blocking(true, ignored);
    const int descriptor = socket_.native_handle();
    const int on = 1;
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    setsockopt(descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT,
               &kMaxUnsentKernelBytes, sizeof(kMaxUnsentKernelBytes));
    if (tls) tls_.emplace(tls, descriptor);
    counted_bytes_ = TotalBytes();
  }

  ConnectionId id() const override { return id_; }

  std::optional<size_t> Read(std::span<char> buffer) override {
    if (tls_) {
      const TlsSession::Transfer transfer = tls_->Read(buffer);
      if (tls_->has_input()) NoteInput();
      CountBytes();
      return RecordDirection(transfer, read_awaits_);
    }
    error_code error;
    const size_t bytes =
        socket_.read_some(asio::buffer(buffer.data(), buffer.size()), error);
    if (bytes > 0) NoteInput();
    return ToResult(bytes, error);
  }

  std::optional<size_t> Write(std::string_view bytes) override {
    if (tls_) return RecordDirection(tls_->Write(bytes), write_awaits_);
    error_code error;
    const size_t written =
        socket_.write_some(asio::buffer(bytes.data(), bytes.size()), error);
    return ToResult(written, error);
  }

  size_t undelivered_bytes() override {
    int bytes = 0;
    return ioctl(socket_.native_handle(), SIOCOUTQ, &bytes) == 0 ? bytes : 0;
  }

  void AwaitRead(Callback ready) override {
    Await(read_awaits_, std::move(ready));
  }

  void AwaitWrite(Callback ready) override {
    Await(write_awaits_, std::move(ready));
  }

  void SetTimer(std::chrono::milliseconds delay, Callback expired) override {
    timer_.expires_after(delay);
    // Cancelling is too late for a handler that is already queued.
    timer_.async_wait([this, number = ++timer_number_,
                       expired = std::move(expired)](error_code /*error*/) {
      if (number == timer_number_) expired();
    });
  }

  void CancelTimer() override {
    ++timer_number_;
    timer_.cancel();
  }

  void Post(Callback task) override { asio::post(loop_, std::move(task)); }

  void EndWriting() override {
    if (tls_) tls_->EndWriting();
    error_code ignored;
    std::ignore = socket_.shutdown(Stream::shutdown_send, ignored);
  }

  absl::Status Admit(TenantId tenant) override {
    if (!place_) return Unavailable("the connection is closed");
    QUIRE_RETURN_IF_ERROR(place_->Admit(tenant));
    admitted_ = true;
    return absl::OkStatus();
  }

  bool admitted() const override { return admitted_; }

  void SetBusy(bool busy) override {
    if (place_) place_->SetBusy(busy);
  }

  void SetHeldBytes(size_t bytes) override {
    held_bytes_ = bytes;
    CountBytes();
  }

  void OnEvicted(Callback evicted) override {
    if (!place_) return;
    evicted_ = std::make_shared<Callback>(std::move(evicted));
    place_->OnEvicted([loop = loop_, weak = std::weak_ptr(evicted_)] {
      asio::post(loop, [weak] {
        if (const auto callback = weak.lock()) (*callback)();
      });
    });
  }

  void Close() override {
    // This may own the socket, and so goes last.
    const std::shared_ptr<Callback> evicted = std::move(evicted_);
    // Free the place first, in case the client reconnects at once.
    place_.reset();
    CancelTimer();
    tls_.reset();
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

 private:
  using Direction = Stream::wait_type;

  static std::optional<size_t> ToResult(size_t bytes, error_code error) {
    if (error && error != asio::error::would_block) return std::nullopt;
    return bytes;
  }

  static std::optional<size_t> RecordDirection(TlsSession::Transfer transfer,
                                               Direction& awaits) {
    awaits = transfer.awaits_write ? Stream::wait_write : Stream::wait_read;
    return transfer.bytes;
  }

  size_t TotalBytes() const {
    return connection_bytes_ + held_bytes_ + (tls_ ? tls_->bytes() : 0);
  }

  void NoteInput() {
    if (place_ && !std::exchange(has_input_, true)) place_->SetSpeaking();
  }

  void CountBytes() {
    const size_t bytes = TotalBytes();
    if (place_ && std::exchange(counted_bytes_, bytes) != bytes) {
      place_->SetBytes(bytes);
    }
  }

  void Await(Direction direction, Callback ready) {
    socket_.async_wait(direction,
                       [this, ready = std::move(ready)](error_code /*error*/) {
                         if (socket_.is_open()) ready();
                       });
  }

  static inline std::atomic<ConnectionId> next_id_ = 1;

  const ConnectionId id_ = next_id_++;
  const Executor loop_;
  Stream socket_;
  Timer timer_;
  uint64_t timer_number_ = 0;
  std::optional<TlsSession> tls_;
  // Under TLS a read may have to write first, and the reverse.
  Direction read_awaits_ = Stream::wait_read;
  Direction write_awaits_ = Stream::wait_write;

  std::unique_ptr<Gate::Place> place_;  // Null once closed.
  std::shared_ptr<Callback> evicted_;
  bool has_input_ = false;
  bool admitted_ = false;
  const size_t connection_bytes_;
  size_t held_bytes_ = 0;
  size_t counted_bytes_ = 0;  // What the gate was last told.
};

struct Loop {
  void Run() {
    WatchedThread watched("clients");
    while (!context.stopped()) {
      watched.Beat();
      context.run_for(kHeartbeatPeriod);
    }
  }

  asio::io_context context{/*concurrency_hint=*/1};
  asio::executor_work_guard<Executor> work_guard{context.get_executor()};
  // Asio opens its own descriptors for a context's first timer or socket, and
  // throws if it cannot. This timer makes it do so at start-up.
  Timer timer{context.get_executor()};
  std::thread thread;
};

class AsioListener final : public Listener {
 public:
  // Throws boost::system::system_error, as Asio does.
  AsioListener(ListeningSocket socket, const ListenOptions& options,
               TlsContext tls, Gate& gate,
               std::function<void(std::unique_ptr<Socket>)> on_client)
      : socket_(std::move(socket)),
        protocol_(options.protocol),
        connection_bytes_(options.connection_bytes),
        tls_(std::move(tls)),
        gate_(gate),
        on_client_(std::move(on_client)),
        arrivals_(loops_[0].context.get_executor(),
                  Protocol(socket_.family(), 0), socket_.descriptor()) {
    AwaitClient();
    for (Loop& loop : loops_) loop.thread = std::thread(&Loop::Run, &loop);
  }

  ~AsioListener() override {
    Stop();
    error_code ignored;
    arrivals_.release(ignored);
  }

  void Stop() override {
    for (Loop& loop : loops_) {
      loop.context.stop();
      if (loop.thread.joinable()) loop.thread.join();
    }
  }

  bool alive() const override { return alive_; }
  const std::string& address() const override { return socket_.address(); }

 private:
  using Outcome = ListeningSocket::Outcome;

  void AwaitClient() {
    arrivals_.async_wait(Stream::wait_read,
                         [this](error_code /*error*/) { AcceptSome(); });
  }

  // Clients wait in the kernel's backlog meanwhile.
  void PauseAccepting(std::chrono::milliseconds delay) {
    loops_[0].timer.expires_after(delay);
    loops_[0].timer.async_wait([this](error_code /*error*/) { AwaitClient(); });
  }

  void AcceptSome() {
    const size_t bytes =
        connection_bytes_ + (tls_ ? TlsSession::kHandshakeBytes : 0);
    for (int i = 0; i < kAcceptsPerTurn; ++i) {
      if (!gate_.HasRoom(bytes)) return PauseAccepting(kRoomRetryDelay);
      FileDescriptor client;
      switch (socket_.Accept(client)) {
        case Outcome::kAccepted:
          Serve(std::move(client), bytes);
          break;
        case Outcome::kLost:
          break;
        case Outcome::kNobodyWaits:
          return AwaitClient();
        case Outcome::kNoResources:
          WarnOfFailure(errno);
          gate_.EvictStranger();
          return PauseAccepting(kAcceptRetryDelay);
        case Outcome::kBroken:
          LogError("cannot accept {} clients any more: {}", protocol_,
                   std::generic_category().message(errno));
          alive_ = false;
          return;
      }
    }
    AwaitClient();
  }

  void WarnOfFailure(int cause) {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_warning_) return;
    next_warning_ = now + kWarningPeriod;
    LogWarning("cannot accept {} clients for now: {}", protocol_,
               std::generic_category().message(cause));
  }

  void Serve(FileDescriptor client, size_t bytes) {
    const Executor loop = loops_[accepted_++ % kLoops].context.get_executor();
    Stream stream(loop);
    error_code error;
    if (stream.assign(Protocol(socket_.family(), 0), client.get(), error)) {
      return;
    }
    client.Release();
    std::unique_ptr<Gate::Place> place = gate_.Enter(protocol_, bytes);
    // It must not pass for silent because its loop is slow to read.
    if (stream.available(error) > 0) place->SetSpeaking();
    asio::post(loop, [this, stream = std::move(stream),
                      place = std::move(place)]() mutable {
      on_client_(std::make_unique<AsioSocket>(
          std::move(stream), tls_, std::move(place), connection_bytes_));
    });
  }

  const ListeningSocket socket_;
  const std::string protocol_;
  const size_t connection_bytes_;
  const TlsContext tls_;  // Null for plaintext.
  Gate& gate_;
  const std::function<void(std::unique_ptr<Socket>)> on_client_;
  std::atomic<bool> alive_ = true;
  std::array<Loop, kLoops> loops_;
  // The rest belongs to the first loop.
  Stream arrivals_;  // Watches `socket_`, and does not own it.
  size_t accepted_ = 0;
  std::chrono::steady_clock::time_point next_warning_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(
    const ListenOptions& options, Gate& gate,
    std::function<void(std::unique_ptr<Socket>)> on_client) {
  TlsContext tls;
  if (options.tls) {
    QUIRE_ASSIGN_OR_RETURN(tls, MakeTlsContext(*options.tls, options.alpn));
  }
  const auto failure = [&options](std::string_view cause) {
    return Unavailable("cannot listen on {}: {} (--host, {})",
                       JoinHostPort(options.host, options.port), cause,
                       options.port_flag);
  };
  absl::StatusOr<ListeningSocket> socket =
      ListeningSocket::Open(options.host, options.port, options.dual_stack);
  if (!socket.ok()) return failure(MessageOf(socket.status()));
  try {
    return std::make_unique<AsioListener>(*std::move(socket), options,
                                          std::move(tls), gate,
                                          std::move(on_client));
  } catch (const boost::system::system_error& error) {
    return failure(error.code().message());
  }
}

}  // namespace quire::scheduler::net
