#include "common/probes/probe_server.h"

#include <netdb.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "common/log.h"
#include "common/status.h"
#include "common/text.h"

namespace quire {
namespace {

// One more displaces the oldest, so silent peers cannot keep a probe out.
constexpr size_t kMaxConnections = 64;
constexpr size_t kLongestHead = 8192;

absl::StatusOr<FileDescriptor> Listen(const std::string& host, int port) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(),
                                    &hints, &found)) {
    return InvalidArgument("cannot resolve --health-host {}: {}", host,
                           gai_strerror(error));
  }
  const absl::Cleanup free_found = [found] { freeaddrinfo(found); };
  FileDescriptor listener(
      socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (!listener.valid() ||
      setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) !=
          0 ||
      bind(listener.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return ErrnoError(fmt::format(
        "cannot listen on --health-host {} --health-port {}", host, port));
  }
  return listener;
}

std::string PortOf(const FileDescriptor& listener) {
  sockaddr_storage storage = {};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  std::array<char, NI_MAXSERV> port{};
  getsockname(listener.get(), address, &length);
  getnameinfo(address, length, nullptr, 0, port.data(), port.size(),
              NI_NUMERICSERV);
  return port.data();
}

}  // namespace

absl::StatusOr<std::unique_ptr<ProbeServer>> ProbeServer::Start(
    const std::string& host, int port, Checks checks) {
  if (port < 0) return nullptr;
  QUIRE_ASSIGN_OR_RETURN(FileDescriptor listener, Listen(host, port));
  FileDescriptor stop(eventfd(0, EFD_CLOEXEC));
  if (!stop.valid()) return ErrnoError("cannot make an event");
  LogInfo("answering probes on {}, port {}", host, PortOf(listener));
  return std::unique_ptr<ProbeServer>(
      new ProbeServer(std::move(listener), std::move(stop), std::move(checks)));
}

ProbeServer::ProbeServer(FileDescriptor listener, FileDescriptor stop,
                         Checks checks)
    : listener_(std::move(listener)),
      stop_(std::move(stop)),
      checks_(std::move(checks)),
      thread_([this] { Run(); }) {}

ProbeServer::~ProbeServer() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void ProbeServer::Run() {
  while (true) {
    std::vector<pollfd> watched = {{stop_.get(), POLLIN, 0},
                                   {listener_.get(), POLLIN, 0}};
    for (const Connection& connection : connections_) {
      watched.push_back({connection.socket.get(), POLLIN, 0});
    }
    poll(watched.data(), watched.size(), /*timeout=*/-1);
    if (watched[0].revents != 0) return;
    for (auto it = connections_.begin(); it != connections_.end();) {
      it = Read(&*it) ? connections_.erase(it) : it + 1;
    }
    if (watched[1].revents != 0) Accept();
  }
}

void ProbeServer::Accept() {
  FileDescriptor socket(
      accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket.valid()) {
    // Out of descriptors, the listener stays readable.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return;
  }
  if (connections_.size() == kMaxConnections) connections_.pop_front();
  connections_.push_back({.socket = std::move(socket)});
}

bool ProbeServer::Read(Connection* connection) const {
  const int fd = connection->socket.get();
  std::array<char, kLongestHead> buffer;
  const ssize_t count = recv(fd, buffer.data(), buffer.size(), 0);
  if (count <= 0) return count == 0 || errno != EAGAIN;
  std::string& head = connection->head.append(buffer.data(), count);
  if (head.find("\r\n\r\n") == std::string::npos) {
    return head.size() >= kLongestHead;
  }
  const std::string reply = fmt::format(
      "HTTP/1.1 {}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
      StatusFor(head));
  send(fd, reply.data(), reply.size(), MSG_NOSIGNAL);
  return true;
}

std::string_view ProbeServer::StatusFor(std::string_view head) const {
  const std::vector<std::string_view> words =
      SplitAt(head.substr(0, head.find('\r')), " ");
  if (words.size() != 3) return "400 Bad Request";
  if (words[0] != "GET" && words[0] != "HEAD") return "501 Not Implemented";
  const std::string_view path = words[1].substr(0, words[1].find('?'));
  if (path != "/health" && path != "/ready") return "404 Not Found";
  const bool good = path == "/health" ? checks_.healthy() : checks_.ready();
  return good ? "200 OK" : "503 Service Unavailable";
}

}  // namespace quire
