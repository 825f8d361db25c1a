// A gRPC message, read as each kind of request, on to its options and its
// prompt's ids. Parsing never takes more memory than it has leased, and a
// worker must take whatever options the scheduler accepts.

#include <algorithm>
#include <memory>
#include <string>

#include "google/protobuf/stubs/logging.h"
#include "scheduler/api/grpc/grpc_requests.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/heap_meter.h"
#include "tests/fuzz/request_checks.h"

namespace quire::scheduler {
namespace {

using fuzz::Accepted;

// What a call's fixed cost covers, such as an error's message.
constexpr int64_t kUnleasedBytes = 2048;

template <typename Parser>
auto Parse(std::string_view input, Parser parse, bool& was_leased) {
  MemoryBudget budget(int64_t{16} << 20);
  RequestMessage message{
      .bytes = std::string(input),
      .memory = MemoryLease(std::make_shared<Caller>(budget, ClientId()))};
  message.memory.Force(input.size());
  Envelope envelope;
  const fuzz::HeapMeter heap;
  auto request = parse(message, envelope);
  was_leased = heap.peak_bytes() <= budget.used() + kUnleasedBytes;
  return request;
}

// Returns nothing for a message that is refused.
template <typename Request>
std::optional<Request> Parsed(std::string_view input,
                              absl::StatusOr<Request> (*parse)(RequestMessage&,
                                                               Envelope&)) {
  bool was_leased = false;
  absl::StatusOr<Request> request = Parse(input, parse, was_leased);
  // Protocol Buffers builds tables when it first needs them.
  if (!was_leased) request = Parse(input, parse, was_leased);
  QUIRE_CHECK(was_leased);
  if (!Accepted(request.status())) return std::nullopt;
  return *std::move(request);
}

}  // namespace
}  // namespace quire::scheduler

bool quire::fuzz::Exercise(std::string_view input) {
  using scheduler::Parsed;
  const google::protobuf::LogSilencer silencer;
  Parsed(input, scheduler::ParseDetokenizeRequest);
  Parsed(input, scheduler::ParseCallRouteRequest);
  Parsed(input, scheduler::ParseReleaseSessionRequest);
  if (const auto request = Parsed(input, scheduler::ParseTokenizeRequest)) {
    Encodes(request->prompt, request->add_special_tokens);
  }
  const auto request = Parsed(input, scheduler::ParseGenerateRequest);
  return request && Generates(*request, request->prompt);
}
