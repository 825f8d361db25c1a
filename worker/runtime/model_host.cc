#include "worker/runtime/model_host.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>

#include "common/json/reader.h"
#include "common/log.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/step_codec.h"
#include "worker/model/checkpoint/checkpoint.h"
#include "worker/model/checkpoint/kv_scales.h"
#include "worker/model/checkpoint/weights_hasher.h"
#include "worker/model/families/rope.h"

namespace quire::worker {
namespace {

namespace pb = worker_protocol;

// A longer step delays the streams that share it; a shorter one leaves the
// device's arithmetic idle.
constexpr int32_t kCpuBatchTokens = 512;
constexpr int32_t kCudaBatchTokens = 4096;

// With more rows than this, a step's launches are a small part of its time.
constexpr int32_t kMaxGraphRows = 512;

// GPU memory that is taken only after the pool has been sized: by graphs and
// kernels that load on first use, and by NCCL's own buffers.
constexpr int64_t kDriverAllowance = int64_t{512} << 20;
constexpr int64_t kNcclAllowance = int64_t{1536} << 20;

ModelVersion Decode(const pb::ModelVersion& model) {
  ModelVersion version = {model.repository(), model.revision(), model.commit()};
  for (const auto& file : model.files())
    version.file_hashes[file.name()] = file.hash();
  return version;
}

absl::StatusOr<ModelConfig> ReadConfig(ModelFiles& files) {
  QUIRE_ASSIGN_OR_RETURN(const auto path, files.Require(kModelConfigFile));
  QUIRE_ASSIGN_OR_RETURN(const JsonReader json, JsonReader::Load(path));
  return ResolveModelConfig(json);
}

absl::Status CheckSettings(const StepLimits& limits,
                           const ModelConfig& config) {
  // Far above real use; it keeps sizes in range.
  constexpr int32_t kMax = 1 << 20;
  for (const auto& [flag, value] :
       {std::pair("--block-size", limits.block_size),
        std::pair("--max-seqs", limits.max_seqs),
        std::pair("--max-batch-tokens", limits.max_batch_tokens)}) {
    if (value < 1 || value > kMax) {
      return InvalidArgument("{} must be from 1 to {}, not {}", flag, kMax,
                             value);
    }
  }
  if (limits.max_model_len < 0 || limits.max_model_len > config.max_positions) {
    return InvalidArgument(
        "--max-model-len is {}, but the model's own context is {} tokens",
        limits.max_model_len, config.max_positions);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<ModelHost>> ModelHost::Create(
    const WorkerCommandLine& flags) {
  std::unique_ptr<ModelHost> host(new ModelHost(flags));
  QUIRE_ASSIGN_OR_RETURN(host->device_,
                         ChooseDevice(flags.worker, flags.local_ranks));
  if (flags.rank == 0) {
    host->grammar_host_ = std::make_unique<GrammarHost>(host->device_.threads);
  }
  return host;
}

absl::Status ModelHost::CheckOwnConfig() const {
  QUIRE_ASSIGN_OR_RETURN(
      const auto files,
      ModelFiles::Open(model_flags_.model, model_flags_.revision));
  return ReadConfig(*files).status();
}

absl::StatusOr<pb::Loaded> ModelHost::Load(const pb::Welcome& welcome) {
  const ModelVersion served = Decode(welcome.model());
  StepLimits limits = DecodeLimits(welcome.limits());
  if (limits.max_batch_tokens == 0) {
    limits.max_batch_tokens = device_.cuda ? kCudaBatchTokens : kCpuBatchTokens;
  }
  if (!HoldsShardFor(welcome)) {
    model_.reset();
    prepared_for_.reset();
    QUIRE_ASSIGN_OR_RETURN(source_, ModelSource::Open(model_flags_, served));
  }
  QUIRE_RETURN_IF_ERROR(source_->CheckConfig(served));
  // Once weights have served with the scheduler's tokenizer and template, their
  // hash is proof enough, and those files may be edited for the next start.
  if (welcome.weights_hash().empty()) {
    QUIRE_RETURN_IF_ERROR(source_->CheckOtherFiles(served));
  }
  if (!model_) {
    QUIRE_ASSIGN_OR_RETURN(config_, ReadConfig(source_->files()));
  }
  QUIRE_RETURN_IF_ERROR(CheckSettings(limits, config_));
  if (!model_) QUIRE_RETURN_IF_ERROR(LoadShard(welcome.num_ranks()));
  // A GPU that has faulted stays so until the process ends.
  QUIRE_RETURN_IF_ERROR(backend_->Wait());
  options_ = OptionsFor(limits);
  if (device_.cuda && prepared_for_ != limits) {
    QUIRE_RETURN_IF_ERROR(PrepareGpu());
    prepared_for_ = limits;
  }
  return Describe();
}

absl::StatusOr<std::unique_ptr<kernels::Collective>> ModelHost::ConnectNccl(
    const kernels::Rendezvous& rendezvous) {
  return device_.cuda->Connect(*backend_,
                               {.rank = rank_,
                                .num_ranks = model_->shard.num_ranks,
                                .gather_elements = GatherElements()},
                               rendezvous);
}

absl::StatusOr<std::unique_ptr<StepRunner>> ModelHost::Start(
    const pb::StartEpoch& start, kernels::Collective& collective) {
  options_.epoch = start.epoch();
  options_.limits.num_blocks = start.num_blocks();
  QUIRE_ASSIGN_OR_RETURN(
      auto runner,
      StepRunner::Create(options_, *model_, *backend_, collective));
  if (device_.cuda) LogInfo("captured {} CUDA graphs", runner->num_graphs());
  return runner;
}

void ModelHost::SetGrammarVocabulary(GrammarVocabulary vocabulary) {
  if (grammar_host_ == nullptr) return;
  grammar_host_->SetVocabulary(std::move(vocabulary), config_.vocab_size);
}

bool ModelHost::HoldsShardFor(const pb::Welcome& welcome) {
  if (!model_ || model_->shard.num_ranks != welcome.num_ranks()) return false;
  if (!welcome.weights_hash().empty()) {
    return welcome.weights_hash() == weights_hash_;
  }
  // A new scheduler has read the files as they are now.
  return source_->IsFor(Decode(welcome.model())) &&
         source_->CheckUnchanged(weights_hash_, device_.threads).ok();
}

absl::Status ModelHost::LoadShard(int32_t num_ranks) {
  ModelFiles& files = source_->files();
  QUIRE_ASSIGN_OR_RETURN(const Shard shard,
                         PlanShard(config_, rank_, num_ranks));
  QUIRE_ASSIGN_OR_RETURN(const auto checkpoint, Checkpoint::Open(files));
  const auto began = std::chrono::steady_clock::now();
  types_ = ChooseNumberTypes(device_, checkpoint.dtype());
  backend_.reset();  // Its memory counts as available.
  QUIRE_ASSIGN_OR_RETURN(backend_, MakeBackend(device_, types_));
  QUIRE_ASSIGN_OR_RETURN(const int64_t available, backend_->FreeBytes());
  WeightsHasher hasher(checkpoint, device_.threads);
  auto weights = LoadWeights(config_, shard, checkpoint, available, *backend_,
                             types_.product, device_.int8, &hasher);
  if (!weights.ok()) return WithContext(weights.status(), files.name());
  if (types_.kv == kernels::DType::kFp8) {
    const auto scaled = LoadKvScales(config_, checkpoint.tensors(), *weights);
    if (!scaled.ok()) return WithContext(scaled.status(), files.name());
    LogInfo("the checkpoint has FP8 KV scales for {} of {} layers", *scaled,
            config_.layers.size());
  }
  weights_hash_ = hasher.Finish();
  QUIRE_RETURN_IF_ERROR(
      source_->CheckUnchanged(weights_hash_, device_.threads));
  model_ = Model{config_, shard, *std::move(weights)};
  const int64_t bytes = model_->weights.bytes;
  if (!device_.cuda) {
    kv_bytes_limit_ = std::max<int64_t>(0, available / local_ranks_ - bytes);
  }

  const std::chrono::duration<double> took =
      std::chrono::steady_clock::now() - began;
  LogInfo("loaded {} of {} weights in {:.2f} s on {}", FormatBytes(bytes),
          device_.int8 ? "int8" : NameOf(checkpoint.dtype()), took.count(),
          backend_->Describe());
  return absl::OkStatus();
}

EpochOptions ModelHost::OptionsFor(StepLimits limits) const {
  const auto kv =
      KvLayout::Of(config_.layers, {.dtype = types_.kv,
                                    .block_size = limits.block_size,
                                    .kv_heads = model_->shard.kv_heads.count,
                                    .head_dim = config_.head_dim,
                                    .latent_dim = config_.latent.dim});
  limits.vocab_size = config_.vocab_size;
  if (limits.max_model_len == 0) limits.max_model_len = config_.max_positions;
  limits.max_drafts = 0;  // No worker has a source of drafts.
  limits.cache_groups = kv.Specs();
  limits.short_rope_length = ShortRopeLength(config_);
  EpochOptions options = {.limits = limits,
                          .kv = kv,
                          .product_dtype = types_.product,
                          .masks = {.host = grammar_host_.get()}};
  if (device_.cuda) {
    const int32_t rows = std::min(limits.max_seqs, kMaxGraphRows);
    options.logit_rows = std::max(options.logit_rows, rows);
    if (device_.cuda_graphs) options.graph_rows = rows;
    options.warm_up_largest_step = model_->shard.num_ranks > 1;
  }
  return options;
}

int64_t ModelHost::GatherElements() const {
  return int64_t{OperandLimitsOf(options_, *model_).sample_rows} *
         model_->shard.padded_vocab;
}

// Checks the kernels, and finds how much memory is left for the KV pool.
absl::Status ModelHost::PrepareGpu() {
  QUIRE_RETURN_IF_ERROR(
      backend_->CheckKernels(OperandLimitsOf(options_, *model_)));
  const std::string advice = fmt::format(
      "too little GPU memory for steps beside {} of weights (lower "
      "--max-batch-tokens, --max-seqs or --max-model-len, or raise --tp)",
      FormatBytes(model_->weights.bytes));
  const absl::StatusOr<int64_t> free =
      StepRunner::FreeBytesAfterLargestStep(options_, *model_, *backend_);
  if (absl::IsResourceExhausted(free.status())) {
    return WithContext(free.status(), advice);
  }
  if (!free.ok()) return free.status();

  int64_t kept = kDriverAllowance;
  if (const int64_t ranks = model_->shard.num_ranks; ranks > 1) {
    kept += kNcclAllowance + ranks * GatherElements() * sizeof(float);
  }
  // The kernels number a pool's tokens in 31 bits.
  const int64_t max_blocks =
      std::numeric_limits<int32_t>::max() / options_.limits.block_size;
  kv_bytes_limit_ =
      std::min(*free - kept, max_blocks * options_.kv.BlockBytes());
  if (kv_bytes_limit_ >= options_.kv.BlockBytes()) return absl::OkStatus();
  return ResourceExhausted(
      "{}: {} is left for the KV pool, and {} must stay free", advice,
      FormatBytes(*free), FormatBytes(kept));
}

// Each rank picks a token's experts for itself. Ranks that round differently
// would disagree at a near-tie, and give a blend of two experts.
std::string ModelHost::DeviceKind() const {
  if (config_.experts.routing.experts == 0 || model_->shard.num_ranks == 1) {
    return device_.cuda ? "cuda" : "cpu";
  }
  if (!device_.cuda) {
    return fmt::format("cpu with --simd {}", NameOf(device_.simd));
  }
  const std::string description = backend_->Describe();  // "cuda:0 (CHIP)"
  return "cuda" + description.substr(description.find(' '));
}

pb::Loaded ModelHost::Describe() const {
  // A rank has its GPU to itself, but shares the host's memory.
  const int64_t default_percent = device_.cuda ? 95 : 50;
  pb::Loaded loaded;
  EncodeLimits(options_.limits, loaded.mutable_limits());
  loaded.set_number_types(
      fmt::format("{}dtype {}, kv {}", device_.int8 ? "quantize int8, " : "",
                  NameOf(types_.product), NameOf(types_.kv)));
  loaded.set_device_kind(DeviceKind());
  loaded.set_weights_hash(weights_hash_);
  loaded.set_device(backend_->Describe());
  loaded.set_weight_bytes(model_->weights.bytes);
  loaded.set_kv_bytes_per_block(options_.kv.BlockBytes());
  loaded.set_kv_bytes_limit(kv_bytes_limit_);
  loaded.set_kv_bytes_default(kv_bytes_limit_ * default_percent / 100);
  loaded.set_free_memory_bytes(FreeMemoryBytes());
  return loaded;
}

}  // namespace quire::worker
