// The operations that move data and compute nothing.

#include "kernels/cuda/operations.h"
#include "kernels/cuda/vectors.cuh"

namespace quire::kernels::cuda {
namespace {

// out[i] = in[ids[i] - first_id], or zeros where `in` has no such row.
struct RowCopy {
  MatrixView in;
  const int32_t* ids = nullptr;
  int32_t first_id = 0;
  MatrixView out;
};

template <typename From, typename To, int kSize>
__global__ void CopyRowsKernel(const RowCopy copy) {
  FollowPreviousKernel();
  const int column = ItemOfThread() * kSize;
  if (column >= copy.out.cols) return;
  const int source = copy.ids[blockIdx.x] - copy.first_id;
  Vector<From, kSize> values = {};
  if (source >= 0 && source < copy.in.rows) {
    values = Vector<From, kSize>::Load(RowOf<From>(copy.in, source) + column);
  }
  values.template As<To>().Store(RowOf<To>(copy.out, blockIdx.x) + column);
}

template <typename From, typename To>
void CopyRows(const RowCopy& copy, Launcher& launcher) {
  constexpr int kSize = kWidestAccess / std::max(sizeof(From), sizeof(To));
  const bool wide = AllHaveVectors(kSize, copy.in, copy.out);
  launcher.Launch(
      wide ? CopyRowsKernel<From, To, kSize> : CopyRowsKernel<From, To, 1>,
      ThreadPerItem(copy.out.rows, copy.out.cols / (wide ? kSize : 1)), copy);
}

}  // namespace

void Embed(const EmbedParams& params, Launcher& launcher) {
  const PackedMatrix& table = *params.table;
  const RowCopy copy{.in = {table.data.get(), table.dtype, table.rows,
                            table.cols, PackedStride(table.cols)},
                     .ids = params.ids,
                     .first_id = params.first_id,
                     .out = params.out};
  WithActivationType(table.dtype, [&](auto element) {
    CopyRows<decltype(element), float>(copy, launcher);
  });
}

void GatherRows(const GatherRowsParams& params, Launcher& launcher) {
  const RowCopy copy{.in = params.in, .ids = params.rows, .out = params.out};
  if (params.in.dtype == DType::kF32) {
    CopyRows<float, float>(copy, launcher);
  } else {
    CopyRows<uint16_t, uint16_t>(copy, launcher);
  }
}

}  // namespace quire::kernels::cuda
