#include "kernels/cuda/stream.h"

#include <string_view>

#include "common/status.h"
#include "kernels/cuda/errors.h"
#include "kernels/cuda/polling.h"
#include "kernels/cuda/switches.h"

namespace quire::kernels::cuda {
namespace {

absl::StatusOr<bool> IsReady(cudaError_t result, std::string_view query) {
  if (result == cudaErrorNotReady) return false;
  QUIRE_RETURN_IF_ERROR(Check(result, query));
  return true;
}

class CudaEvent final : public Event {
 public:
  CudaEvent(cudaEvent_t event, Stream& stream)
      : event_(event), stream_(stream) {}

  void Record() override {
    stream_.NoteError(
        QUIRE_CUDA_CALL(cudaEventRecord, event_.get(), stream_.get()));
  }

  absl::StatusOr<bool> Query() override {
    auto reached = IsReady(cudaEventQuery(event_.get()), "cudaEventQuery");
    // Check this second: an aborted collective finishes, with wrong results.
    QUIRE_RETURN_IF_ERROR(stream_.Failure());
    return reached;
  }

 private:
  Handle<cudaEvent_t, cudaEventDestroy> event_;
  Stream& stream_;
};

class CudaGraph final : public Graph {
 public:
  CudaGraph(cudaGraphExec_t graph, Stream& stream)
      : graph_(graph), stream_(stream) {}

  void Launch() override {
    if (!stream_.Failure().ok()) return;
    stream_.NoteError(
        QUIRE_CUDA_CALL(cudaGraphLaunch, graph_.get(), stream_.get()));
  }

 private:
  Handle<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
  Stream& stream_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> Stream::Create(
    const CudaDevice& device, std::optional<void*> borrowed) {
  QUIRE_ASSIGN_OR_RETURN(const bool overlaps,
                         SwitchIsOn("QUIRE_CUDA_DEPENDENT_LAUNCH"));
  QUIRE_ASSIGN_OR_RETURN(const bool wgmma, SwitchIsOn("QUIRE_CUDA_WGMMA"));
  std::unique_ptr<Stream> stream(new Stream);
  auto* handle = static_cast<cudaStream_t>(borrowed.value_or(nullptr));
  if (!borrowed.has_value()) {
    QUIRE_RETURN_IF_ERROR(QUIRE_CUDA_CALL(cudaStreamCreateWithFlags, &handle,
                                          cudaStreamNonBlocking));
    stream->owned_.reset(handle);
  }
  stream->launcher_ = {.stream = handle,
                       .dependent_launch = overlaps,
                       .wgmma = wgmma && device.architecture == 90,
                       .multiprocessors = device.multiprocessors};
  return stream;
}

absl::Status Stream::Failure() {
  NoteError(
      Check(std::exchange(launcher_.error, cudaSuccess), "a kernel's launch"));
  if (group_status_) NoteError(group_status_());
  return error_;
}

void Stream::Copy(const void* from, int64_t bytes, void* to,
                  cudaMemcpyKind kind) {
  if (bytes == 0) return;
  NoteError(QUIRE_CUDA_CALL(cudaMemcpyAsync, to, from, bytes, kind, get()));
}

void Stream::Copy(const MatrixView& from, const MatrixView& to) {
  if (from.data == to.data || from.rows == 0 || from.cols == 0) return;
  const int64_t size = SizeOf(from.dtype);
  NoteError(QUIRE_CUDA_CALL(cudaMemcpy2DAsync, to.data, to.stride * size,
                            from.data, from.stride * size, from.cols * size,
                            from.rows, cudaMemcpyDeviceToDevice, get()));
}

void Stream::Clear(void* data, int64_t bytes) {
  if (bytes == 0) return;
  NoteError(QUIRE_CUDA_CALL(cudaMemsetAsync, data, 0, bytes, get()));
}

absl::Status Stream::Wait() {
  NoteError(PollUntil([&] {
    auto idle = IsReady(cudaStreamQuery(get()), "cudaStreamQuery");
    Failure().IgnoreError();  // Aborts a failed group; the error is kept.
    return idle;
  }));
  return std::exchange(error_, absl::OkStatus());
}

absl::StatusOr<std::unique_ptr<Event>> Stream::NewEvent() {
  cudaEvent_t event = nullptr;
  QUIRE_RETURN_IF_ERROR(QUIRE_CUDA_CALL(cudaEventCreateWithFlags, &event,
                                        cudaEventDisableTiming));
  return std::make_unique<CudaEvent>(event, *this);
}

absl::StatusOr<std::unique_ptr<Graph>> Stream::Capture(
    const std::function<absl::Status()>& calls) {
  // The global capture mode would forbid NCCL's threads to allocate and free.
  QUIRE_RETURN_IF_ERROR(QUIRE_CUDA_CALL(cudaStreamBeginCapture, get(),
                                        cudaStreamCaptureModeThreadLocal));
  absl::Status status = calls();
  status.Update(Failure());
  cudaGraph_t captured = nullptr;
  status.Update(QUIRE_CUDA_CALL(cudaStreamEndCapture, get(), &captured));
  const Handle<cudaGraph_t, cudaGraphDestroy> graph(captured);
  QUIRE_RETURN_IF_ERROR(status);

  cudaGraphExec_t instance = nullptr;
  QUIRE_RETURN_IF_ERROR(
      QUIRE_CUDA_CALL(cudaGraphInstantiate, &instance, graph.get(), 0));
  auto result = std::make_unique<CudaGraph>(instance, *this);
  // Upload now, or the first launch would be slow and allocate device memory.
  QUIRE_RETURN_IF_ERROR(QUIRE_CUDA_CALL(cudaGraphUpload, instance, get()));
  return result;
}

}  // namespace quire::kernels::cuda
