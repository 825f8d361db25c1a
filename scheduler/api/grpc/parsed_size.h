#ifndef QUIRE_SCHEDULER_API_GRPC_PARSED_SIZE_H_
#define QUIRE_SCHEDULER_API_GRPC_PARSED_SIZE_H_

#include <cstddef>
#include <optional>
#include <string_view>

namespace google::protobuf {
class Descriptor;
}  // namespace google::protobuf

namespace quire::scheduler {

// An upper bound on the memory that it takes to parse `bytes` as a `type`, and
// to make a request of the result. Two bytes can stand for an empty message of
// hundreds, so their number alone says little. Returns nothing if they are
// malformed. It allocates nothing. `type` must not contain itself.
std::optional<size_t> EstimateParsedBytes(
    std::string_view bytes, const google::protobuf::Descriptor& type);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_PARSED_SIZE_H_
