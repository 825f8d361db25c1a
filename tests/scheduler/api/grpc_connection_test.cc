// What depends on exactly when a socket blocks, over one that a test controls.

#include "scheduler/api/grpc/grpc_connection.h"

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "gtest/gtest.h"

namespace quire::scheduler {
namespace {

using namespace std::literals;  // NOLINT(google-build-using-namespace)

enum FrameType : char { kHeaders = 1, kReset = 3, kSettings = 4, kPing = 6 };

std::string Frame(FrameType type, char flags, int stream,
                  std::string_view payload) {
  std::string frame = {0, 0, static_cast<char>(payload.size()), type, flags};
  for (const int shift : {24, 16, 8, 0}) {
    frame += static_cast<char>(stream >> shift);
  }
  return frame.append(payload);
}

struct Wire {
  std::string input;
  std::string output;
  bool takes_output = true;
  net::Socket::Callback on_writable;
  std::deque<net::Socket::Callback> posted;
};

// All of its input is there from the start.
class ScriptedSocket final : public net::Socket {
 public:
  explicit ScriptedSocket(Wire& wire) : wire_(wire) {}

  ConnectionId id() const override { return 1; }
  std::optional<size_t> Read(std::span<char> buffer) override {
    const size_t bytes = wire_.input.copy(buffer.data(), buffer.size());
    wire_.input.erase(0, bytes);
    return bytes;
  }
  std::optional<size_t> Write(std::string_view bytes) override {
    if (!wire_.takes_output) return 0;
    wire_.output += bytes;
    return bytes.size();
  }
  size_t undelivered_bytes() override { return 0; }
  void AwaitRead(Callback /*ready*/) override {}
  void AwaitWrite(Callback ready) override {
    wire_.on_writable = std::move(ready);
  }
  void SetTimer(std::chrono::milliseconds /*delay*/,
                Callback /*expired*/) override {}
  void CancelTimer() override {}
  void Post(Callback task) override { wire_.posted.push_back(std::move(task)); }
  void EndWriting() override {}
  absl::Status Admit(TenantId /*tenant*/) override { return absl::OkStatus(); }
  bool admitted() const override { return false; }
  void SetBusy(bool /*busy*/) override {}
  void SetHeldBytes(size_t /*bytes*/) override {}
  void OnEvicted(Callback /*evicted*/) override {}
  void Close() override {}

 private:
  Wire& wire_;
};

TEST(GrpcConnectionTest, ReadsOnAfterTheRefusalsThatPausedItWereCancelled) {
  MemoryBudget budget(int64_t{1} << 30);
  GrpcDispatcher dispatcher(budget, std::make_shared<TaskQueue>());
  Wire wire = {.takes_output = false};
  GrpcConnections all{dispatcher, {}};

  wire.input = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + Frame(kSettings, 0, 0, "");
  for (int stream = 1; stream < 1000; stream += 2) {
    // HPACK for a POST of http://x/, which is no method.
    wire.input += Frame(kHeaders, /*flags=*/4, stream, "\x83\x86\x84\1\1x");
    wire.input += Frame(kReset, 0, stream, "\0\0\0\x08"sv);
    // A frame of no known type pads each pair, so that no read parts one.
    const size_t header = Frame(kPing, 0, 0, "").size();
    const size_t padding = 63 - (wire.input.size() + header + 63) % 64;
    wire.input += Frame(FrameType{0x7F}, 0, 0, std::string(padding, 'x'));
  }
  wire.input += Frame(kPing, 0, 0, "anybody?");
  const auto run_posted = [&wire] {
    for (; !wire.posted.empty(); wire.posted.pop_front()) wire.posted.front()();
  };

  GrpcConnection::Start(std::make_unique<ScriptedSocket>(wire), all);
  run_posted();
  ASSERT_FALSE(wire.input.empty());
  wire.takes_output = true;
  std::exchange(wire.on_writable, nullptr)();
  run_posted();
  EXPECT_TRUE(wire.output.ends_with("anybody?"));
}

}  // namespace
}  // namespace quire::scheduler
