#ifndef QUIRE_COMMON_PROCESS_THREADS_H_
#define QUIRE_COMMON_PROCESS_THREADS_H_

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace quire {

// Starts a thread that has every signal blocked from its first instruction. It
// may so be started before the program has decided who takes its signals.
template <typename Body>
std::thread StartThreadWithoutSignals(Body body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread(std::move(body));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace quire

#endif  // QUIRE_COMMON_PROCESS_THREADS_H_
