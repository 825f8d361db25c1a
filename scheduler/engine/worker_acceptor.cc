#include "scheduler/engine/worker_acceptor.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <iterator>
#include <tuple>
#include <utility>
#include <vector>

#include "common/log.h"
#include "common/process/descriptors.h"
#include "common/process/thread_watch.h"
#include "common/status.h"

namespace quire::scheduler {
namespace {

using std::chrono::milliseconds;

constexpr std::chrono::seconds kDeadline{30};
// How long a stranger is safe from newcomers, who wait in the backlog. A long
// backlog shortens it, so that a worker is heard before its dial times out.
constexpr milliseconds kMinGrace{20};
constexpr milliseconds kMaxGrace{500};
constexpr milliseconds kBacklogWait{2000};
// Far more than a handshake and the first call's headers. gRPC bounds neither
// streams nor buffers for a peer that ignores its settings, but this does.
constexpr uint64_t kMaxStrangerBytes = uint64_t{32} << 10;
constexpr milliseconds kSweepPeriod{5};
constexpr milliseconds kRetryDelay{20};
constexpr double kWarningPeriodSeconds = 10;

// All zero for a Unix socket.
tcp_info InfoOf(int socket) {
  tcp_info info{};
  socklen_t size = sizeof(info);
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

// Parts of the peer's name in gRPC, which is ipv4:HOST:PORT, or
// ipv6:[HOST]:PORT with its brackets escaped. Both are empty for a Unix socket.
std::pair<std::string, std::string> NameOf(const FileDescriptor& socket) {
  union {
    sockaddr_storage storage;
    sockaddr any;
    sockaddr_in ipv4;
    sockaddr_in6 ipv6;
  } peer{};
  socklen_t size = sizeof(peer);
  getpeername(socket.get(), &peer.any, &size);
  const auto name = [](int family, const void* address, in_port_t port) {
    std::array<char, INET6_ADDRSTRLEN> host{};
    inet_ntop(family, address, host.data(), host.size());
    return std::pair(family == AF_INET ? fmt::format(":{}:", host.data())
                                       : std::string(host.data()),
                     fmt::format(":{}", ntohs(port)));
  };
  if (peer.any.sa_family == AF_INET) {
    return name(AF_INET, &peer.ipv4.sin_addr, peer.ipv4.sin_port);
  }
  if (peer.any.sa_family != AF_INET6) return {};
  const in6_addr& address = peer.ipv6.sin6_addr;
  return IN6_IS_ADDR_V4MAPPED(&address)
             ? name(AF_INET, &address.s6_addr[12], peer.ipv6.sin6_port)
             : name(AF_INET6, &address, peer.ipv6.sin6_port);
}

bool HasEnded(const FileDescriptor& socket) {
  pollfd hang_up = {.fd = socket.get()};
  return poll(&hang_up, 1, 0) > 0;
}

// Closing a duplicate would leave gRPC's descriptor open.
void Cut(const FileDescriptor& socket) { shutdown(socket.get(), SHUT_RDWR); }

}  // namespace

void WorkerAcceptor::Start(std::function<void(FileDescriptor)> serve) {
  serve_ = std::move(serve);
  // Without it, stopping only takes longer.
  wake_ = FileDescriptor(eventfd(0, EFD_CLOEXEC));
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void WorkerAcceptor::Trust(std::string_view peer) {
  const MutexLock lock(mutex_);
  speaking_.remove_if([peer](const Stranger& stranger) {
    return peer.ends_with(stranger.port) &&
           peer.find(stranger.host) != std::string_view::npos;
  });
}

void WorkerAcceptor::Run(const std::stop_token& stop) {
  WatchedThread watched("worker-port");
  const std::stop_callback wake(stop,
                                [this] { eventfd_write(wake_.get(), 1); });
  while (!stop.stop_requested()) {
    watched.Beat();
    if (Poll()) Accept();
    if (Clock::now() >= next_sweep_) Sweep();
  }
}

bool WorkerAcceptor::Poll() {
  MutexLock lock(mutex_);
  const bool has_room = !IsFull() || FindVictim() != nullptr;
  const milliseconds wait =
      silent_.empty() && speaking_.empty() ? kHeartbeatPeriod : kSweepPeriod;
  lock.Unlock();
  std::vector<pollfd> events;
  events.reserve(silent_.size() + 2);
  for (const Stranger& stranger : silent_) {
    events.push_back({stranger.socket.get(), POLLIN | POLLRDHUP});
  }
  events.push_back({has_room ? socket_.descriptor() : -1, POLLIN});
  events.push_back({wake_.get(), POLLIN});
  if (poll(events.data(), events.size(), static_cast<int>(wait.count())) < 0) {
    std::this_thread::sleep_for(kRetryDelay);
  }
  auto event = events.begin();
  for (auto stranger = silent_.begin(); stranger != silent_.end(); ++event) {
    if (event->revents == POLLIN) Serve(std::move(*stranger));
    stranger =
        event->revents == 0 ? std::next(stranger) : silent_.erase(stranger);
  }
  return event->revents != 0;
}

void WorkerAcceptor::Accept() {
  {
    const MutexLock lock(mutex_);
    if (IsFull()) EvictOne();
    if (IsFull()) return;
  }
  using Outcome = ListeningSocket::Outcome;
  FileDescriptor connection;
  const Outcome outcome = socket_.Accept(connection);
  if (outcome == Outcome::kAccepted) {
    // Silence in the backlog counts, so that idle sockets delay nobody.
    const milliseconds silence(InfoOf(connection.get()).tcpi_last_data_recv);
    silent_.push_back({.socket = std::move(connection),
                       .since = Clock::now() - std::min(silence, kMaxGrace)});
  } else if (outcome == Outcome::kNoResources || outcome == Outcome::kBroken) {
    const absl::Status error = ErrnoError("cannot accept workers for now");
    if (Clock::now() >= next_warning_) {
      next_warning_ = SecondsFromNow(kWarningPeriodSeconds);
      LogWarning("{}", MessageOf(error));
    }
    std::this_thread::sleep_for(kRetryDelay);
    const MutexLock lock(mutex_);
    EvictOne();
  }
}

void WorkerAcceptor::Serve(Stranger stranger) {
  FileDescriptor connection(fcntl(stranger.socket.get(), F_DUPFD_CLOEXEC, 0));
  if (!connection.valid()) return;  // A worker dials again.
  const int on = 1;
  setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  std::tie(stranger.host, stranger.port) = NameOf(connection);
  stranger.since = Clock::now();
  {
    const MutexLock lock(mutex_);
    speaking_.push_back(std::move(stranger));
  }
  serve_(std::move(connection));
}

void WorkerAcceptor::Sweep() {
  const Time now = Clock::now();
  next_sweep_ = now + kSweepPeriod;
  const auto drop = [now](const Stranger& stranger) {
    const bool is_over =
        now - stranger.since > kDeadline || HasEnded(stranger.socket) ||
        InfoOf(stranger.socket.get()).tcpi_bytes_received > kMaxStrangerBytes;
    if (is_over) Cut(stranger.socket);
    return is_over;
  };
  silent_.remove_if(drop);
  const MutexLock lock(mutex_);
  speaking_.remove_if(drop);
}

bool WorkerAcceptor::IsFull() const {
  // One that speaks takes two descriptors.
  return 2 * (silent_.size() + speaking_.size()) >=
         DescriptorsForJoining(OpenFileLimit());
}

WorkerAcceptor::Strangers* WorkerAcceptor::FindVictim() {
  // For a listening socket, this field is the length of the backlog.
  const int64_t backlog = InfoOf(socket_.descriptor()).tcpi_unacked;
  const milliseconds grace =
      std::clamp(kBacklogWait * (std::ssize(silent_) + std::ssize(speaking_)) /
                     (backlog + 1),
                 kMinGrace, kMaxGrace);
  for (Strangers* list : {&silent_, &speaking_}) {
    if (!list->empty() && Clock::now() - list->front().since >= grace) {
      return list;
    }
  }
  return nullptr;
}

void WorkerAcceptor::EvictOne() {
  if (Strangers* const list = FindVictim()) {
    Cut(list->front().socket);
    list->pop_front();
  }
}

}  // namespace quire::scheduler
