#include "scheduler/service/callback_waker.h"

#include <chrono>
#include <future>
#include <memory>

#include "common/process/thread_watch.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"

namespace quire::scheduler {
namespace {

constexpr std::chrono::milliseconds kPeriod{500};

void MakeCall(grpc::GenericStub* stub) {
  grpc::ClientContext context;
  const grpc::Slice nothing;
  const grpc::ByteBuffer request(&nothing, 1);
  grpc::ByteBuffer response;
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  stub->UnaryCall(&context, "/wake", grpc::StubOptions(), &request, &response,
                  [done](const grpc::Status&) { done->set_value(); });
  finished.wait();
}

}  // namespace

std::jthread StartCallbackWaker() {
  return std::jthread([](const std::stop_token& token) {
    std::promise<void> stop;
    const std::future<void> stopped = stop.get_future();
    const std::stop_callback on_stop(token, [&stop] { stop.set_value(); });
    // A channel with no credentials fails every call on the spot.
    grpc::GenericStub stub(grpc::CreateChannel("", nullptr));
    WatchedThread watched("gRPC callbacks");
    while (stopped.wait_for(kPeriod) == std::future_status::timeout) {
      watched.Beat();
      MakeCall(&stub);
    }
  });
}

}  // namespace quire::scheduler
