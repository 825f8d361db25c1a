// A back end's memory, copies and ordering. Nothing here knows a transformer.

#ifndef QUIRE_KERNELS_DEVICE_H_
#define QUIRE_KERNELS_DEVICE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/views.h"

namespace quire::kernels {

// A point in a device's queue of work, as a CUDA event is.
class Event {
 public:
  virtual ~Event() = default;

  // Moves the event to the end of the work queued so far.
  virtual void Record() = 0;
  // Returns whether the work before the event has finished, or that work's
  // error. It does not wait.
  virtual absl::StatusOr<bool> Query() = 0;
};

// Operations with fixed arguments that are launched as one, as a CUDA graph is.
class Graph {
 public:
  virtual ~Graph() = default;

  virtual void Launch() = 0;
};

// A CPU or a GPU, with one queue of work. Copies and operations take effect in
// the order of the calls, but may do so after the call has returned. One thread
// uses a device at a time, and its events and graphs must not outlive it.
class Device {
 public:
  virtual ~Device() = default;

  // Returns a description for people, such as "cpu (avx2, 2 threads)".
  virtual std::string Describe() const = 0;

  // Returns false if operations are known to be unable to use this memory.
  virtual bool CanReach(const void* /*data*/) const { return true; }

  // Returns uninitialised memory, aligned for any type. Host memory becomes
  // resident only when it is written.
  virtual absl::StatusOr<Buffer> Allocate(int64_t bytes) = 0;
  // As Allocate(), for memory of which only scattered parts will be written.
  virtual absl::StatusOr<Buffer> AllocateSparse(int64_t bytes) {
    return Allocate(bytes);
  }
  // Returns uninitialised host memory whose copies never make the caller wait.
  virtual absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) = 0;
  // Returns how much more Allocate() could give.
  virtual absl::StatusOr<int64_t> FreeBytes() = 0;

  // These queue a copy. The caller must leave the host memory alone until
  // Wait() returns or a later event has finished.
  virtual void Upload(const void* host, int64_t bytes, void* to) = 0;
  virtual void Download(const void* from, int64_t bytes, void* host) = 0;

  // Blocks until all queued work has finished, and returns its first error.
  virtual absl::Status Wait() = 0;

  virtual absl::StatusOr<std::unique_ptr<Event>> NewEvent() = 0;

  // Builds a graph of the operations and collective calls that `calls` makes,
  // without running them. They must have run once before. Returns Unimplemented
  // on a device whose launches are too cheap for graphs to pay.
  virtual absl::StatusOr<std::unique_ptr<Graph>> Capture(
      const std::function<absl::Status()>& calls) = 0;

  // These name the calls between them for a profiler. Ranges nest.
  virtual void BeginRange(const char* name) = 0;
  virtual void EndRange() = 0;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_DEVICE_H_
