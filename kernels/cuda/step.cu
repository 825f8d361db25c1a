// The operations of step_params.h, with a thread per index.

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/operations.h"
#include "kernels/step_rules.h"

namespace quire::kernels::cuda {
namespace {

constexpr int kThreads = 128;

LaunchShape ThreadPerIndex(int32_t count) {
  return {dim3(DivideUp(count, kThreads)), kThreads};
}

__device__ int IndexOfThread() { return blockIdx.x * kThreads + threadIdx.x; }

__global__ void ScatterKernel(const ScatterParams params) {
  FollowPreviousKernel();
  const int i = IndexOfThread();
  if (i < params.count) params.to[params.indices[i]] = params.values[i];
}

__global__ void PrepareBatchKernel(const PrepareBatchParams params) {
  FollowPreviousKernel();
  const int i = IndexOfThread();
  if (i < params.num_tokens) PrepareIndex(params, i);
}

__global__ void AdvanceSlotsKernel(const AdvanceSlotsParams params) {
  FollowPreviousKernel();
  const int i = IndexOfThread();
  if (i < params.num_seqs) AdvanceIndex(params, i);
}

}  // namespace

void Scatter(const ScatterParams& params, Launcher& launcher) {
  launcher.Launch(ScatterKernel, ThreadPerIndex(params.count), params);
}

void PrepareBatch(const PrepareBatchParams& params, Launcher& launcher) {
  launcher.Launch(PrepareBatchKernel, ThreadPerIndex(params.num_tokens),
                  params);
}

void AdvanceSlots(const AdvanceSlotsParams& params, Launcher& launcher) {
  launcher.Launch(AdvanceSlotsKernel, ThreadPerIndex(params.num_seqs), params);
}

}  // namespace quire::kernels::cuda
