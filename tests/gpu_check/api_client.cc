// A client for hosts whose Python has no gRPC. It streams one request, and
// prints each piece of the answer as a line of JSON.

#include <iostream>
#include <string>

#include "cli/client/grpc_client.h"
#include "common/status.h"
#include "google/protobuf/util/json_util.h"

namespace quire {
namespace {

namespace json = google::protobuf::util;

absl::Status Print(const v1::GenerateResponse& piece) {
  std::string line;
  const auto printed = json::MessageToJsonString(piece, &line);
  if (!printed.ok()) return Internal("{}", printed.ToString());
  std::cout << line << "\n";
  return absl::OkStatus();
}

absl::Status Call(const std::string& address, const std::string& text) {
  v1::GenerateRequest request;
  const auto parsed = json::JsonStringToMessage(text, &request);
  if (!parsed.ok()) return InvalidArgument("{}", parsed.ToString());
  return cli::GrpcClient(address, {}).GenerateStream(request, {}, Print);
}

}  // namespace
}  // namespace quire

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: api_client HOST:PORT REQUEST_AS_JSON\n";
    return 2;
  }
  const absl::Status status = quire::Call(argv[1], argv[2]);
  if (!status.ok()) std::cerr << quire::MessageOf(status) << "\n";
  return status.ok() ? 0 : 1;
}
