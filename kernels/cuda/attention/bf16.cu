#include "kernels/cuda/attention/launch.cuh"

namespace quire::kernels::cuda {

template void LaunchAttentionKernels<__nv_bfloat16>(const AttentionArguments&,
                                                    Launcher&);

}  // namespace quire::kernels::cuda
