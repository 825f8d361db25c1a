#include "tests/kernels/variants/variant_case.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "common/rounding.h"
#include "tests/support/status_matchers.h"

namespace quire::kernels {
namespace {

// Rows of a matrix, each followed by a gap.
class Rows {
 public:
  Rows(int cols, int gap) : cols_(cols), gap_(gap) {}

  void Add(const std::vector<float>& from, int row) {
    const auto first = from.begin() + int64_t{row} * cols_;
    values_.insert(values_.end(), first, first + cols_);
    values_.insert(values_.end(), gap_, NAN);
  }
  void AddUnused() { values_.insert(values_.end(), cols_ + gap_, NAN); }

  MatrixView Put(TestDevice& device) const {
    return device.PutActivations(values_, cols_ + gap_).Cols(0, cols_);
  }

 private:
  int cols_;
  int gap_;
  std::vector<float> values_;
};

class CaseRunner {
 public:
  CaseRunner(TestDevice& device, const VariantCase& test)
      : device_(device),
        test_(test),
        shape_(test.shape()),
        params_(test.settings),
        random_(test.seed) {}

  VariantResult Run(const Attend& attend) {
    PutBatch();
    PutCache();
    FillCache();
    PutQueries();
    if (test_.masked) PutMask();
    params_.alibi_slopes = PutIfAny(test_.alibi_slopes);
    params_.sinks = PutIfAny(test_.sinks);
    params_.rope.q_offsets = PutIfAny(test_.q_offsets);
    params_.rope.k_offsets = PutIfAny(test_.k_offsets);
    const MatrixView out =
        PutOutput(params_.q_heads * shape_.value_dim(),
                  test_.f32_out ? DType::kF32 : device_->activation_dtype());
    const MatrixView lse = PutOutput(params_.q_heads, DType::kF32);
    params_.out = out.Cols(0, out.cols - test_.gap);
    if (test_.wants_lse) params_.lse = lse.Cols(0, params_.q_heads);

    EXPECT_OK(CheckAttention(params_, device_->attention_rules()));
    if (attend) {
      EXPECT_OK(device_->Wait());
      attend(params_);
    } else {
      device_->PlanAttention(WithoutVariants());
      device_->Attention(params_);
    }
    EXPECT_OK(device_->Wait());
    return {device_.GetMatrix(out), device_.GetMatrix(lse),
            test_.layout == Layout::kBackendsOwn
                ? std::vector<uint8_t>()
                : device_.Get(pool_, pool_bytes_)};
  }

 private:
  // One plan must serve them all.
  AttentionParams WithoutVariants() const {
    return {.q_heads = params_.q_heads,
            .cache = {.shape = shape_},
            .batch = params_.batch,
            .causal = params_.causal,
            .window_left = params_.window_left};
  }

  template <typename T>
  const T* PutIfAny(const std::vector<T>& host) {
    return host.empty() ? nullptr : device_.Put(host);
  }

  MatrixView PutOutput(int cols, DType dtype) {
    const int stride = cols + test_.gap;
    return device_.PutMatrix(std::vector<float>(tokens_ * stride, kUntouched),
                             stride, dtype);
  }

  int FirstLive(const VariantSequence& sequence) const {
    if (sequence.q_len == 0) return sequence.kv_len;
    if (params_.window_left == kNoWindow) return 0;
    return std::max(0, sequence.kv_len - sequence.q_len - params_.window_left);
  }

  int SharedTokens(const VariantSequence& sequence) const {
    if (!test_.shares_blocks) return 0;
    return RoundDown(sequence.shared_tokens, shape_.block_size);
  }

  void PutBatch() {
    std::vector<int32_t> q_starts = {0};
    std::vector<int32_t> kv_lens;
    for (const VariantSequence& sequence : test_.sequences) {
      q_starts.push_back(tokens_ += sequence.q_len);
      kv_lens.push_back(sequence.kv_len);
      longest_ = std::max(longest_, sequence.kv_len);
      blocks_ += DivideUp(sequence.kv_len, shape_.block_size);
    }
    std::vector<int32_t> unused(blocks_);
    std::iota(unused.begin(), unused.end(), 0);
    std::shuffle(unused.begin(), unused.end(), random_);
    const int width = DivideUp(longest_, shape_.block_size);
    for (const VariantSequence& sequence : test_.sequences) {
      const size_t table = tables_.size();
      tables_.resize(table + width, -1);
      for (int j = FirstLive(sequence); j < sequence.kv_len; ++j) {
        int32_t& block = tables_[table + j / shape_.block_size];
        if (block < 0 && j < SharedTokens(sequence)) {
          block = tables_[sequence.parent * width + j / shape_.block_size];
        }
        if (block >= 0) continue;
        block = unused.back();
        unused.pop_back();
      }
    }
    params_.batch.num_seqs = kv_lens.size();
    params_.batch.q_starts = device_.Put(q_starts);
    params_.batch.kv_lens = device_.Put(kv_lens);
    params_.batch.block_tables = device_.Put(tables_);
    params_.batch.block_table_stride = width;
    EXPECT_OK(device_->Reserve({.tokens = tokens_,
                                .vocab_size = 1,
                                .seqs = params_.batch.num_seqs,
                                .kv_len = longest_,
                                .q_heads = params_.q_heads,
                                .kv = shape_}));
  }

  void PutPool(int64_t bytes) {
    pool_bytes_ = bytes;
    pool_ = device_.Put(std::vector<uint8_t>(bytes, 0xFF));
  }
  void* PoolAt(int64_t element) const {
    return pool_ + element * SizeOf(shape_.dtype);
  }

  void PutCache() {
    KvCacheView cache;
    if (test_.layout == Layout::kBackendsOwn) {
      PutPool(blocks_ * shape_.BlockBytes());
      cache = device_->ViewKvCache(shape_, pool_, shape_.BlockBytes());
    } else {
      cache = shape_.latent() ? PutLatentCache() : PutStridedCache();
    }
    cache.k_scale = params_.cache.k_scale;
    cache.v_scale = params_.cache.v_scale;
    params_.cache = cache;
  }

  KvCacheView PutStridedCache() {
    const int64_t row = shape_.head_dim + test_.gap;
    const int64_t block = row * shape_.block_size * shape_.kv_heads;
    const bool head_major = test_.layout == Layout::kHeadMajor;
    PutPool(2 * blocks_ * block * SizeOf(shape_.dtype));
    return {.keys = PoolAt(blocks_ * block),
            .values = PoolAt(0),
            .shape = shape_,
            .block_stride = block,
            .token_stride = row * (head_major ? 1 : shape_.kv_heads),
            .head_stride = row * (head_major ? shape_.block_size : 1)};
  }

  KvCacheView PutLatentCache() {
    const bool apart = test_.rotary_keys_apart;
    const int64_t slots = int64_t{blocks_} * shape_.block_size;
    const int64_t row =
        (apart ? shape_.latent_dim : shape_.head_dim) + test_.gap;
    const int64_t rotary_row =
        apart ? shape_.rotary_key_dim() + test_.gap : row;
    PutPool(slots * (row + (apart ? rotary_row : 0)) * SizeOf(shape_.dtype));
    return {.keys = pool_,
            .values = pool_,
            .shape = shape_,
            .block_stride = row * shape_.block_size,
            .token_stride = row,
            .rotary_keys = PoolAt(apart ? slots * row : shape_.latent_dim),
            .rotary_block_stride = rotary_row * shape_.block_size,
            .rotary_token_stride = rotary_row};
  }

  Rows KvRows() const { return {shape_.kv_heads * shape_.head_dim, test_.gap}; }

  // With the live tokens that the call will not append, and a row for no slot.
  void FillCache() {
    Rows k = KvRows();
    Rows v = KvRows();
    k.AddUnused();
    v.AddUnused();
    std::vector<int64_t> slots = {-1};
    std::vector<bool> filled(blocks_ * shape_.block_size);
    const int32_t* table = tables_.data();
    for (const VariantSequence& sequence : test_.sequences) {
      const int end = sequence.kv_len - (test_.appends ? sequence.q_len : 0);
      for (int j = FirstLive(sequence); j < end; ++j) {
        const int64_t slot =
            int64_t{table[j / shape_.block_size]} * shape_.block_size +
            j % shape_.block_size;
        if (filled[slot]) continue;
        filled[slot] = true;
        k.Add(sequence.k, j);
        if (!shape_.latent()) v.Add(sequence.v, j);
        slots.push_back(slot);
      }
      table += params_.batch.block_table_stride;
    }
    const AppendKvParams append{
        .k = k.Put(device_),
        .v = shape_.latent() ? MatrixView{} : v.Put(device_),
        .cache = params_.cache,
        .slots = device_.Put(slots)};
    EXPECT_OK(CheckAppendKv(append, device_->attention_rules()));
    if (!test_.filled_by_rope_store) return device_->AppendKv(append);
    device_->RopeStore({.q = append.k.Cols(0, 0),
                        .k = append.k,
                        .v = append.v,
                        .cache = append.cache,
                        .cache_slots = append.slots});
  }

  void PutQueries() {
    Rows q(params_.q_heads * shape_.head_dim, test_.gap);
    Rows k = KvRows();
    Rows v = KvRows();
    for (const VariantSequence& sequence : test_.sequences) {
      for (int i = 0; i < sequence.q_len; ++i) {
        if (sequence.kv_len == 0) {
          for (Rows* rows : {&q, &k, &v}) rows->AddUnused();
          continue;
        }
        q.Add(sequence.q, i);
        if (!test_.appends) continue;
        const int position = i + sequence.kv_len - sequence.q_len;
        k.Add(sequence.k, position);
        if (!shape_.latent()) v.Add(sequence.v, position);
      }
    }
    params_.q = q.Put(device_);
    if (test_.appends) params_.new_k = k.Put(device_);
    if (test_.appends && !shape_.latent()) params_.new_v = v.Put(device_);
  }

  // At an odd address, with noise in the bits that stand for no key.
  void PutMask() {
    const int stride = DivideUp(longest_, 8) + (test_.gap > 0 ? 1 : 0);
    std::vector<uint8_t> bytes(1 + tokens_ * stride);
    for (uint8_t& byte : bytes) byte = random_();
    uint8_t* row = bytes.data() + 1;
    for (const VariantSequence& sequence : test_.sequences) {
      for (int i = 0; i < sequence.q_len; ++i, row += stride) {
        for (int j = 0; j < sequence.kv_len; ++j) {
          row[j / 8] &= ~(1 << j % 8);
          row[j / 8] |= sequence.keeps[i * sequence.kv_len + j] << j % 8;
        }
      }
    }
    params_.mask = {device_.Put(bytes) + 1, stride};
  }

  TestDevice& device_;
  const VariantCase& test_;
  const KvShape shape_;
  AttentionParams params_;
  std::mt19937 random_;
  int tokens_ = 0;
  int longest_ = 1;
  int blocks_ = 1;  // One is never used.
  std::vector<int32_t> tables_;
  uint8_t* pool_ = nullptr;
  int64_t pool_bytes_ = 0;
};

}  // namespace

VariantResult RunCase(TestDevice& device, const VariantCase& test,
                      const Attend& attend) {
  return CaseRunner(device, test).Run(attend);
}

VariantResult RunOnReference(VariantCase test) {
  test.f32_out = true;
  TestDevice reference(ReferenceKind());
  return RunCase(reference, test);
}

}  // namespace quire::kernels
