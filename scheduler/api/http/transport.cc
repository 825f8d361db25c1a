#include "scheduler/api/http/transport.h"

#include <chrono>
#include <thread>
#include <utility>

#include "common/status.h"

namespace quire::scheduler::http {
namespace {

constexpr auto kShutdownGrace = std::chrono::seconds(1);

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> Transport::Start(
    const net::ListenOptions& listen, ConnectionLimits limits, Handler& handler,
    net::Gate& gate, MemoryBudget& budget) {
  std::unique_ptr<Transport> transport(new Transport(limits, handler, budget));
  Connections& connections = transport->connections_;
  QUIRE_ASSIGN_OR_RETURN(
      transport->listener_,
      net::Listener::Start(listen, gate,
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
