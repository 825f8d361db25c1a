#ifndef QUIRE_SCHEDULER_SERVICE_CALLBACK_WAKER_H_
#define QUIRE_SCHEDULER_SERVICE_CALLBACK_WAKER_H_

#include <thread>

namespace quire::scheduler {

// Keeps gRPC's callback threads awake, for every service in the process. Each
// of those threads sleeps for 100 ms after a second without an event, which on
// a quiet server delays one request in eleven. The waker gives them an event
// twice a second, with a call that fails without touching a socket. The waker
// is a WatchedThread, so it also reports callback threads that are all frozen.
[[nodiscard]] std::jthread StartCallbackWaker();

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_SERVICE_CALLBACK_WAKER_H_
