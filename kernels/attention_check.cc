#include "kernels/attention_check.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "common/status.h"

namespace quire::kernels {
namespace {

// These limits keep byte offsets within 64 bits.
constexpr int64_t kMaxStride = int64_t{1} << 40;
constexpr int64_t kMaxElements = int64_t{1} << 56;

absl::Status CheckPositive(std::string_view name, float value) {
  if (std::isnormal(value) && value > 0) return absl::OkStatus();
  return InvalidArgument("{} is {}; it must be positive and finite", name,
                         value);
}

absl::Status CheckMultiple(std::string_view name, int64_t value, int multiple) {
  if (value % multiple == 0) return absl::OkStatus();
  return InvalidArgument("{} is {}; on this device it must be a multiple of {}",
                         name, value, multiple);
}

absl::Status CheckAligned(std::string_view name, const void* data, int bytes) {
  if (reinterpret_cast<uintptr_t>(data) % bytes == 0) return absl::OkStatus();
  return InvalidArgument("{} must be aligned to {} bytes", name, bytes);
}

absl::Status CheckData(std::string_view name, const void* data, DType dtype,
                       const AttentionRules& rules) {
  if (data == nullptr) return InvalidArgument("{} is null", name);
  return CheckAligned(name, data, std::max(SizeOf(dtype), rules.alignment));
}

// Checks the stride between `count` items of `min_value` elements each. A
// single item never uses its stride, which may then be smaller.
absl::Status CheckStride(std::string_view name, int64_t stride, int64_t count,
                         int64_t min_value, int multiple) {
  if (count <= 1) min_value = 0;
  const int64_t max_value =
      std::min(kMaxStride, kMaxElements / std::max<int64_t>(count, 1));
  if (stride < min_value || stride > max_value) {
    return InvalidArgument("{} is {}; it must be from {} to {}", name, stride,
                           min_value, max_value);
  }
  return CheckMultiple(name, stride, multiple);
}

absl::Status CheckLayout(std::string_view name, const MatrixView& view,
                         int rows, int64_t cols, const AttentionRules& rules) {
  if (rows < 0 || view.rows != rows || view.cols != cols) {
    return InvalidArgument("{} is [{}, {}]; it must be [{}, {}]", name,
                           view.rows, view.cols, std::max(rows, 0), cols);
  }
  if (rows == 0) return absl::OkStatus();
  QUIRE_RETURN_IF_ERROR(CheckData(name, view.data, view.dtype, rules));
  return CheckStride(fmt::format("the stride of {}", name), view.stride, rows,
                     cols, rules.multiple);
}

absl::Status CheckInput(std::string_view name, const MatrixView& view, int rows,
                        int64_t cols, const AttentionRules& rules) {
  if (view.dtype != rules.activation) {
    return InvalidArgument("{} is {}; it must be {}", name, NameOf(view.dtype),
                           NameOf(rules.activation));
  }
  return CheckLayout(name, view, rows, cols, rules);
}

absl::Status CheckOutput(std::string_view name, const MatrixView& view,
                         int rows, int64_t cols, const AttentionRules& rules) {
  return view.dtype == DType::kF32 ? CheckLayout(name, view, rows, cols, rules)
                                   : CheckInput(name, view, rows, cols, rules);
}

absl::Status CheckLse(std::string_view name, const MatrixView& view, int rows,
                      int heads) {
  if (view.empty()) return absl::OkStatus();
  return CheckInput(name, view, rows, heads, AttentionRules{});
}

int CacheMultiple(const KvShape& shape, const AttentionRules& rules) {
  return shape.dtype == DType::kFp8 ? rules.fp8_multiple : rules.multiple;
}

absl::Status CheckScales(const KvCacheView& cache) {
  QUIRE_RETURN_IF_ERROR(CheckPositive("k_scale", cache.k_scale));
  QUIRE_RETURN_IF_ERROR(CheckPositive("v_scale", cache.v_scale));
  if (cache.shape.dtype != DType::kFp8 &&
      (cache.k_scale != 1 || cache.v_scale != 1)) {
    return InvalidArgument("k_scale and v_scale are for fp8 caches, not {}",
                           NameOf(cache.shape.dtype));
  }
  if (cache.shape.latent() && cache.k_scale != cache.v_scale) {
    return InvalidArgument(
        "k_scale and v_scale must be equal in a latent cache, whose values are "
        "part of its keys");
  }
  return absl::OkStatus();
}

absl::Status CheckRotaryKeys(const KvCacheView& cache,
                             const AttentionRules& rules) {
  const KvShape& shape = cache.shape;
  const int multiple = CacheMultiple(shape, rules);
  if (cache.values != cache.keys) {
    return InvalidArgument("a latent cache has no values apart from its keys");
  }
  QUIRE_RETURN_IF_ERROR(
      CheckData("rotary_keys", cache.rotary_keys, shape.dtype, rules));
  QUIRE_RETURN_IF_ERROR(CheckStride("rotary_block_stride",
                                    cache.rotary_block_stride, 1, 0, multiple));
  return CheckStride("rotary_token_stride", cache.rotary_token_stride,
                     shape.block_size, shape.rotary_key_dim(), multiple);
}

absl::Status CheckCache(const KvCacheView& cache, const AttentionRules& rules) {
  const KvShape& shape = cache.shape;
  QUIRE_RETURN_IF_ERROR(CheckKvShape(shape, rules));
  QUIRE_RETURN_IF_ERROR(CheckScales(cache));
  if (cache.order != KvOrder::kStrided) return absl::OkStatus();

  const int multiple = CacheMultiple(shape, rules);
  QUIRE_RETURN_IF_ERROR(CheckData("keys", cache.keys, shape.dtype, rules));
  QUIRE_RETURN_IF_ERROR(CheckData("values", cache.values, shape.dtype, rules));
  QUIRE_RETURN_IF_ERROR(
      CheckStride("block_stride", cache.block_stride, 1, 0, multiple));
  QUIRE_RETURN_IF_ERROR(CheckStride("token_stride", cache.token_stride,
                                    shape.block_size, shape.value_dim(),
                                    multiple));
  QUIRE_RETURN_IF_ERROR(CheckStride("head_stride", cache.head_stride,
                                    shape.kv_heads, shape.value_dim(),
                                    multiple));
  return shape.latent() ? CheckRotaryKeys(cache, rules) : absl::OkStatus();
}

absl::Status CheckRope(const FusedRope& rope, const KvShape& shape,
                       const AttentionRules& rules) {
  if (!rope.enabled()) return absl::OkStatus();
  QUIRE_RETURN_IF_ERROR(CheckPositive("rope_theta", rope.theta));
  QUIRE_RETURN_IF_ERROR(CheckPositive("rope_scale", rope.scale));
  return CheckMultiple("the size that RoPE rotates", RopeDim(shape),
                       rules.rope_multiple);
}

absl::Status CheckNewTokens(const AppendKvParams& params, int rows,
                            const AttentionRules& rules) {
  const KvShape& shape = params.cache.shape;
  const int64_t cols = int64_t{shape.kv_heads} * shape.head_dim;
  QUIRE_RETURN_IF_ERROR(CheckInput("k", params.k, rows, cols, rules));
  if (!shape.latent()) return CheckInput("v", params.v, rows, cols, rules);
  if (params.v.empty()) return absl::OkStatus();
  return InvalidArgument("v is given, but a latent cache stores only k");
}

}  // namespace

absl::Status CheckKvShape(const KvShape& shape, const AttentionRules& rules) {
  if (shape.block_size < 1 || shape.kv_heads < 1 || shape.head_dim < 1 ||
      shape.latent_dim < 0) {
    return InvalidArgument(
        "block_size ({}), kv_heads ({}) and head_dim ({}) must be positive, "
        "and latent_dim ({}) must not be negative",
        shape.block_size, shape.kv_heads, shape.head_dim, shape.latent_dim);
  }
  if (!shape.latent() && shape.head_dim > kMaxHeadDim) {
    return InvalidArgument("head_dim is {}; it must be at most {}",
                           shape.head_dim, kMaxHeadDim);
  }
  if (shape.latent() &&
      (shape.latent_dim > kMaxLatentDim || shape.rotary_key_dim() < 1 ||
       shape.rotary_key_dim() > kMaxRotaryKeyDim)) {
    return InvalidArgument(
        "latent_dim is {} and head_dim {}; a latent row has at most {} "
        "elements, and a head from 1 to {} more",
        shape.latent_dim, shape.head_dim, kMaxLatentDim, kMaxRotaryKeyDim);
  }
  if (shape.latent() && shape.kv_heads != 1) {
    return InvalidArgument("kv_heads is {}; a latent cache has 1",
                           shape.kv_heads);
  }
  if (!rules.any_cache_type && shape.dtype != rules.activation &&
      shape.dtype != DType::kFp8) {
    return InvalidArgument(
        "the cache is {}; on this device it must be {} or fp8",
        NameOf(shape.dtype), NameOf(rules.activation));
  }
  const int multiple = CacheMultiple(shape, rules);
  QUIRE_RETURN_IF_ERROR(CheckMultiple("head_dim", shape.head_dim, multiple));
  return CheckMultiple("latent_dim", shape.latent_dim, multiple);
}

absl::Status CheckAttentionSettings(const AttentionParams& params,
                                    const AttentionRules& rules) {
  const KvShape& shape = params.cache.shape;
  QUIRE_RETURN_IF_ERROR(CheckKvShape(shape, rules));
  if (params.q_heads < 1 || params.q_heads % shape.kv_heads != 0) {
    return InvalidArgument(
        "q_heads is {}; it must be a positive multiple of kv_heads, {}",
        params.q_heads, shape.kv_heads);
  }
  QUIRE_RETURN_IF_ERROR(CheckPositive("scale", params.scale));
  if (params.window_left < kNoWindow) {
    return InvalidArgument("window_left is {}; it must be at least 0, or -1",
                           params.window_left);
  }
  if (params.soft_cap != 0) {
    QUIRE_RETURN_IF_ERROR(CheckPositive("soft_cap", params.soft_cap));
  }
  if (!std::isfinite(params.sigmoid_bias)) {
    return InvalidArgument("sigmoid_bias is {}; it must be finite",
                           params.sigmoid_bias);
  }
  return CheckRope(params.rope, shape, rules);
}

absl::Status CheckAttention(const AttentionParams& params,
                            const AttentionRules& rules) {
  QUIRE_RETURN_IF_ERROR(CheckAttentionSettings(params, rules));
  QUIRE_RETURN_IF_ERROR(CheckCache(params.cache, rules));
  if (params.sigmoid && (params.sinks != nullptr || !params.lse.empty())) {
    return InvalidArgument(
        "sigmoid attention is not normalised, so it has neither sinks nor lse");
  }
  const KvShape& shape = params.cache.shape;
  const int rows = params.q.rows;
  const int64_t heads = params.q_heads;
  QUIRE_RETURN_IF_ERROR(
      CheckInput("q", params.q, rows, heads * shape.head_dim, rules));
  QUIRE_RETURN_IF_ERROR(
      CheckOutput("out", params.out, rows, heads * shape.value_dim(), rules));
  QUIRE_RETURN_IF_ERROR(CheckLse("lse", params.lse, rows, params.q_heads));
  QUIRE_RETURN_IF_ERROR(
      CheckAligned("alibi_slopes", params.alibi_slopes, sizeof(float)));
  QUIRE_RETURN_IF_ERROR(CheckAligned("sinks", params.sinks, sizeof(float)));
  if (params.mask.bits != nullptr) {
    QUIRE_RETURN_IF_ERROR(
        CheckStride("mask_stride", params.mask.stride, rows, 0, 1));
  }
  if (params.new_k.empty() && params.new_v.empty()) return absl::OkStatus();
  return CheckNewTokens(params.Append(), rows, rules);
}

absl::Status CheckAppendKv(const AppendKvParams& params,
                           const AttentionRules& rules) {
  QUIRE_RETURN_IF_ERROR(CheckCache(params.cache, rules));
  return CheckNewTokens(params, params.k.rows, rules);
}

absl::Status CheckMergeStates(const MergeStatesParams& params,
                              const AttentionRules& rules) {
  const int rows = params.a.out.rows;
  const int cols = params.a.out.cols;
  if (params.heads < 1 || cols < 1 || cols % params.heads != 0) {
    return InvalidArgument("a has {} columns, which do not make {} heads", cols,
                           params.heads);
  }
  QUIRE_RETURN_IF_ERROR(
      CheckMultiple("a head's size", cols / params.heads, rules.multiple));
  if (params.a.lse.empty() != params.b.lse.empty() ||
      (params.a.lse.empty() && !params.merged.lse.empty())) {
    return InvalidArgument(
        "a_lse and b_lse must both be given, unless there is no lse at all");
  }
  QUIRE_RETURN_IF_ERROR(CheckOutput("a", params.a.out, rows, cols, rules));
  QUIRE_RETURN_IF_ERROR(CheckOutput("b", params.b.out, rows, cols, rules));
  QUIRE_RETURN_IF_ERROR(
      CheckOutput("out", params.merged.out, rows, cols, rules));
  QUIRE_RETURN_IF_ERROR(CheckLse("a_lse", params.a.lse, rows, params.heads));
  QUIRE_RETURN_IF_ERROR(CheckLse("b_lse", params.b.lse, rows, params.heads));
  return CheckLse("lse", params.merged.lse, rows, params.heads);
}

}  // namespace quire::kernels
