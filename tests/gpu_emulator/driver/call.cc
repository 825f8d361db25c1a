#include "tests/gpu_emulator/driver/call.h"

#include "common/mutex.h"
#include "common/status.h"

namespace quire::emulator {

namespace {

// Whether a Call locks is known only at run time, so clang cannot check what
// this guards.
Mutex state_mutex;
thread_local const char* current_call = nullptr;
thread_local bool in_host_function = false;

}  // namespace

Call::Call(const char* name, Place place)
    : outer_name_(std::exchange(current_call, name)) {
  if (in_host_function && place == kNotInHostFunction) {
    Refuse("a host function may make no CUDA call");
  }
  if (outer_name_ == nullptr) state_mutex.Lock();
}

Call::~Call() {
  current_call = outer_name_;
  if (outer_name_ == nullptr) state_mutex.Unlock();
}

const char* Call::name() { return current_call; }

Unlocked::Unlocked(Purpose purpose)
    : call_name_(std::exchange(current_call, nullptr)) {
  in_host_function = purpose == kForHostFunction;
  state_mutex.Unlock();
}

Unlocked::~Unlocked() {
  state_mutex.Lock();
  in_host_function = false;
  current_call = call_name_;
}

void RefuseIfError(const absl::Status& status) {
  if (!status.ok()) Refuse("{}", MessageOf(status));
}

}  // namespace quire::emulator
