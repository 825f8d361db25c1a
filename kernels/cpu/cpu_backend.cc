#include "kernels/cpu/cpu_backend.h"

#include <algorithm>
#include <vector>

#include "common/status.h"
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/attention/kv_tiles.h"
#include "kernels/cpu/matmul/experts.h"
#include "kernels/cpu/matmul/int8_matmul.h"
#include "kernels/cpu/matmul/int8_weights.h"
#include "kernels/cpu/matmul/matmul.h"
#include "kernels/cpu/matmul/packed_weights.h"
#include "kernels/cpu/matmul/routing.h"
#include "kernels/cpu/row_kernels.h"
#include "kernels/cpu/sampling/sampler.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/host_backend.h"
#include "kernels/host_memory.h"

namespace quire::kernels {
namespace {

// Fewer rows are not worth handing to another thread.
constexpr int kRowsPerTask = 4;

class CpuBackend final : public HostBackend {
 public:
  explicit CpuBackend(const CpuBackendOptions& options)
      : options_(options),
        row_kernels_(RowKernelsFor(options.target)),
        pool_(options.threads) {}

  std::string Describe() const override {
    return fmt::format("cpu ({}{}, {} thread{})", NameOf(options_.target),
                       options_.int8 == Int8Products::kVnni ? " with vnni" : "",
                       options_.threads, options_.threads == 1 ? "" : "s");
  }

  ThreadPool* host_threads() override { return &pool_; }

  absl::Status Reserve(const OperandLimits& limits) override {
    const int64_t matmul_bytes =
        std::max(MatmulScratchBytes(limits, pool_.threads()),
                 Int8MatmulScratchBytes(limits));
    QUIRE_ASSIGN_OR_RETURN(matmul_scratch_, Allocate(matmul_bytes));
    QUIRE_ASSIGN_OR_RETURN(attention_.scratch,
                           Allocate(AttentionScratchBytes(pool_.threads())));
    samplers_.resize(pool_.threads());
    for (auto& sampler : samplers_) {
      sampler = CpuSampler::Create(options_.target, limits.vocab_size);
    }
    return experts_.Reserve(limits);
  }

  absl::StatusOr<PackedMatrix> Pack(
      std::span<const HostMatrix> parts) override {
    if (options_.int8 != Int8Products::kOff &&
        std::ranges::none_of(parts, &HostMatrix::keep_width)) {
      return PackInt8Weights(parts, options_.target, weight_arena_, pool_);
    }
    return PackWeights(parts, weight_arena_, pool_);
  }

  KvCacheView ViewKvCache(const KvShape& shape, void* base,
                          int64_t block_stride_bytes) const override {
    return ViewCpuKvCache(shape, base, block_stride_bytes);
  }

  void Embed(const EmbedParams& params) override {
    const PackedMatrix& table = *params.table;
    const auto read =
        table.quantized ? Int8EmbedRowFor(options_.target) : EmbedRow;
    pool_.ForEachRow(params.out.rows, kRowsPerTask, [&](int row) {
      const int id = params.ids[row] - params.first_id;
      if (id >= 0 && id < table.rows) {
        read(table, id, params.out.Row(row));
      } else {
        std::fill_n(params.out.Row(row), table.cols, 0.0F);
      }
    });
  }

  void AddNorm(const AddNormParams& params) override {
    RunRows(row_kernels_.add_norm, params, params.residual.rows, kRowsPerTask);
  }

  void Matmul(const MatmulParams& params) override {
    const auto multiply = params.weights->quantized ? Int8Matmul : CpuMatmul;
    multiply(params, options_, matmul_scratch_.get(), pool_);
  }

  void RopeStore(const RopeStoreParams& params) override {
    // The keys of a tile share cache lines, so one thread should write them.
    RunRows(row_kernels_.rope_store, params, params.q.rows, kKvTile);
  }

  void LatentStore(const LatentStoreParams& params) override {
    RunRows(row_kernels_.latent_store, params, params.k.rows, kKvTile);
  }

  void Attention(const AttentionParams& params) override {
    if (!params.new_k.empty()) AppendKv(params.Append());
    CpuAttention(params, options_, attention_, pool_);
  }

  void AppendKv(const AppendKvParams& params) override {
    RunRows(row_kernels_.append_kv, params, params.k.rows, kKvTile);
  }

  void Activation(const ActivationParams& params) override {
    RunRows(row_kernels_.activation, params, params.in.rows, kRowsPerTask);
  }

  void Route(const RouteParams& params) override {
    RunRows(RouteRow, params, params.logits.rows, kRowsPerTask);
  }

  void Experts(const ExpertsParams& params) override { experts_.Run(params); }

  void SoftCap(const SoftCapParams& params) override {
    RunRows(row_kernels_.soft_cap, params, params.logits.rows, 1);
  }

  void Sample(const SampleParams& params) override {
    pool_.ForEach(params.logits.rows, [&](int row, int thread) {
      samplers_[thread]->Sample(params, row);
    });
  }

 private:
  template <typename Kernel, typename Params>
  void RunRows(const Kernel& kernel, const Params& params, int rows,
               int rows_per_task) {
    pool_.ForEachRow(rows, rows_per_task,
                     [&](int row) { kernel(params, row); });
  }

  CpuBackendOptions options_;
  RowKernels row_kernels_;
  HostArena weight_arena_;
  Buffer matmul_scratch_;
  AttentionWorkspace attention_;
  std::vector<std::unique_ptr<CpuSampler>> samplers_;  // One per thread.
  ThreadPool pool_;
  CpuExperts experts_{*this, pool_};
};

}  // namespace

std::unique_ptr<Backend> MakeCpuBackend(const CpuBackendOptions& options) {
  return std::make_unique<CpuBackend>(options);
}

}  // namespace quire::kernels
