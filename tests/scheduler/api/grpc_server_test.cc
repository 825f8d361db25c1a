#include "scheduler/api/grpc/grpc_server.h"

#include <future>
#include <thread>

#include "grpc/health/v1/health.grpc.pb.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "quire/v1/inference.grpc.pb.h"
#include "tests/scheduler/api/api_fixture.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {
namespace {

using grpc::health::v1::HealthCheckResponse;

class GrpcServerTest : public ApiFixture {
 protected:
  struct Stream {
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientReader<v1::GenerateResponse>> reader;
    RequestId id = 0;
  };

  void Serve(const GrpcServerOptions& options = {}) {
    server_ =
        GrpcServer::Start(options, path_, router_, budget_, gate_).value();
    grpc::ChannelArguments arguments;
    // A fixed window, so that a client that does not read soon stalls.
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    arguments.SetMaxReceiveMessageSize(-1);
    channel_ = grpc::CreateCustomChannel(
        server_->address(), grpc::InsecureChannelCredentials(), arguments);
    stub_ = v1::Inference::NewStub(channel_);
  }

  void Open(Stream& stream) {
    v1::GenerateRequest request;
    request.set_prompt("hi");
    stream.reader = stub_->GenerateStream(&stream.context, request);
    stream.id = engine_.submitted.Take().id;
  }

  // Far more than the client's window takes.
  void Flood(RequestId id) {
    for (int i = 0; i < kFloodPieces; ++i) {
      Emit(id, std::vector<TokenId>(kFloodTokens, kMorning));
    }
  }

  // Also shows that all earlier output has been handed to its stream.
  void ExpectAnotherStreamIsServed() {
    Stream stream;
    Open(stream);
    Emit(stream.id, {'a'}, Ending::kLength);
    v1::GenerateResponse piece;
    EXPECT_TRUE(stream.reader->Read(&piece));
    EXPECT_TRUE(stream.reader->Finish().ok());
  }

  bool OpenGenerationsReach(int count) const {
    for (int i = 0; i < 60'000 && server_->open_generations() != count; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return server_->open_generations() == count;
  }

  // Starts a call that never sends its message, and returns how it ends.
  grpc::Status Withhold(const std::string& method) {
    grpc::ClientContext context;
    grpc::CompletionQueue queue;
    const auto call =
        grpc::GenericStub(channel_).PrepareCall(&context, method, &queue);
    void* tag = nullptr;
    bool ok = false;
    call->StartCall(&tag);
    EXPECT_TRUE(queue.Next(&tag, &ok));
    grpc::Status status;
    call->Finish(&status, &tag);
    EXPECT_TRUE(queue.Next(&tag, &ok));
    return status;
  }

  // In the service's order. Otherwise only gRPC, which ThreadSanitizer cannot
  // see into, puts the path's last answer before the server's end.
  void TearDown() override { path_.Shutdown(); }

  static constexpr int kFloodPieces = 100;
  static constexpr int kFloodTokens = 1000;

  net::Gate gate_{budget_};
  Router router_{path_};
  std::unique_ptr<GrpcServer> server_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<v1::Inference::Stub> stub_;
};

TEST_F(GrpcServerTest, JoinsPiecesForASlowReaderAndLosesNone) {
  Serve();
  Stream slow;
  Open(slow);
  Flood(slow.id);
  Emit(slow.id, {kEos}, Ending::kStopToken);
  ExpectAnotherStreamIsServed();

  int messages = 0;
  int tokens = 0;
  v1::GenerateResponse last;
  for (v1::GenerateResponse piece; slow.reader->Read(&piece); last = piece) {
    ++messages;
    tokens += piece.choices(0).token_ids_size();
  }
  EXPECT_TRUE(slow.reader->Finish().ok());
  EXPECT_LT(messages, kFloodPieces);
  EXPECT_EQ(tokens, kFloodPieces * kFloodTokens + 1);
  EXPECT_EQ(last.usage().completion_tokens(), tokens);
  EXPECT_EQ(last.choices(0).finish_reason(), v1::FINISH_REASON_STOP);
}

TEST_F(GrpcServerTest, AGenerationIsOpenUntilItsAnswerHasBeenSent) {
  Serve();
  Stream slow;
  Open(slow);
  Flood(slow.id);
  Emit(slow.id, {kEos}, Ending::kStopToken);
  ExpectAnotherStreamIsServed();
  EXPECT_EQ(path_.open_requests(), 0);
  EXPECT_TRUE(OpenGenerationsReach(1));
  for (v1::GenerateResponse piece; slow.reader->Read(&piece);) {
  }
  EXPECT_TRUE(OpenGenerationsReach(0));
}

TEST_F(GrpcServerTest, StreamsToolCallsAndReasoning) {
  const auto chat_template =
      ChatTemplate::FromSource(
          "{# <think></think><tool_call></tool_call> "
          "#}{{ messages[0].content }}"
          "{% for tool in tools or [] %}"
          "{{ tool.name or tool.function.name }}{% endfor %}")
          .value();
  RequestPath path(engine_, *tokenizer_,
                   {.chat_template = chat_template.get()});
  const auto server =
      GrpcServer::Start({}, path, router_, budget_, gate_).value();
  const auto stub = v1::Inference::NewStub(grpc::CreateChannel(
      server->address(), grpc::InsecureChannelCredentials()));
  v1::GenerateRequest request;
  request.mutable_chat()->add_messages()->set_role("user");
  request.mutable_chat()->mutable_messages(0)->set_content("Hi");
  request.mutable_chat()->add_tools(R"({"name": "f"})");
  request.mutable_chat()->add_tools(R"({"name": "g"})");
  grpc::ClientContext context;
  const auto reader = stub->GenerateStream(&context, request);
  const RequestId id = engine_.submitted.Take().id;
  const auto answer = [&](std::string_view text, Ending ending) {
    path.Deliver({{.request = id,
                   .tokens = {text.begin(), text.end()},
                   .ending = ending}});
    v1::GenerateResponse piece;
    EXPECT_TRUE(reader->Read(&piece));
    return piece.choices(0);
  };
  const v1::Choice first = answer(
      R"(<think>So</think><tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>)",
      Ending::kNone);
  EXPECT_EQ(first.reasoning_content(), "So");
  ASSERT_EQ(first.tool_calls_size(), 1);
  EXPECT_NE(first.tool_calls(0).id(), "");
  EXPECT_EQ(first.tool_calls(0).arguments(), R"({"a": 1})");
  const v1::Choice last =
      answer(R"(<tool_call>{"name": "g", "arguments": {}}</tool_call>.)",
             Ending::kStopToken);
  ASSERT_EQ(last.tool_calls_size(), 1);
  EXPECT_EQ(last.tool_calls(0).index(), 1);
  EXPECT_EQ(last.tool_calls(0).name(), "g");
  EXPECT_EQ(last.finish_reason(), v1::FINISH_REASON_TOOL_CALLS);
  EXPECT_TRUE(reader->Finish().ok());
  path.Shutdown();  // As in TearDown.
}

TEST_F(GrpcServerTest, CutsOffAStalledReader) {
  Serve({.stall_timeout = std::chrono::milliseconds(100)});
  Stream stalled;
  Open(stalled);
  Flood(stalled.id);
  EXPECT_EQ(engine_.cancelled.Take(), stalled.id);
  for (v1::GenerateResponse piece; stalled.reader->Read(&piece);) {
  }
  EXPECT_EQ(stalled.reader->Finish().error_code(), grpc::CANCELLED);
}

TEST_F(GrpcServerTest, CancellingAStreamCancelsItsRequest) {
  Serve();
  Stream stream;
  Open(stream);
  stream.context.TryCancel();
  EXPECT_EQ(engine_.cancelled.Take(), stream.id);
}

TEST_F(GrpcServerTest, ADeadlineCancelsAUnaryRequest) {
  Serve();
  v1::GenerateRequest request;
  request.set_prompt("hi");
  // On a slow machine, a deadline may pass before the engine has the request.
  for (std::chrono::milliseconds time(100); engine_.submitted.empty();
       time *= 2) {
    ASSERT_LT(time, std::chrono::minutes(1));
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + time);
    v1::GenerateResponse response;
    ASSERT_EQ(stub_->Generate(&context, request, &response).error_code(),
              grpc::DEADLINE_EXCEEDED);
  }
  // Those that came too late are cancelled too.
  const RequestId id = engine_.submitted.Take().id;
  while (engine_.cancelled.Take() != id) {
  }
}

TEST_F(GrpcServerTest, EndsARequestThatDoesNotArrive) {
  Serve({.arrival_period = std::chrono::milliseconds(20)});
  for (const char* method :
       {"/quire.v1.Inference/Generate", "/grpc.health.v1.Health/Check"}) {
    EXPECT_EQ(Withhold(method).error_code(), grpc::DEADLINE_EXCEEDED);
  }
}

TEST_F(GrpcServerTest, JudgesTheKeyWithoutWaitingForTheMessage) {
  Serve({.api_keys = ApiKeys::Load("key").value(),
         .arrival_period = std::chrono::minutes(1)});
  EXPECT_EQ(Withhold("/quire.v1.Inference/Generate").error_code(),
            grpc::UNAUTHENTICATED);
}

TEST_F(GrpcServerTest, CountsUnreadOutputUntilTheClientLeaves) {
  Serve();
  Stream slow;
  Open(slow);
  Flood(slow.id);
  ExpectAnotherStreamIsServed();
  EXPECT_GT(budget_.used(), kFloodPieces * kFloodTokens * sizeof(TokenId));
  slow.context.TryCancel();
  EXPECT_EQ(engine_.cancelled.Take(), slow.id);
  server_.reset();
  router_.bulk_work()->Close();
  path_.Shutdown();
  EXPECT_EQ(budget_.used(), 0);
}

TEST_F(GrpcServerTest, CountsAndDropsAGenerationThatIsAbandonedInTheQueue) {
  Serve();
  std::promise<void> resume;
  router_.bulk_work()->Post(
      [resumed = resume.get_future()](const absl::Status&) { resumed.wait(); });
  v1::GenerateRequest request;
  request.set_prompt(std::string(100'000, 'x'));
  grpc::ClientContext context;
  const auto reader = stub_->GenerateStream(&context, request);
  // Calls on one connection are handled in order.
  ExpectAnotherStreamIsServed();
  context.TryCancel();
  EXPECT_EQ(reader->Finish().error_code(), grpc::CANCELLED);
  ExpectAnotherStreamIsServed();
  resume.set_value();
  const auto is_counted = [&] {
    return metrics_.Scrape({}).find("reason=\"cancelled\"} 1\n") !=
           std::string::npos;
  };
  for (int i = 0; i < 60'000 && !is_counted(); ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_TRUE(is_counted());
  EXPECT_TRUE(engine_.submitted.empty());
}

TEST_F(GrpcServerTest, NamesInvalidUtf8) {
  Serve();
  grpc::ClientContext context;
  v1::TokenizeRequest request;
  request.set_prompt("\xff");
  v1::TokenizeResponse response;
  const grpc::Status status = stub_->Tokenize(&context, request, &response);
  EXPECT_EQ(status.error_code(), grpc::INVALID_ARGUMENT);
  EXPECT_NE(status.error_message().find("UTF-8 in prompt"), std::string::npos);
}

TEST_F(GrpcServerTest, HealthIsNotServingUntilTold) {
  Serve();
  const auto health = grpc::health::v1::Health::NewStub(channel_);
  grpc::ClientContext context;
  const auto watch = health->Watch(&context, {});
  HealthCheckResponse response;
  ASSERT_TRUE(watch->Read(&response));
  EXPECT_EQ(response.status(), HealthCheckResponse::NOT_SERVING);
  server_->SetServing(true);
  ASSERT_TRUE(watch->Read(&response));
  EXPECT_EQ(response.status(), HealthCheckResponse::SERVING);
  context.TryCancel();

  grpc::health::v1::HealthCheckRequest request;
  request.set_service("other");
  grpc::ClientContext check;
  EXPECT_EQ(health->Check(&check, request, &response).error_code(),
            grpc::NOT_FOUND);
}

TEST_F(GrpcServerTest, APortInUseIsAnError) {
  Serve();
  const std::string& address = server_->address();
  const int port = std::stoi(address.substr(address.rfind(':') + 1));
  EXPECT_TRUE(FailsWith(
      GrpcServer::Start({.port = port}, path_, router_, budget_, gate_),
      address));
}

}  // namespace
}  // namespace quire::scheduler
