#ifndef QUIRE_KERNELS_CPU_MATMUL_ROUTING_H_
#define QUIRE_KERNELS_CPU_MATMUL_ROUTING_H_

#include "kernels/expert_params.h"

namespace quire::kernels {

void RouteRow(const RouteParams& params, int row);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_MATMUL_ROUTING_H_
