#include <cute/tensor.hpp>

#include "tests/gpu_emulator/tests/cute/cute.h"

namespace quire::emulator {

namespace {

// CuTe lays B out in shared memory, makes its descriptors, and deals A and C
// out to the threads.
template <cute::GMMA::Major kMajor>
__device__ void Multiply(const uint16_t* a, const uint16_t* b, float* c) {
  using namespace cute;
  using Element = bfloat16_t;
  constexpr Int<kGemmRows> kM;
  constexpr Int<kWgmmaColumns> kN;
  constexpr Int<kGemmDepth> kK;
  extern __shared__ __align__(1024) char shared[];

  const Tensor left =
      make_tensor(make_gmem_ptr<Element>(a), make_shape(kM, kK), LayoutRight());
  const Tensor right =
      make_tensor(make_gmem_ptr<Element>(b), make_shape(kN, kK), LayoutLeft());
  Tensor product =
      make_tensor(make_gmem_ptr(c), make_shape(kM, kN), LayoutRight());
  Tensor staged = make_tensor(
      make_smem_ptr<Element>(shared),
      tile_to_shape(GMMA::Layout_SW128_Atom<Element, kMajor>(), shape(right)));
  for (int i = threadIdx.x; i < size(right); i += kGemmThreads) {
    staged(i) = right(i);
  }
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();

  const auto mma =
      make_tiled_mma(SM90_64x128x16_F32BF16BF16_RS<GMMA::Major::K, kMajor>());
  const auto thread = mma.get_slice(threadIdx.x);
  Tensor fragments = thread.partition_fragment_A(left);
  copy(thread.partition_A(left), fragments);
  Tensor sums = thread.partition_fragment_C(product);
  clear(sums);
  warpgroup_fence_operand(fragments);
  warpgroup_fence_operand(sums);
  warpgroup_arrive();
  gemm(mma, fragments, thread.make_fragment_B(thread.partition_B(staged)),
       sums);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(sums);
  copy(sums, thread.partition_C(product));
}

}  // namespace

__global__ void CuteWgmma(const uint16_t* a, const uint16_t* b, float* c) {
  Multiply<cute::GMMA::Major::K>(a, b, c);
}

__global__ void CuteTransposedWgmma(const uint16_t* a, const uint16_t* b,
                                    float* c) {
  Multiply<cute::GMMA::Major::MN>(a, b, c);
}

}  // namespace quire::emulator
