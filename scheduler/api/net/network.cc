#include "scheduler/api/net/network.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <thread>
#include <tuple>
#include <utility>

#include "boost/asio/executor_work_guard.hpp"
#include "boost/asio/io_context.hpp"
#include "boost/asio/ip/tcp.hpp"
#include "boost/asio/post.hpp"
#include "boost/asio/steady_timer.hpp"
#include "common/log.h"
#include "common/status.h"
#include "scheduler/api/listen_address.h"
#include "scheduler/api/net/tls.h"

namespace quire::scheduler::net {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// Naming the executor's type avoids compiling Asio's type-erased executor.
using Executor = asio::io_context::executor_type;
using TcpSocket = tcp::socket::rebind_executor<Executor>::other;
using Acceptor = tcp::acceptor::rebind_executor<Executor>::other;
using Resolver = tcp::resolver::rebind_executor<Executor>::other;
using Timer = asio::steady_timer::rebind_executor<Executor>::other;

constexpr size_t kLoops = 2;
constexpr auto kAcceptRetryDelay = std::chrono::milliseconds(100);
// Without this limit the kernel buffers megabytes for a stalled reader.
constexpr int kMaxUnsentKernelBytes = 256 << 10;

class AsioSocket final : public Socket {
 public:
  AsioSocket(TcpSocket socket, const TlsContext& tls)
      : loop_(socket.get_executor()),
        socket_(std::move(socket)),
        timer_(loop_) {
    // These fail only on a dead connection, which the first read finds.
    error_code ignored;
    std::ignore = socket_.non_blocking(true, ignored);
    std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
    setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT,
               &kMaxUnsentKernelBytes, sizeof(kMaxUnsentKernelBytes));
    if (tls) tls_.emplace(tls, socket_.native_handle());
  }

  ConnectionId id() const override { return id_; }

  std::optional<size_t> Read(std::span<char> buffer) override {
    if (tls_) return RecordDirection(tls_->Read(buffer), read_awaits_);
    error_code error;
    const size_t bytes =
        socket_.read_some(asio::buffer(buffer.data(), buffer.size()), error);
    return ToResult(bytes, error);
  }

  std::optional<size_t> Write(std::string_view bytes) override {
    if (tls_) return RecordDirection(tls_->Write(bytes), write_awaits_);
    error_code error;
    const size_t written =
        socket_.write_some(asio::buffer(bytes.data(), bytes.size()), error);
    return ToResult(written, error);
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
    std::ignore = socket_.shutdown(TcpSocket::shutdown_send, ignored);
  }

  void Close() override {
    CancelTimer();
    tls_.reset();
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

 private:
  using Direction = TcpSocket::wait_type;

  static std::optional<size_t> ToResult(size_t bytes, error_code error) {
    if (error && error != asio::error::would_block) return std::nullopt;
    return bytes;
  }

  static std::optional<size_t> RecordDirection(TlsSession::Transfer transfer,
                                               Direction& awaits) {
    awaits =
        transfer.awaits_write ? TcpSocket::wait_write : TcpSocket::wait_read;
    return transfer.bytes;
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
  TcpSocket socket_;
  Timer timer_;
  uint64_t timer_number_ = 0;
  std::optional<TlsSession> tls_;
  // Under TLS a read may have to write first, and the reverse.
  Direction read_awaits_ = TcpSocket::wait_read;
  Direction write_awaits_ = TcpSocket::wait_write;
};

struct Loop {
  asio::io_context context{/*concurrency_hint=*/1};
  asio::executor_work_guard<Executor> work_guard{context.get_executor()};
  std::thread thread;
};

class AsioListener final : public Listener {
 public:
  AsioListener(TlsContext tls,
               std::function<void(std::unique_ptr<Socket>)> on_client)
      : tls_(std::move(tls)),
        on_client_(std::move(on_client)),
        acceptor_(loops_[0].context.get_executor()),
        retry_timer_(acceptor_.get_executor()) {}

  ~AsioListener() override { Stop(); }

  // Throws boost::system::system_error, as Asio does.
  void Listen(const std::string& host, int port) {
    const tcp::endpoint endpoint = Resolve(host, port);
    acceptor_.open(endpoint.protocol());
    // SO_REUSEADDR ignores connections in TIME_WAIT, but shares no port.
    acceptor_.set_option(Acceptor::reuse_address(true));
    acceptor_.bind(endpoint);
    acceptor_.listen();
    acceptor_.non_blocking(true);
    address_ = JoinHostPort(host, acceptor_.local_endpoint().port());
    AcceptAll();
    for (Loop& loop : loops_) {
      loop.thread = std::thread([&loop] { loop.context.run(); });
    }
  }

  void Stop() override {
    for (Loop& loop : loops_) {
      loop.context.stop();
      if (loop.thread.joinable()) loop.thread.join();
    }
  }

  const std::string& address() const override { return address_; }

 private:
  // Prefers a name's IPv4 address, which is more likely to be usable.
  tcp::endpoint Resolve(const std::string& host, int port) {
    const auto found =
        Resolver(acceptor_.get_executor())
            .resolve(host, std::to_string(port),
                     Resolver::passive | Resolver::numeric_service);
    for (const auto& entry : found) {
      if (entry.endpoint().address().is_v4()) return entry.endpoint();
    }
    return found.begin()->endpoint();
  }

  void AcceptAll() {
    const auto again = [this](error_code /*error*/) { AcceptAll(); };
    error_code error;
    while (!error || error == asio::error::connection_aborted) {
      error = AcceptOne();
    }
    const bool was_failing =
        std::exchange(failing_, error != asio::error::would_block);
    if (!failing_) return acceptor_.async_wait(Acceptor::wait_read, again);
    // Most likely descriptors ran out. Clients wait in the backlog meanwhile.
    if (!was_failing) {
      LogWarning("cannot accept HTTP clients for now: {}", error.message());
    }
    retry_timer_.expires_after(kAcceptRetryDelay);
    retry_timer_.async_wait(again);
  }

  error_code AcceptOne() {
    const Executor loop = loops_[accepted_ % kLoops].context.get_executor();
    TcpSocket socket(loop);
    error_code error;
    if (acceptor_.accept(socket, error)) return error;
    ++accepted_;
    asio::post(loop, [this, socket = std::move(socket)]() mutable {
      on_client_(std::make_unique<AsioSocket>(std::move(socket), tls_));
    });
    return error;
  }

  const TlsContext tls_;  // Null for plaintext.
  const std::function<void(std::unique_ptr<Socket>)> on_client_;
  std::array<Loop, kLoops> loops_;
  std::string address_;
  // The rest belongs to the first loop.
  Acceptor acceptor_;
  Timer retry_timer_;
  size_t accepted_ = 0;
  bool failing_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(
    const ListenOptions& options,
    std::function<void(std::unique_ptr<Socket>)> on_client) {
  TlsContext tls;
  if (options.tls) {
    QUIRE_ASSIGN_OR_RETURN(tls, MakeTlsContext(*options.tls));
  }
  const std::string host = WithoutBrackets(options.host);
  try {
    auto listener =
        std::make_unique<AsioListener>(std::move(tls), std::move(on_client));
    listener->Listen(host, options.port);
    return listener;
  } catch (const boost::system::system_error& error) {
    return Unavailable("cannot listen on {}: {} (--host, --http-port)",
                       JoinHostPort(host, options.port),
                       error.code() == asio::error::address_in_use
                           ? "the port is in use"
                           : error.code().message());
  }
}

}  // namespace quire::scheduler::net
