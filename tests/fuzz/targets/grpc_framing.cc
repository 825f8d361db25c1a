// A client's HTTP/2 frames, through a whole gRPC connection to the health and
// reflection services and to two methods that need a key. A method gets only a
// message that the client sent, and nothing is held for a client with no key.
// What comes back is whole frames, whose streams carry whole messages and end
// with a status. The timeouts alone end every keyed call, and free its memory.

#include <nghttp2/nghttp2.h>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/text.h"
#include "google/protobuf/stubs/logging.h"
#include "scheduler/api/grpc/grpc_connection.h"
#include "scheduler/api/grpc/health_service.h"
#include "scheduler/api/grpc/reflection_service.h"
#include "tests/fuzz/fake_client.h"
#include "tests/fuzz/frame_script.h"
#include "tests/fuzz/harness.h"

namespace quire::scheduler {
namespace {

using fuzz::Choices;
using fuzz::FakeClient;
using fuzz::Frame;
using fuzz::Manner;

constexpr std::string_view kKey = "sesame";
constexpr size_t kFrameHeadBytes = 9;

size_t BigEndian(std::string_view bytes) {
  size_t number = 0;
  for (const char byte : bytes)
    number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

void AppendBigEndian(size_t number, int bytes, std::string& wire) {
  while (bytes-- > 0) wire += static_cast<char>(number >> (8 * bytes));
}

// In HPACK's plainest form, where a length under 127 takes one byte.
std::string HeaderBlock(std::string_view lines) {
  std::string block;
  for (const std::string_view line : SplitAt(lines, "\n")) {
    const size_t equals = std::min(line.find('='), line.size() - 1);
    block += '\0';
    for (const auto text : {line.substr(0, equals), line.substr(equals + 1)}) {
      const std::string_view start = text.substr(0, 126);
      AppendBigEndian(start.size(), 1, block);
      block += start;
    }
  }
  return block;
}

std::string ToWire(const std::vector<Frame>& frames) {
  std::string wire = NGHTTP2_CLIENT_MAGIC;
  for (const Frame& frame : frames) {
    const std::string payload =
        frame.type == NGHTTP2_HEADERS || frame.type == NGHTTP2_CONTINUATION
            ? HeaderBlock(frame.payload)
            : frame.payload;
    AppendBigEndian(payload.size(), 3, wire);
    AppendBigEndian(frame.type, 1, wire);
    AppendBigEndian(frame.flags, 1, wire);
    AppendBigEndian(frame.stream, 4, wire);
    wire += payload;
  }
  return wire;
}

// Takes the whole frames from the front of `wire`.
std::vector<Frame> TakeFrames(std::string_view& wire) {
  std::vector<Frame> frames;
  while (wire.size() >= kFrameHeadBytes) {
    const size_t bytes = BigEndian(wire.substr(0, 3));
    if (wire.size() < kFrameHeadBytes + bytes) break;
    frames.push_back({static_cast<uint8_t>(wire[3]),
                      static_cast<uint8_t>(wire[4]),
                      BigEndian(wire.substr(5, 4)),
                      std::string(wire.substr(kFrameHeadBytes, bytes))});
    wire.remove_prefix(kFrameHeadBytes + bytes);
  }
  return frames;
}

// Takes a whole message, with its prefix, from the front of `data`.
std::optional<std::string_view> TakeMessage(std::string_view& data) {
  if (data.size() < kMessagePrefixBytes) return std::nullopt;
  const size_t bytes = kMessagePrefixBytes + BigEndian(data.substr(1, 4));
  if (data.size() < bytes) return std::nullopt;
  const std::string_view message = data.substr(0, bytes);
  data.remove_prefix(bytes);
  return message;
}

// The first message of each stream, which is all that a keyed method may get.
class SentMessages {
 public:
  explicit SentMessages(const std::vector<Frame>& frames) {
    std::map<size_t, std::string> streams;
    for (const Frame& frame : frames) {
      if (frame.type != NGHTTP2_DATA) continue;
      Choices data(frame.payload);
      const size_t padding =
          frame.has(NGHTTP2_FLAG_PADDED) ? data.Below(256) : 0;
      const std::string_view rest = data.Rest();
      streams[frame.stream] += rest.substr(0, rest.size() - padding);
    }
    for (const auto& [id, bytes] : streams) {
      std::string_view data = bytes;
      const std::optional<std::string_view> message = TakeMessage(data);
      if (!message) continue;
      if (message->front() == 1) ++compressed_;
      if (message->front() == 0) {
        plain_.emplace(message->substr(kMessagePrefixBytes));
      }
    }
  }

  void CheckOff(const std::string& message) {
    const auto found = plain_.find(message);
    if (found == plain_.end()) {
      QUIRE_CHECK(compressed_-- > 0);
    } else {
      plain_.erase(found);
    }
  }

 private:
  std::multiset<std::string> plain_;
  int compressed_ = 0;
};

// Follows what the server sends, as a client would.
class ReplyChecker {
 public:
  // `answers` are the messages that the keyed methods have sent.
  explicit ReplyChecker(const std::set<std::string>& answers)
      : answers_(answers) {
    QUIRE_CHECK(nghttp2_hd_inflate_new(&inflater_) == 0);
  }
  ReplyChecker(const ReplyChecker&) = delete;
  ~ReplyChecker() { nghttp2_hd_inflate_del(inflater_); }

  void Check(const Frame& frame) {
    if (frame.type != NGHTTP2_DATA && frame.type != NGHTTP2_HEADERS) return;
    Stream& stream = streams_[frame.stream];
    QUIRE_CHECK(!stream.has_ended);
    stream.has_ended = frame.has(NGHTTP2_FLAG_END_STREAM);
    if (frame.type == NGHTTP2_DATA) {
      QUIRE_CHECK(stream.has_headers && !stream.has_ended);
      stream.data += frame.payload;
      return;
    }
    const std::set<std::string> names = ReadHeaders(frame);
    QUIRE_CHECK(names.contains(":status") != stream.has_headers);
    QUIRE_CHECK(names.contains("grpc-status") == stream.has_ended);
    stream.has_headers = true;
    std::string_view data = stream.data;
    while (const auto message = TakeMessage(data)) {
      QUIRE_CHECK(message->front() == 0);
      // Only a keyed call has an id.
      QUIRE_CHECK(
          !names.contains("x-request-id") ||
          answers_.contains(std::string(message->substr(kMessagePrefixBytes))));
    }
    QUIRE_CHECK(data.empty());
  }

 private:
  struct Stream {
    bool has_headers = false;
    bool has_ended = false;
    std::string data;
  };

  // Returns their names.
  std::set<std::string> ReadHeaders(const Frame& frame) {
    QUIRE_CHECK(frame.has(NGHTTP2_FLAG_END_HEADERS));
    std::set<std::string> names;
    std::string_view block = frame.payload;
    for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
      nghttp2_nv header;
      const ssize_t used = nghttp2_hd_inflate_hd2(
          inflater_, &header, &flags,
          reinterpret_cast<const uint8_t*>(block.data()), block.size(), 1);
      QUIRE_CHECK(used >= 0);
      block.remove_prefix(used);
      if ((flags & NGHTTP2_HD_INFLATE_EMIT) == 0) continue;
      QUIRE_CHECK(
          names.emplace(header.name, header.name + header.namelen).second);
      for (const uint8_t c : std::span(header.value, header.valuelen)) {
        QUIRE_CHECK(c >= ' ' && c <= '~');
      }
    }
    nghttp2_hd_inflate_end_headers(inflater_);
    return names;
  }

  const std::set<std::string>& answers_;
  nghttp2_hd_inflater* inflater_ = nullptr;
  std::map<size_t, Stream> streams_;
};

std::string Filler() { return std::string(1000, 'x'); }

// One connection's run, which the server's methods serve.
struct Visit {
  FakeClient client;
  SentMessages sent;
  std::set<std::string> answers = {Filler()};
  int calls = 0;
  int open_calls = 0;
};

// Reflection is slow to set up, so all inputs share one server.
class Server {
 public:
  Server() {
    // Work for another thread is refused, so that a run can be repeated.
    bulk_work_->Close();
    health_->AddTo(dispatcher_);
    AddReflection(dispatcher_);
    AddMethod("/t/Echo", [](const Call& call, std::string message) {
      call->Answer(std::move(message));
    });
    AddMethod("/t/Stream", [this](const Call& call, const std::string& text) {
      call->Send({text});
      visit_->client.Post([=] { call->Send({Filler()}); });
      visit_->client.Post([=] { call->Finish(InvalidArgument("{}", text)); });
    });
  }

  // Returns whether a keyed method was called.
  bool Serve(const std::vector<Frame>& frames, Manner manner) {
    const std::string wire = ToWire(frames);
    Visit visit{{wire, manner}, SentMessages(frames)};
    visit_ = &visit;
    FakeClient& client = visit.client;
    GrpcConnections all{dispatcher_, {}};
    const auto check_memory = [&] {
      QUIRE_CHECK(client.admitted() ? budget_.used() >= 0
                                    : budget_.used() == 0);
      QUIRE_CHECK(client.held_bytes() < size_t{1} << 20);
    };
    GrpcConnection::Start(client.Connect(), all);
    client.Run(check_memory);
    health_->SetServing(true);
    health_->SetServing(false);
    client.Run(check_memory);
    // A health watch may stay for ever, and has a timer all the while.
    for (int timers = 0; budget_.used() > 0; ++timers) {
      QUIRE_CHECK(timers < 1000 && client.FireTimer());
      client.Run(check_memory);
    }
    QUIRE_CHECK(visit.open_calls == 0);
    client.HangUp();
    client.Run(check_memory);
    QUIRE_CHECK(!client.socket_exists() && budget_.used() == 0);

    std::string_view received = client.received();
    ReplyChecker replies(visit.answers);
    for (const Frame& frame : TakeFrames(received)) replies.Check(frame);
    // Only an end that cannot wait may cut a frame short.
    QUIRE_CHECK(received.empty() || manner.pace != 0 ||
                manner.mishap != Manner::Mishap::kNone);
    visit_ = nullptr;
    return visit.calls > 0;
  }

 private:
  using Call = std::shared_ptr<GrpcCall>;

  void AddMethod(const std::string& path,
                 const std::function<void(const Call&, std::string)>& answer) {
    const auto take = [this, answer](const Call& call, RequestMessage message) {
      QUIRE_CHECK(visit_->client.admitted());
      QUIRE_CHECK(message.bytes.size() <= message.memory.bytes());
      visit_->sent.CheckOff(message.bytes);
      visit_->answers.insert(message.bytes);
      ++visit_->calls;
      ++visit_->open_calls;
      call->OnClosed([this](const absl::Status&) { --visit_->open_calls; });
      answer(call, std::move(message.bytes));
    };
    dispatcher_.Add(path, {.on_message = take});
  }

  // It has room for a few calls at once.
  MemoryBudget budget_{int64_t{16} << 10};
  const std::shared_ptr<TaskQueue> bulk_work_ = std::make_shared<TaskQueue>();
  const std::shared_ptr<HealthService> health_ =
      std::make_shared<HealthService>();
  GrpcDispatcher dispatcher_{budget_, bulk_work_,
                             ApiKeys::Load(std::string(kKey)).value()};
  Visit* visit_ = nullptr;
};

}  // namespace
}  // namespace quire::scheduler

bool quire::fuzz::Exercise(std::string_view input) {
  const google::protobuf::LogSilencer silencer;
  static scheduler::Server server;
  Choices choices(input);
  const Manner manner = Manner::Choose(choices);
  const bool was_called = server.Serve(ReadScript(choices.Rest()), manner);
  QUIRE_CHECK(!was_called ||
              input.find(scheduler::kKey) != std::string_view::npos);
  return was_called;
}
