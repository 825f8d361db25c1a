#ifndef QUIRE_SCHEDULER_API_GRPC_REFLECTION_SERVICE_H_
#define QUIRE_SCHEDULER_API_GRPC_REFLECTION_SERVICE_H_

#include "scheduler/api/grpc/grpc_dispatcher.h"

namespace quire::scheduler {

// Adds both versions of ServerReflection. They describe the port's services,
// and nothing else that is linked into the program.
void AddReflection(GrpcDispatcher& dispatcher);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_REFLECTION_SERVICE_H_
