#include "worker/model/safetensors_header.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "common/json.h"
#include "common/status.h"

namespace quire::worker {
namespace {

using kernels::DType;
using Bytes = std::span<const std::byte>;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr size_t kMaxDimensions = 64;              // NumPy's limit.
constexpr size_t kLengthBytes = sizeof(uint64_t);

struct StoredType {
  std::string_view name;
  int bytes;
  std::optional<DType> dtype;
};

// Checkpoints also hold buffers, such as masks, of types that no weight has.
constexpr StoredType kStoredTypes[] = {{"BF16", 2, DType::kBf16},
                                       {"F16", 2, DType::kF16},
                                       {"F32", 4, DType::kF32},
                                       {"F64", 8},
                                       {"F8_E4M3", 1},
                                       {"F8_E5M2", 1},
                                       {"BOOL", 1},
                                       {"I8", 1},
                                       {"U8", 1},
                                       {"I16", 2},
                                       {"U16", 2},
                                       {"I32", 4},
                                       {"U32", 4},
                                       {"I64", 8},
                                       {"U64", 8}};

absl::StatusOr<StoredType> ReadType(const JsonValue& field) {
  QUIRE_ASSIGN_OR_RETURN(const std::string name, field.As<std::string>());
  for (const StoredType& type : kStoredTypes) {
    if (type.name == name) return type;
  }
  return field.Error(fmt::format("is \"{:.40}\", an unknown type", name));
}

absl::StatusOr<std::vector<int64_t>> ReadCounts(const JsonValue& field) {
  if (field.size() > kMaxDimensions) {
    return field.Error(fmt::format("has more than {} entries", kMaxDimensions));
  }
  QUIRE_ASSIGN_OR_RETURN(const auto elements, field.Elements());
  std::vector<int64_t> counts;
  for (const JsonValue& element : elements) {
    QUIRE_ASSIGN_OR_RETURN(const int64_t count, element.As<int64_t>());
    if (count < 0) return element.Error("is negative");
    counts.push_back(count);
  }
  return counts;
}

absl::StatusOr<Tensor> ReadTensor(const JsonValue& entry, Bytes data) {
  QUIRE_ASSIGN_OR_RETURN(const StoredType type, ReadType(entry["dtype"]));
  QUIRE_ASSIGN_OR_RETURN(auto shape, ReadCounts(entry["shape"]));
  int64_t size = type.bytes;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(size, extent, &size)) {
      return entry["shape"].Error("is too large");
    }
  }
  const JsonValue field = entry["data_offsets"];
  QUIRE_ASSIGN_OR_RETURN(const auto offsets, ReadCounts(field));
  if (offsets.size() != 2) return field.Error("must be a start and an end");
  if (offsets[1] - offsets[0] != size) {
    return field.Error(
        fmt::format("span {} bytes, but the shape and type take {}",
                    offsets[1] - offsets[0], size));
  }
  if (offsets[1] > std::ssize(data)) {
    return entry.Error(
        fmt::format("ends {} bytes past the end: the file is cut off",
                    offsets[1] - std::ssize(data)));
  }
  return Tensor{std::string(type.name), type.dtype, std::move(shape),
                data.subspan(offsets[0], size)};
}

absl::Status CheckNoOverlap(const TensorMap& tensors, const std::string& file) {
  std::vector<const TensorMap::value_type*> in_order;
  for (const auto& entry : tensors) {
    if (!entry.second.bytes.empty()) in_order.push_back(&entry);
  }
  std::sort(in_order.begin(), in_order.end(), [](const auto* a, const auto* b) {
    return a->second.bytes.data() < b->second.bytes.data();
  });
  for (size_t i = 1; i < in_order.size(); ++i) {
    const Bytes before = in_order[i - 1]->second.bytes;
    if (before.data() + before.size() > in_order[i]->second.bytes.data()) {
      return DataLoss("{}: tensors {} and {} overlap", file,
                      in_order[i - 1]->first, in_order[i]->first);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TensorMap> ReadSafetensorsHeader(Bytes whole,
                                                const std::string& file) {
  if (whole.size() < kLengthBytes) {
    return DataLoss("{} is cut off: it has {} bytes", file, whole.size());
  }
  uint64_t length = 0;
  std::memcpy(&length, whole.data(), kLengthBytes);
  const Bytes rest = whole.subspan(kLengthBytes);
  if (length > kMaxHeaderBytes) {
    return DataLoss("{} is not a safetensors file: it claims a {}-byte header",
                    file, length);
  }
  if (length > rest.size())
    return DataLoss("{} is cut off in its header", file);
  const std::string_view text(reinterpret_cast<const char*>(rest.data()),
                              length);
  QUIRE_ASSIGN_OR_RETURN(const JsonValue header,
                         JsonValue::Parse(text, "the header of " + file));
  QUIRE_ASSIGN_OR_RETURN(const auto entries, header.Fields());
  TensorMap tensors;
  for (const auto& [name, entry] : entries) {
    if (name == "__metadata__") continue;
    QUIRE_ASSIGN_OR_RETURN(tensors[name],
                           ReadTensor(entry, rest.subspan(length)));
  }
  QUIRE_RETURN_IF_ERROR(CheckNoOverlap(tensors, file));
  return tensors;
}

}  // namespace quire::worker
