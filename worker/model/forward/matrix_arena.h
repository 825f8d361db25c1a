#ifndef QUIRE_WORKER_MODEL_FORWARD_MATRIX_ARENA_H_
#define QUIRE_WORKER_MODEL_FORWARD_MATRIX_ARENA_H_

#include <initializer_list>
#include <vector>

#include "absl/status/status.h"
#include "kernels/device.h"

namespace quire::worker {

// Owns the back-end memory behind views. `device` must outlive it.
class MatrixArena {
 public:
  explicit MatrixArena(kernels::Device& device) : device_(device) {}

  // Gives each view uninitialised data for its shape, unless it has no element.
  absl::Status Allocate(std::initializer_list<kernels::MatrixView*> views);
  // Fills a whole allocation with zeros, and waits for that.
  absl::Status Clear(const kernels::MatrixView& view);

 private:
  kernels::Device& device_;
  std::vector<kernels::Buffer> memory_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_FORWARD_MATRIX_ARENA_H_
