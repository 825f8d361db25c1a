#ifndef QUIRE_SCHEDULER_SERVICE_CALLBACK_WAKER_H_
#define QUIRE_SCHEDULER_SERVICE_CALLBACK_WAKER_H_

#include <future>
#include <thread>

namespace quire::scheduler {

// Keeps gRPC's callbacks prompt, for every service in the process, while it
// lives. Each of the threads that run them sleeps for 100 ms after a second
// with no event, and whatever arrives while all sleep has to wait: on a quiet
// server, one request in eleven. This gives them an event twice a second, by a
// call that fails without touching a socket.
class CallbackWaker {
 public:
  CallbackWaker();
  ~CallbackWaker();

 private:
  std::promise<void> stop_;
  std::thread thread_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_SERVICE_CALLBACK_WAKER_H_
