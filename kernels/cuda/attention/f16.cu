#include "kernels/cuda/attention/launch.cuh"

namespace quire::kernels::cuda {

template void LaunchAttentionKernels<__half>(const AttentionArguments&,
                                             Launcher&);

}  // namespace quire::kernels::cuda
