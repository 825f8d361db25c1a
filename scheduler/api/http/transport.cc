#include "scheduler/api/http/transport.h"

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "common/log.h"
#include "common/status.h"

namespace quire::scheduler::http {
namespace {

constexpr auto kShutdownGrace = std::chrono::seconds(1);

// Leaves file descriptors for gRPC, which stops accepting connections once they
// have run out.
void FitOpenFileLimit(ConnectionLimits& limits) {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  const size_t room = files.rlim_cur / 4 * 3;
  if (room < limits.max_connections) {
    // Warn only if the operator chose the limit.
    if (limits.max_connections != ConnectionLimits().max_connections) {
      LogWarning("the limit of {} open files lowers --max-connections to {}",
                 files.rlim_cur, room);
    }
    limits.max_connections = room;
  }
  limits.max_extra_connections =
      std::min<size_t>(limits.max_extra_connections, files.rlim_cur / 16);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> Transport::Start(
    const net::ListenOptions& listen, ConnectionLimits limits, Handler& handler,
    MemoryBudget& budget) {
  FitOpenFileLimit(limits);
  std::unique_ptr<Transport> transport(new Transport(limits, handler, budget));
  Connections& connections = transport->connections_;
  QUIRE_ASSIGN_OR_RETURN(
      transport->listener_,
      net::Listener::Start(listen,
                           [&connections](std::unique_ptr<net::Socket> socket) {
                             Connection::Start(std::move(socket), connections);
                           }));
  return transport;
}

Transport::~Transport() {
  if (!listener_) return;
  StartDraining();
  const auto deadline = std::chrono::steady_clock::now() + kShutdownGrace;
  while (open_requests() > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  listener_->Stop();
  // Iterate over a copy, because each connection removes itself from the set.
  MutexLock lock(connections_.mutex);
  const auto open = connections_.open;
  lock.Unlock();
  for (const auto& connection : open) connection->Close();
}

}  // namespace quire::scheduler::http
