#include "scheduler/service/callback_waker.h"

#include <chrono>
#include <memory>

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

CallbackWaker::CallbackWaker()
    : thread_([stopped = stop_.get_future()] {
        // A channel with no credentials fails every call on the spot.
        grpc::GenericStub stub(grpc::CreateChannel("", nullptr));
        while (stopped.wait_for(kPeriod) == std::future_status::timeout) {
          MakeCall(&stub);
        }
      }) {}

CallbackWaker::~CallbackWaker() {
  stop_.set_value();
  thread_.join();
}

}  // namespace quire::scheduler
