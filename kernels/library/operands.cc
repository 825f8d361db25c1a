#include "kernels/library/operands.h"

#include <algorithm>
#include <array>

#include "common/rounding.h"
#include "common/status.h"
#include "kernels/library/versioned.h"

namespace quire::kernels::library {
namespace {

// More than any address space holds, yet small enough for 64-bit offsets.
constexpr int64_t kMaxElements = int64_t{1} << 56;

absl::Status CheckReach(std::string_view name, const void* data,
                        const Backend& backend) {
  if (data == nullptr || backend.CanReach(data)) return absl::OkStatus();
  return InvalidArgument("{} is not in the memory of {}", name,
                         backend.Describe());
}

struct Axis {
  std::string_view stride_name;
  int64_t stride = 0;
  int64_t count = 0;
};

// Each stride must be at least the extent of the axes with smaller strides.
absl::Status CheckAxes(int64_t row, std::array<Axis, 3> axes) {
  std::ranges::stable_sort(axes, {}, &Axis::stride);
  int64_t covered = row;
  for (const auto& [name, stride, count] : axes) {
    if (count == 1) continue;
    if (stride < covered) {
      return InvalidArgument(
          "{} is {}, so that the cache overlaps itself; it must be at least {}",
          name, stride, covered);
    }
    if (stride > kMaxElements / count) {
      return InvalidArgument("{} is {}, which is too large", name, stride);
    }
    covered += stride * (count - 1);
  }
  return absl::OkStatus();
}

absl::Status CheckNoOverlap(const QuireKvCache& cache, const KvShape& shape) {
  const bool apart = cache.rotary_keys != nullptr;
  QUIRE_RETURN_IF_ERROR(
      CheckAxes(apart ? shape.latent_dim : shape.head_dim,
                {{{"head_stride", cache.head_stride, shape.kv_heads},
                  {"token_stride", cache.token_stride, shape.block_size},
                  {"block_stride", cache.block_stride, cache.num_blocks}}}));
  if (!apart) return absl::OkStatus();
  return CheckAxes(
      shape.rotary_key_dim(),
      {{{"", 0, 1},
        {"rotary_token_stride", cache.rotary_token_stride, shape.block_size},
        {"rotary_block_stride", cache.rotary_block_stride, cache.num_blocks}}});
}

void PlaceRotaryKeys(const QuireKvCache& cache, KvCacheView& view) {
  const bool apart = cache.rotary_keys != nullptr;
  view.values = view.keys;
  view.rotary_keys = apart
                         ? cache.rotary_keys
                         : static_cast<std::byte*>(view.keys) +
                               view.shape.latent_dim * SizeOf(view.shape.dtype);
  view.rotary_block_stride =
      apart ? cache.rotary_block_stride : cache.block_stride;
  view.rotary_token_stride =
      apart ? cache.rotary_token_stride : cache.token_stride;
  if (cache.v_scale == 0) view.v_scale = view.k_scale;
}

bool Absent(const QuireMatrix& matrix) {
  return matrix.data == nullptr && matrix.dtype == 0 && matrix.rows == 0 &&
         matrix.cols == 0;
}

}  // namespace

absl::StatusOr<DType> ReadDType(std::string_view name, int32_t dtype) {
  if (dtype == QUIRE_F32) return DType::kF32;
  if (dtype == QUIRE_F16) return DType::kF16;
  if (dtype == QUIRE_BF16) return DType::kBf16;
  return InvalidArgument(
      "the dtype of {} is {}; it must be QUIRE_F32, QUIRE_F16 or QUIRE_BF16, "
      "or for a cache QUIRE_FP8",
      name, dtype);
}

absl::StatusOr<KvShape> ReadShape(const QuireKvShape& shape,
                                  const Backend& backend) {
  KvShape read{DType::kFp8, shape.block_size, shape.kv_heads, shape.head_dim,
               shape.latent_dim};
  if (shape.dtype != QUIRE_FP8) {
    QUIRE_ASSIGN_OR_RETURN(read.dtype, ReadDType("the cache", shape.dtype));
  }
  QUIRE_RETURN_IF_ERROR(CheckKvShape(read, backend.attention_rules()));
  return read;
}

absl::StatusOr<Cache> ReadCache(const QuireKvCache* given,
                                const Backend& backend) {
  QUIRE_ASSIGN_OR_RETURN(const auto cache, ReadVersioned("cache", given));
  QUIRE_ASSIGN_OR_RETURN(const KvShape shape, ReadShape(cache.shape, backend));
  if (cache.num_blocks < 1) {
    return InvalidArgument("num_blocks is {}; it must be positive",
                           cache.num_blocks);
  }
  if (cache.keys == nullptr) return InvalidArgument("keys is null");
  if (shape.latent() && cache.values != nullptr) {
    return InvalidArgument("values is given, but a latent cache has none");
  }
  if (!shape.latent() && cache.rotary_keys != nullptr) {
    return InvalidArgument("rotary_keys is given, but latent_dim is 0");
  }
  QUIRE_RETURN_IF_ERROR(CheckNoOverlap(cache, shape));
  QUIRE_RETURN_IF_ERROR(CheckReach("keys", cache.keys, backend));
  QUIRE_RETURN_IF_ERROR(CheckReach("values", cache.values, backend));
  QUIRE_RETURN_IF_ERROR(CheckReach("rotary_keys", cache.rotary_keys, backend));

  KvCacheView view{.keys = cache.keys,
                   .values = cache.values,
                   .shape = shape,
                   .block_stride = cache.block_stride,
                   .token_stride = cache.token_stride,
                   .head_stride = cache.head_stride,
                   .k_scale = cache.k_scale == 0 ? 1 : cache.k_scale,
                   .v_scale = cache.v_scale == 0 ? 1 : cache.v_scale};
  if (shape.latent()) PlaceRotaryKeys(cache, view);
  return Cache{view, cache.num_blocks};
}

bool Operands::Accept(std::string_view name, const QuireMatrix& matrix,
                      int item_bytes) {
  if (matrix.rows < 0 || matrix.cols < 0) {
    status_.Update(
        InvalidArgument("{} is [{}, {}]", name, matrix.rows, matrix.cols));
  } else if (matrix.data == nullptr && matrix.rows > 0) {
    status_.Update(InvalidArgument("{} is null", name));
  } else if (reinterpret_cast<uintptr_t>(matrix.data) % item_bytes != 0) {
    status_.Update(
        InvalidArgument("{} must be aligned to {} bytes", name, item_bytes));
  } else if (matrix.rows > 1 && (matrix.stride < matrix.cols ||
                                 matrix.stride > kMaxElements / matrix.rows)) {
    status_.Update(InvalidArgument(
        "the stride of {} is {}; it must be from {} to {}", name, matrix.stride,
        matrix.cols, kMaxElements / matrix.rows));
  } else if (matrix.rows > 0) {
    status_.Update(CheckReach(name, matrix.data, backend_));
  }
  return status_.ok();
}

void Operands::Bind(std::string_view name, const QuireMatrix& matrix,
                    MatrixView& view, Access access) {
  if (Absent(matrix)) return;
  const absl::StatusOr<DType> dtype = ReadDType(name, matrix.dtype);
  status_.Update(dtype.status());
  if (!dtype.ok() || !Accept(name, matrix, SizeOf(*dtype))) return;
  view = {matrix.data, *dtype, matrix.rows, matrix.cols,
          matrix.rows > 1 ? matrix.stride : matrix.cols};
  if (*dtype == DType::kF32 || backend_.activation_dtype() != DType::kF32) {
    return;
  }
  copies_.push_back({view, &view, access == Access::kWrite});
  // A matrix of the wrong shape must cause no read or allocation, so until
  // Widen() the view has the copy's shape but no data.
  static float placeholder = 0;
  view = {&placeholder, DType::kF32, matrix.rows, matrix.cols, matrix.cols};
}

MatrixView Operands::Floats(std::string_view name, const QuireMatrix& matrix) {
  MatrixView view;
  if (Absent(matrix) || matrix.dtype == QUIRE_F32) {
    Bind(name, matrix, view, Access::kRead);
  } else {
    status_.Update(InvalidArgument("the dtype of {} must be QUIRE_F32", name));
  }
  return view;
}

const float* Operands::PerHead(std::string_view name, const QuireMatrix& matrix,
                               int heads) {
  if (!Absent(matrix) && (matrix.rows != 1 || matrix.cols != heads)) {
    status_.Update(InvalidArgument("{} is [{}, {}]; it must be [1, {}]", name,
                                   matrix.rows, matrix.cols, heads));
  }
  return static_cast<const float*>(Floats(name, matrix).data);
}

AttentionMask Operands::Mask(const QuireMatrix& matrix, int tokens,
                             int longest) {
  if (Absent(matrix)) return {};
  if (matrix.dtype != QUIRE_U8) {
    status_.Update(InvalidArgument("the dtype of mask must be QUIRE_U8"));
  } else if (matrix.rows != tokens || matrix.cols < DivideUp(longest, 8)) {
    status_.Update(InvalidArgument(
        "mask is [{}, {}]; it must be [{}, at least {}]", matrix.rows,
        matrix.cols, tokens, DivideUp(longest, 8)));
  }
  if (!Accept("mask", matrix, 1)) return {};
  return {static_cast<const uint8_t*>(matrix.data),
          tokens > 1 ? matrix.stride : matrix.cols};
}

// Outputs are widened too, since the kernel leaves padding rows unchanged.
void Operands::Widen() {
  for (Copy& copy : copies_) {
    const MatrixView& from = copy.original;
    copy.values.resize(int64_t{from.rows} * from.cols);
    copy.view->data = copy.values.data();
    for (int row = 0; row < from.rows; ++row) {
      for (int col = 0; col < from.cols; ++col) {
        copy.view->Row(row)[col] =
            LoadElement(from.data, from.dtype, row * from.stride + col);
      }
    }
  }
}

void Operands::Narrow() const {
  for (const Copy& copy : copies_) {
    const MatrixView& to = copy.original;
    for (int row = 0; copy.written && row < to.rows; ++row) {
      for (int col = 0; col < to.cols; ++col) {
        StoreElement(copy.view->Row(row)[col], to.data, to.dtype,
                     row * to.stride + col);
      }
    }
  }
}

}  // namespace quire::kernels::library
