// What takes a minute or a gigabyte at the real limits, with small ones.

#include "scheduler/api/http/transport.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "common/files.h"
#include "gtest/gtest.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler::http {
namespace {

using std::chrono::milliseconds;

constexpr int kPatienceSeconds = 120;
constexpr int64_t kMiB = 1 << 20;
constexpr std::string_view kGetStream = "GET /stream HTTP/1.1\r\n\r\n";
constexpr std::string_view kGetAndClose = "GET / HTTP/1.0\r\n\r\n";

template <typename Condition>
bool Eventually(Condition condition) {
  for (int i = 0; i < kPatienceSeconds * 1000; ++i) {
    if (condition()) return true;
    std::this_thread::sleep_for(milliseconds(1));
  }
  return false;
}

class Client {
 public:
  explicit Client(const std::string& address)
      : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval patience = {.tv_sec = kPatienceSeconds};
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience,
               sizeof(patience));
    const sockaddr_in peer = {
        .sin_family = AF_INET,
        .sin_port = htons(std::stoi(address.substr(address.find(':') + 1))),
        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_.get(), reinterpret_cast<const sockaddr*>(&peer),
                      sizeof(peer)),
              0);
  }

  void Send(std::string_view bytes) {
    send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  bool HasInput() const {
    char byte = 0;
    return recv(socket_.get(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
  }

  std::string Read(size_t bytes) {
    std::string buffer(bytes, '\0');
    EXPECT_EQ(recv(socket_.get(), buffer.data(), bytes, MSG_WAITALL),
              std::ssize(buffer));
    return buffer;
  }

  void SkipPast(char last) {
    while (Read(1)[0] != last && !testing::Test::HasFailure()) {
    }
  }

  std::string ReadToEnd() {
    std::string all;
    std::array<char, 65536> buffer{};
    ssize_t bytes = 0;
    while ((bytes = recv(socket_.get(), buffer.data(), buffer.size(), 0)) > 0) {
      all.append(buffer.data(), bytes);
    }
    EXPECT_FALSE(bytes < 0 && errno == EAGAIN) << "the connection stayed open";
    return all;
  }

 private:
  FileDescriptor socket_;
};

// Answers with the size of the body, but leaves /stream for the test to feed.
// Only /probe has no tenant.
class TransportTest : public testing::Test, private Handler {
 protected:
  void Start(const ConnectionLimits& limits, const net::GateLimits& room = {}) {
    ASSERT_OK_AND_ASSIGN(
        server, Transport::Start({}, limits, *this, gate.emplace(budget, room),
                                 budget));
  }

  Client Connect(std::string_view bytes) {
    Client client(server->address());
    client.Send(bytes);
    return client;
  }

  Exchange& AwaitStream() {
    QUIRE_CHECK(Eventually([&] { return has_stream_.load(); }));
    return *stream_;
  }

  bool StreamIsAbandoned() {
    return Eventually([&] { return abandoned.load(); });
  }

  void TearDown() override { server.reset(); }

  MemoryBudget budget{int64_t{1} << 30};
  std::optional<net::Gate> gate;
  std::atomic<bool> abandoned = false;
  std::string_view ping;
  std::unique_ptr<Transport> server;

 private:
  std::optional<Response> Screen(Request& head) override {
    if (head.target != "/probe") head.tenant = 0;
    return std::nullopt;
  }

  void Handle(Request request, std::shared_ptr<Exchange> exchange) override {
    if (request.target != "/stream") {
      return exchange->Respond(
          {.body = fmt::format("got {}", request.body.size())});
    }
    exchange->OnAbandoned([this](const absl::Status&) { abandoned = true; });
    exchange->StartStream({.ping = ping});
    stream_ = std::move(exchange);
    has_stream_ = true;
  }

  std::shared_ptr<Exchange> stream_;
  std::atomic<bool> has_stream_ = false;
};

std::string PostHead(size_t length) {
  return fmt::format("POST / HTTP/1.0\r\nContent-Length: {}\r\n\r\n", length);
}

TEST_F(TransportTest, ClosesAConnectionThatNeverAsks) {
  Start({.first_request_timeout = milliseconds(50)});
  EXPECT_EQ(Connect("").ReadToEnd(), "");
}

TEST_F(TransportTest, ClosesAnIdleConnection) {
  Start({.idle_timeout = milliseconds(50)});
  EXPECT_TRUE(Connect("GET / HTTP/1.1\r\n\r\n").ReadToEnd().ends_with("got 0"));
}

TEST_F(TransportTest, GivesUpOnASenderThatTricklesOrStops) {
  Start({.arrival_period = milliseconds(50)});
  Client head = Connect("GET / HTTP/1.1\r\nA: ");
  ASSERT_TRUE(Eventually([&] {
    head.Send("x");
    return head.HasInput();
  }));
  EXPECT_TRUE(head.ReadToEnd().starts_with("HTTP/1.1 408 "));
  Client body = Connect(PostHead(1 << 20) + std::string(100'000, 'x'));
  EXPECT_TRUE(body.ReadToEnd().starts_with("HTTP/1.1 408 "));
}

TEST_F(TransportTest, NoTimeoutEndsAConnectionThatIsMerelyQuiet) {
  const milliseconds brief(20);
  Start({.arrival_period = brief, .stall_timeout = brief});
  Client patient = Connect(kGetStream);
  Exchange& stream = AwaitStream();
  Client idle = Connect("");
  // Timers that were set later than any of the stream's have run out.
  for (int i = 0; i < 4; ++i) Connect("G").ReadToEnd();
  EXPECT_FALSE(abandoned);
  idle.Send(kGetAndClose);
  EXPECT_TRUE(idle.ReadToEnd().starts_with("HTTP/1.1 200 "));
  stream.Send("late", /*is_last=*/true);
  patient.Send(kGetAndClose);
  EXPECT_NE(patient.ReadToEnd().find("4\r\nlate\r\n0\r\n\r\nHTTP/1.1 200 "),
            std::string::npos);
}

TEST_F(TransportTest, ASilentStreamPingsBetweenItsPiecesAndNotAfterThem) {
  ping = "!";
  Start({.ping_period = milliseconds(1)});
  Client client = Connect("GET /stream HTTP/1.0\r\n\r\n");
  Exchange& stream = AwaitStream();
  client.SkipPast('!');
  // So large that writing it must wait for the client.
  const std::string piece(32 * kMiB, 'x');
  stream.Send(piece, /*is_last=*/false);
  client.SkipPast('x');
  EXPECT_EQ(client.Read(piece.size() - 1).find('!'), std::string::npos);
  EXPECT_EQ(client.Read(2), "!!");
  stream.Send("end", /*is_last=*/true);
  EXPECT_TRUE(client.ReadToEnd().ends_with("end"));
}

TEST_F(TransportTest, CutsOffAStalledReaderAfterATime) {
  ping = "!";
  Start({.stall_timeout = milliseconds(50), .ping_period = milliseconds(1)});
  Client stalled = Connect(kGetStream);
  AwaitStream().Send(std::string(32 << 20, 'x'), /*is_last=*/false);
  EXPECT_TRUE(StreamIsAbandoned());
  EXPECT_LT(stalled.ReadToEnd().size(), 32 << 20);
}

TEST_F(TransportTest, CountsOutputUntilItIsWritten) {
  Start({});
  Client slow = Connect("GET /stream HTTP/1.0\r\n\r\n");
  Exchange& stream = AwaitStream();
  stream.Send(std::string(32 * kMiB, 'x'), /*is_last=*/false);
  EXPECT_TRUE(stream.caller()->backed_up());
  EXPECT_GE(budget.used(), 32 * kMiB);
  slow.Read(30 * kMiB);
  EXPECT_TRUE(Eventually([&] { return budget.used() < 5 * kMiB; }));
  slow.Read(2 * kMiB);
  EXPECT_TRUE(Eventually([&] { return !stream.caller()->backed_up(); }));
}

TEST_F(TransportTest, AReaderThatLeavesGivesEverythingBack) {
  Start({});
  std::optional<Client> slow = Connect(kGetStream);
  Exchange& stream = AwaitStream();
  stream.Send(std::string(32 * kMiB, 'x'), /*is_last=*/false);
  slow->Read(kMiB);
  stream.Send(std::string(kMiB, 'x'), /*is_last=*/false);
  slow.reset();
  EXPECT_TRUE(Eventually([&] { return budget.used() == 0; }));
}

TEST_F(TransportTest, AReaderThatPausesLosesNothingAndHoldsNobodyUp) {
  Start({});
  Client slow = Connect("GET /stream HTTP/1.0\r\n\r\n");
  Exchange& stream = AwaitStream();
  std::string sent;
  for (char letter = 'a'; letter <= 'z'; ++letter) {
    const std::string piece(300'000, letter);
    stream.Send(piece, /*is_last=*/letter == 'z');
    sent += piece;
    EXPECT_TRUE(Connect(kGetAndClose).ReadToEnd().ends_with("got 0"));
  }
  EXPECT_TRUE(slow.ReadToEnd().ends_with("\r\n\r\n" + sent));
  EXPECT_FALSE(abandoned);
}

TEST_F(TransportTest, KeepsWhatAResponseHoldsUntilItIsWritten) {
  Start({});
  Client slow = Connect("GET /stream HTTP/1.0\r\n\r\n");
  Exchange& stream = AwaitStream();
  const auto held = std::make_shared<int>();
  stream.OnAbandoned([held](const absl::Status&) {});
  stream.Send(std::string(32 << 20, 'x'), /*is_last=*/true);
  slow.Read(1 << 20);
  EXPECT_EQ(held.use_count(), 2);
  slow.ReadToEnd();
  EXPECT_TRUE(Eventually([&] { return held.use_count() == 1; }));
}

TEST_F(TransportTest, BoundsTheBodiesThatAreArrivingAndGetsTheRoomBack) {
  budget.SetLimit(9 * kMiB);
  Start({});
  const std::string part(3 * kMiB, 'x');
  const std::string head = PostHead(part.size() + 1);
  std::array clients = {Connect(head + part), Connect(head + part)};
  ASSERT_TRUE(Eventually(
      [&] { return clients[0].HasInput() || clients[1].HasInput(); }));
  Client& refused = clients[clients[0].HasInput() ? 0 : 1];
  EXPECT_TRUE(refused.ReadToEnd().starts_with("HTTP/1.1 429 "));
  EXPECT_TRUE(Connect(PostHead(2) + "{}").ReadToEnd().ends_with("got 2"));
  for (Client& client : clients) {
    client.Send("x");
    client.ReadToEnd();
  }
  EXPECT_TRUE(Connect(head + part + "x").ReadToEnd().ends_with("got 3145729"));
}

TEST_F(TransportTest, AnAnnouncedBodyHoldsOnlyWhatHasArrived) {
  Start({});
  const Client client =
      Connect(PostHead(16 * kMiB) + std::string(300'000, 'x'));
  EXPECT_TRUE(Eventually([&] {
    const int64_t used = budget.used();
    return used >= 300'000 && used < 700'000;
  }));
}

TEST_F(TransportTest, ABodyThatCanNeverFitIsNotToldToRetry) {
  budget.SetLimit(8 * kMiB);
  Start({});
  const std::string chunked =
      "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n800000\r\n";
  for (const std::string& request :
       {PostHead(8 * kMiB), chunked + std::string(8 * kMiB, 'x')}) {
    const std::string response = Connect(request).ReadToEnd();
    EXPECT_NE(response.find("may have at most"), std::string::npos) << response;
  }
}

TEST_F(TransportTest, DropsTheBodyOfARequestWithoutATenant) {
  Start({});
  EXPECT_TRUE(Connect("POST /probe HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}")
                  .ReadToEnd()
                  .ends_with("got 0"));
}

TEST_F(TransportTest, PartialHeadsAreBoundedTogether) {
  budget.SetLimit(16 * kMiB);  // Of which strangers get 3 MiB, or 52 heads.
  Start({});
  std::vector<Client> strangers;
  strangers.reserve(75);
  for (int i = 0; i < 75; ++i) {
    strangers.push_back(
        Connect("GET / HTTP/1.1\r\nA: " + std::string(60'000, 'x')));
  }
  EXPECT_TRUE(Eventually([&] { return gate->counts("HTTP").evicted >= 23; }));
  EXPECT_EQ(strangers[0].ReadToEnd(), "");
  EXPECT_TRUE(Connect(kGetAndClose).ReadToEnd().ends_with("got 0"));
}

TEST_F(TransportTest, AFullServerRefusesRequestsAndAnswersProbes) {
  Start({}, {.max_connections = 1});
  const Client first = Connect(kGetStream);
  AwaitStream();
  EXPECT_TRUE(Connect(kGetAndClose).ReadToEnd().starts_with("HTTP/1.1 503 "));
  EXPECT_TRUE(
      Connect("GET /probe HTTP/1.0\r\n\r\n").ReadToEnd().ends_with("got 0"));
  EXPECT_FALSE(abandoned);
}

TEST_F(TransportTest, AnExchangeMayOutliveTheServer) {
  Start({});
  Client client = Connect(kGetStream);
  Exchange& stream = AwaitStream();
  EXPECT_EQ(server->open_requests(), 1);
  server.reset();
  EXPECT_TRUE(abandoned);
  stream.Send("late", /*is_last=*/true);
  EXPECT_TRUE(client.ReadToEnd().ends_with("chunked\r\n\r\n"));
}

}  // namespace
}  // namespace quire::scheduler::http
