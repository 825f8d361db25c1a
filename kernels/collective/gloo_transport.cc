// The connections use Gloo's synchronous mode, in which the caller's thread
// reads and writes the sockets. That saves a handshake and two thread switches
// per message, and leaves nothing to do for Gloo's own thread, where an
// exception would end the process.

#include "kernels/collective/gloo_transport.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/socket.h>

#include <chrono>
#include <csignal>
#include <exception>
#include <filesystem>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "common/files.h"
#include "common/status.h"
#include "gloo/transport/context.h"
#include "gloo/transport/tcp/address.h"
#include "gloo/transport/tcp/device.h"

namespace quire::kernels {
namespace {

namespace tcp = gloo::transport::tcp;

// All ranks send before they receive, so a message must fit in the socket
// buffers, or the ranks would deadlock.
constexpr int64_t kMailboxBytes = 64 << 10;

// Gloo waits five times this long for a connection to be established.
constexpr std::chrono::seconds kGlooTimeout(2);

// Runs `action`, which returns a Status, and turns an exception into an error.
template <typename Action>
absl::Status CatchErrors(Action action) {
  try {
    return action();
  } catch (const std::exception& error) {
    return Unavailable("Gloo: {}", error.what());
  }
}

// Returns the first local address of `host`, in numeric form. Gloo's own
// look-up crashes on a name that does not resolve.
absl::StatusOr<std::string> OwnAddress(const std::string& host) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found)) {
    return InvalidArgument("cannot resolve --advertise '{}': {}", host,
                           gai_strerror(error));
  }
  const absl::Cleanup free_found = [found] { freeaddrinfo(found); };
  for (const addrinfo* it = found; it != nullptr; it = it->ai_next) {
    const FileDescriptor probe(
        socket(it->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    char digits[NI_MAXHOST];
    if (!probe.valid() || bind(probe.get(), it->ai_addr, it->ai_addrlen) != 0 ||
        getnameinfo(it->ai_addr, it->ai_addrlen, digits, sizeof(digits),
                    nullptr, 0, NI_NUMERICHOST) != 0) {
      continue;
    }
    std::string address = digits;
    if (address != "0.0.0.0" && address != "::") return address;
  }
  return InvalidArgument("--advertise '{}' is not an address of this machine",
                         host);
}

// Returns the local or remote address of `fd`, as Gloo prints addresses, or ""
// if `fd` is not a socket.
std::string EndpointOf(int fd, decltype(&getsockname) query) {
  sockaddr_storage address = {};
  socklen_t length = sizeof(address);
  if (query(fd, reinterpret_cast<sockaddr*>(&address), &length) != 0) return "";
  return tcp::Address(address).str();
}

// Finds the socket that Gloo hides, which we need in order to interrupt a
// synchronous pair and to remove its timeout. Its local address is `local`, and
// one of its two addresses is the listening port of one of the two ranks.
absl::StatusOr<int> FindSocket(const std::string& local,
                               const std::string& own_port,
                               const std::string& peer_port) {
  for (const auto& entry :
       std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    if (EndpointOf(fd, getsockname) != local) continue;
    if (local == own_port || EndpointOf(fd, getpeername) == peer_port)
      return fd;
  }
  return Unavailable("the connection closed at once");
}

// Duplicates `fd` and removes the socket's timeouts, so that a slow peer is
// waited for without limit.
absl::StatusOr<FileDescriptor> ShareSocket(int fd) {
  FileDescriptor copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!copy.valid()) return ErrnoError("cannot share Gloo's socket");
  const timeval never = {};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    if (setsockopt(copy.get(), SOL_SOCKET, option, &never, sizeof(never)) !=
        0) {
      return ErrnoError("cannot lift the timeout of Gloo's socket");
    }
  }
  return copy;
}

class GlooTransport final : public Transport {
 public:
  GlooTransport(int rank, int num_ranks)
      : rank_(rank),
        num_ranks_(num_ranks),
        mailboxes_(num_ranks * kMailboxBytes) {}

  // Opens a port for each peer.
  absl::Status Listen(const std::string& host) {
    QUIRE_ASSIGN_OR_RETURN(const std::string address, OwnAddress(host));
    return CatchErrors([&] {
      context_ =
          tcp::CreateDevice(address.c_str())->createContext(rank_, num_ranks_);
      context_->setTimeout(kGlooTimeout);
      for (int peer = 0; peer < num_ranks_; ++peer) {
        if (peer == rank_) continue;
        gloo::transport::Pair* const pair = context_->createPair(peer).get();
        links_.push_back({peer, pair, pair->address().str()});
      }
      return absl::OkStatus();
    });
  }

  // Returns those ports' addresses, all of one length, joined in rank order.
  std::string Addresses() const {
    std::string addresses;
    for (const Link& link : links_) {
      const std::vector<char> bytes = link.pair->address().bytes();
      addresses.append(bytes.begin(), bytes.end());
    }
    return addresses;
  }

  // Connects to every peer, given every rank's Addresses().
  absl::Status Connect(const std::vector<std::string>& offers) {
    for (Link& link : links_) {
      const std::string& offer = offers[link.peer];
      const size_t length = offer.size() / links_.size();
      const int index = rank_ < link.peer ? rank_ : rank_ - 1;
      const char* const address = offer.data() + index * length;
      QUIRE_RETURN_IF_ERROR(WithContext(
          CatchErrors([&] {
            return Open(link, {address, address + length});
          }),
          fmt::format("cannot reach rank {} (do both --advertise an address "
                      "that the other can reach?)",
                      link.peer)));
    }
    return absl::OkStatus();
  }

  // Returns the local and remote address of each connection, one pair per line.
  std::string Endpoints() const {
    std::string endpoints;
    for (const Link& link : links_) {
      endpoints +=
          fmt::format("\n{} {}\n", EndpointOf(link.socket.get(), getsockname),
                      EndpointOf(link.socket.get(), getpeername));
    }
    return endpoints;
  }

  // Checks, given every rank's Endpoints(), that each loopback connection leads
  // to its peer: Gloo accepts whoever connects first, who may be any local
  // user. Other connections are skipped, since NAT may change their addresses.
  absl::Status CheckPeers(const std::vector<std::string>& endpoints) const {
    for (const Link& link : links_) {
      const std::string own = EndpointOf(link.socket.get(), getsockname);
      if (!own.starts_with("[127.") && !own.starts_with("[::1]")) continue;
      const std::string mirrored = fmt::format(
          "\n{} {}\n", EndpointOf(link.socket.get(), getpeername), own);
      if (endpoints[link.peer].find(mirrored) == std::string::npos) {
        return Unavailable("the connection to rank {} does not lead to it",
                           link.peer);
      }
    }
    return absl::OkStatus();
  }

  std::string_view name() const override { return "gloo"; }
  int64_t capacity() const override { return kMailboxBytes; }
  void* Outbox() override { return &mailboxes_[rank_ * kMailboxBytes]; }
  const void* Inbox(int rank) const override {
    return &mailboxes_[rank * kMailboxBytes];
  }

  absl::Status Exchange(Route route, int64_t bytes) override {
    int peer = 0;
    const absl::Status status = CatchErrors([&] {
      for (const Link& link : links_) {
        peer = link.peer;
        if (!Carries(route, rank_, peer)) continue;
        link.sender->send(0, bytes);
        link.sender->waitSend();
      }
      for (const Link& link : links_) {
        peer = link.peer;
        if (Carries(route, peer, rank_)) link.receiver->waitRecv();
      }
      return absl::OkStatus();
    });
    if (status.ok()) return absl::OkStatus();
    return WithContext(status, fmt::format("lost rank {}", peer));
  }

  void Abort() override {
    for (const Link& link : links_) shutdown(link.socket.get(), SHUT_RDWR);
  }

 private:
  struct Link {
    int peer = 0;
    gloo::transport::Pair* pair = nullptr;  // Owned by the context.
    std::string own_port;                   // The address listened on.
    FileDescriptor socket = FileDescriptor();
    std::unique_ptr<gloo::transport::Buffer> sender;
    std::unique_ptr<gloo::transport::Buffer> receiver;
  };

  static bool Carries(Route route, int from, int to) {
    if (route == Route::kAllToAll) return true;
    return (route == Route::kToRankZero ? to : from) == 0;
  }

  absl::Status Open(Link& link, const std::vector<char>& address) {
    constexpr int kSlot = 0;
    link.pair->connect(address);
    link.pair->setSync(true, /*busyPoll=*/false);
    link.sender = link.pair->createSendBuffer(kSlot, Outbox(), kMailboxBytes);
    link.receiver = link.pair->createRecvBuffer(
        kSlot, &mailboxes_[link.peer * kMailboxBytes], kMailboxBytes);
    QUIRE_ASSIGN_OR_RETURN(const int fd,
                           FindSocket(link.pair->address().str(), link.own_port,
                                      tcp::Address(address).str()));
    QUIRE_ASSIGN_OR_RETURN(link.socket, ShareSocket(fd));
    return absl::OkStatus();
  }

  const int rank_;
  const int num_ranks_;
  std::vector<std::byte> mailboxes_;  // By rank; our own is the outbox.
  std::shared_ptr<gloo::transport::Context> context_;
  std::vector<Link> links_;  // Declared last, so destroyed before the context.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> ConnectGloo(
    const std::string& advertise_host, RendezvousGroup& group) {
  std::signal(SIGPIPE, SIG_IGN);
  auto transport =
      std::make_unique<GlooTransport>(group.rank(), group.num_ranks());
  QUIRE_RETURN_IF_ERROR(group.Agree(transport->Listen(advertise_host)));
  QUIRE_ASSIGN_OR_RETURN(const std::vector<std::string> addresses,
                         group.AllGather(transport->Addresses()));
  QUIRE_RETURN_IF_ERROR(group.Agree(transport->Connect(addresses)));
  QUIRE_ASSIGN_OR_RETURN(const std::vector<std::string> endpoints,
                         group.AllGather(transport->Endpoints()));
  QUIRE_RETURN_IF_ERROR(group.Agree(transport->CheckPeers(endpoints)));
  return transport;
}

}  // namespace quire::kernels
