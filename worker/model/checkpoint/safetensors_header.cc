#include "worker/model/checkpoint/safetensors_header.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "common/json/reader.h"
#include "common/status.h"
#include "common/utf8.h"

namespace quire::worker {
namespace {

using kernels::DType;
using Bytes = std::span<const std::byte>;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr size_t kMaxDimensions = 64;              // NumPy's limit.
constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr char kMetadata[] = "__metadata__";

struct StoredType {
  std::string_view name;
  int bits;
  std::optional<DType> dtype;
};

// Checkpoints also hold buffers, such as masks, of types that no weight has.
constexpr StoredType kStoredTypes[] = {{"BF16", 16, DType::kBf16},
                                       {"F16", 16, DType::kF16},
                                       {"F32", 32, DType::kF32},
                                       {"F64", 64},
                                       {"C64", 64},
                                       {"F4", 4},
                                       {"F6_E2M3", 6},
                                       {"F6_E3M2", 6},
                                       {"F8_E4M3", 8},
                                       {"F8_E4M3FNUZ", 8},
                                       {"F8_E5M2", 8},
                                       {"F8_E5M2FNUZ", 8},
                                       {"F8_E8M0", 8},
                                       {"BOOL", 8},
                                       {"I8", 8},
                                       {"U8", 8},
                                       {"I16", 16},
                                       {"U16", 16},
                                       {"I32", 32},
                                       {"U32", 32},
                                       {"I64", 64},
                                       {"U64", 64}};

absl::StatusOr<StoredType> ReadType(const JsonReader& field) {
  QUIRE_ASSIGN_OR_RETURN(const std::string name, field.As<std::string>());
  for (const StoredType& type : kStoredTypes) {
    if (type.name == name) return type;
  }
  return field.Error(fmt::format("is \"{:.40}\", an unknown type", name));
}

absl::StatusOr<std::vector<int64_t>> ReadCounts(const JsonReader& field) {
  if (field.size() > kMaxDimensions) {
    return field.Error(fmt::format("has more than {} entries", kMaxDimensions));
  }
  if (field.missing()) return field.WrongType("a list");
  QUIRE_ASSIGN_OR_RETURN(auto counts, field.AsList<int64_t>());
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] < 0) return field.At(i).Error("is negative");
  }
  return counts;
}

absl::StatusOr<Tensor> ReadTensor(const JsonReader& entry, Bytes data) {
  QUIRE_ASSIGN_OR_RETURN(const StoredType type, ReadType(entry["dtype"]));
  QUIRE_ASSIGN_OR_RETURN(auto shape, ReadCounts(entry["shape"]));
  int64_t bits = type.bits;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(bits, extent, &bits)) {
      return entry["shape"].Error("is too large");
    }
  }
  if (bits % 8 != 0) return entry["shape"].Error("does not fill whole bytes");
  const int64_t size = bits / 8;
  const JsonReader field = entry["data_offsets"];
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

// The format has no checksum. That the tensors fill the data exactly is the
// only sign that no bytes were inserted, which would shift every later weight.
absl::Status CheckExactCover(const TensorMap& tensors, Bytes data,
                             const std::string& file) {
  std::vector<const TensorMap::value_type*> in_order;
  for (const auto& entry : tensors) in_order.push_back(&entry);
  std::ranges::sort(in_order, {}, [](const auto* entry) {
    return std::pair(entry->second.bytes.data(), entry->second.bytes.size());
  });
  const std::byte* end = data.data();
  std::string_view previous;
  for (const auto* entry : in_order) {
    const Bytes bytes = entry->second.bytes;
    if (bytes.data() < end) {
      return DataLoss("{}: tensors {} and {} overlap", file, previous,
                      entry->first);
    }
    if (bytes.data() > end) {
      return DataLoss(
          "{} is damaged: the {} bytes before {} belong to no tensor", file,
          bytes.data() - end, entry->first);
    }
    end += bytes.size();
    previous = entry->first;
  }
  const int64_t extra = data.data() + data.size() - end;
  if (extra == 0) return absl::OkStatus();
  return DataLoss("{} is damaged: it is {} bytes longer than its header says",
                  file, extra);
}

absl::Status CheckMetadata(const JsonReader& metadata) {
  if (metadata.missing()) return absl::OkStatus();
  QUIRE_ASSIGN_OR_RETURN(const auto fields, metadata.Fields());
  for (const auto& [key, value] : fields) {
    QUIRE_RETURN_IF_ERROR(value.As<std::string>().status());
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
  if (length > rest.size()) {
    return DataLoss("{} is cut off in its header", file);
  }
  const std::string_view text(reinterpret_cast<const char*>(rest.data()),
                              length);
  // The format allows neither, and the JSON parser would skip the mark.
  if (text.starts_with(kByteOrderMark) ||
      text.find('\0') != std::string_view::npos) {
    return DataLoss("{} is damaged: its header has a byte-order mark or a NUL",
                    file);
  }
  QUIRE_ASSIGN_OR_RETURN(const JsonReader header,
                         JsonReader::Parse(text, "the header of " + file));
  QUIRE_ASSIGN_OR_RETURN(const auto entries, header.Fields());
  QUIRE_RETURN_IF_ERROR(CheckMetadata(header[kMetadata]));
  const Bytes data = rest.subspan(length);
  TensorMap tensors;
  for (const auto& [name, entry] : entries) {
    if (name == kMetadata) continue;
    QUIRE_ASSIGN_OR_RETURN(tensors[name], ReadTensor(entry, data));
  }
  QUIRE_RETURN_IF_ERROR(CheckExactCover(tensors, data, file));
  return tensors;
}

}  // namespace quire::worker
