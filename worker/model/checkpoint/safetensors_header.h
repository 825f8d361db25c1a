// The safetensors format: a length, a header of JSON, and the tensors' bytes.

#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_SAFETENSORS_HEADER_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_SAFETENSORS_HEADER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/dtype.h"

namespace quire::worker {

// A view of a stored tensor: row-major, and perhaps unaligned.
struct Tensor {
  std::string type_name;                // As the file has it, such as "BF16".
  std::optional<kernels::DType> dtype;  // Empty if no weight can have the type.
  std::vector<int64_t> shape;
  std::span<const std::byte> bytes;
};

using TensorMap = std::map<std::string, Tensor>;

// Checks every field of the header, and reads nothing after it. Each later byte
// of `whole` belongs to exactly one tensor. `file` is the file's name, for
// errors.
absl::StatusOr<TensorMap> ReadSafetensorsHeader(
    std::span<const std::byte> whole, const std::string& file);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_SAFETENSORS_HEADER_H_
