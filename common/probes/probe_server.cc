#include "common/probes/probe_server.h"

#include <fcntl.h>

#include <chrono>
#include <deque>
#include <thread>
#include <tuple>
#include <utility>

#include "boost/asio/io_context.hpp"
#include "boost/asio/ip/tcp.hpp"
#include "boost/beast/core/flat_buffer.hpp"
#include "boost/beast/http.hpp"
#include "common/log.h"
#include "common/status.h"

namespace quire {
namespace {

namespace http = boost::beast::http;
using boost::asio::ip::tcp;
using boost::system::error_code;

// A connection beyond this limit evicts the oldest, so that silent clients
// cannot keep a probe out.
constexpr size_t kMaxConnections = 64;

struct Connection {
  explicit Connection(tcp::socket accepted) : socket(std::move(accepted)) {}

  tcp::socket socket;
  boost::beast::flat_buffer buffer;
  http::request_parser<http::empty_body> parser;  // Takes 8 KiB of headers.
};

class BeastServer final : public ProbeServer {
 public:
  // Throws boost::system::system_error if the address cannot be used.
  BeastServer(const std::string& host, int port, Checks checks)
      : checks_(std::move(checks)),
        acceptor_(
            loop_,
            *tcp::resolver(loop_).resolve(host, std::to_string(port)).begin()) {
    // Asio would let child processes inherit its sockets.
    fcntl(acceptor_.native_handle(), F_SETFD, FD_CLOEXEC);
    LogInfo("answering probes on {}, port {}", host,
            acceptor_.local_endpoint().port());
    Accept();
    thread_ = std::jthread([this] { loop_.run(); });
  }

  ~BeastServer() override { loop_.stop(); }

 private:
  void Accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (error) {
        // With no descriptor left, an immediate retry would spin.
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      } else {
        Serve(std::make_shared<Connection>(std::move(socket)));
      }
      Accept();
    });
  }

  void Serve(const std::shared_ptr<Connection>& connection) {
    fcntl(connection->socket.native_handle(), F_SETFD, FD_CLOEXEC);
    if (connections_.size() == kMaxConnections) Close(*connections_.front());
    connections_.push_back(connection.get());
    http::async_read_header(
        connection->socket, connection->buffer, connection->parser,
        [this, connection](error_code error, size_t /*bytes*/) {
          http::response<http::empty_body> reply;
          reply.result(error ? http::status::bad_request
                             : StatusFor(connection->parser.get()));
          reply.keep_alive(false);
          reply.content_length(0);
          // The reply fits in the socket's empty buffer, so this never blocks.
          http::write(connection->socket, reply, error);
          Close(*connection);
        });
  }

  void Close(Connection& connection) {
    error_code ignored;
    std::ignore = connection.socket.close(ignored);
    std::erase(connections_, &connection);
  }

  http::status StatusFor(const http::request_header<>& request) const {
    if (request.method() != http::verb::get &&
        request.method() != http::verb::head) {
      return http::status::not_implemented;
    }
    const auto path = request.target().substr(0, request.target().find('?'));
    if (path != "/health" && path != "/ready") return http::status::not_found;
    const bool good = path == "/health" ? checks_.healthy() : checks_.ready();
    return good ? http::status::ok : http::status::service_unavailable;
  }

  const Checks checks_;
  boost::asio::io_context loop_;
  tcp::acceptor acceptor_;
  // The open connections, oldest first. Each is owned by its pending read.
  std::deque<Connection*> connections_;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ProbeServer>> ProbeServer::Start(
    const std::string& host, int port, Checks checks) {
  if (port < 0) return nullptr;
  try {
    return std::make_unique<BeastServer>(host, port, std::move(checks));
  } catch (const boost::system::system_error& error) {
    return Unavailable("cannot listen on --health-host {} --health-port {}: {}",
                       host, port, error.code().message());
  }
}

}  // namespace quire
