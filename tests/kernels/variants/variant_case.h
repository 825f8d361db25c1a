// One attention call with any variants, held on the host so that it can be run
// on every back end.

#ifndef QUIRE_TESTS_KERNELS_VARIANTS_VARIANT_CASE_H_
#define QUIRE_TESTS_KERNELS_VARIANTS_VARIANT_CASE_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "tests/support/backend_test.h"

namespace quire::kernels {

enum class Layout : uint8_t { kBackendsOwn, kTokenMajor, kHeadMajor, kUnpaged };

struct VariantSequence {
  int q_len = 0;
  int kv_len = 0;
  std::vector<float> q;     // [q_len, q_heads * head_dim]
  std::vector<float> k;     // [kv_len, kv_heads * head_dim]
  std::vector<float> v;     // Likewise; not used with a latent cache.
  std::vector<char> keeps;  // [q_len, kv_len], if the case is `masked`.
  // Its first `shared_tokens` keys and values equal those of this earlier one.
  int parent = 0;
  int shared_tokens = 0;
};

struct VariantCase {
  uint32_t seed = 0;  // Also shuffles the blocks.
  std::vector<VariantSequence> sequences;

  // Of the call's parameters, all that is not in memory.
  AttentionParams settings;
  const KvShape& shape() const { return settings.cache.shape; }

  std::vector<float> alibi_slopes;
  std::vector<float> sinks;
  std::vector<int32_t> q_offsets;
  std::vector<int32_t> k_offsets;
  bool masked = false;
  bool wants_lse = false;
  bool appends = false;  // The call itself stores the queries' tokens.
  // Whether sequences hold their parents' blocks, or copies.
  bool shares_blocks = false;

  DType product_dtype = DType::kF32;
  bool f32_out = true;
  int threads = 1;
  Layout layout = Layout::kTokenMajor;
  bool rotary_keys_apart = false;
  bool filled_by_rope_store = false;  // Or by AppendKv().
  int gap = 0;  // Unused elements after each row of every operand.
};

// What outputs hold before the call.
inline constexpr float kUntouched = 123;

struct VariantResult {
  std::vector<float> out;  // With the gaps.
  std::vector<float> lse;
  std::vector<uint8_t> pool;  // Empty for Layout::kBackendsOwn.
};

// Takes the place of the back end's PlanAttention() and Attention().
using Attend = std::function<void(const AttentionParams&)>;

// Stores the live tokens in shuffled blocks of a pool full of NaN, and attends.
// Table entries without a live token are -1, and gaps and padding rows are NaN.
VariantResult RunCase(TestDevice& device, const VariantCase& test,
                      const Attend& attend = nullptr);

// In fp64, with an f32 output.
VariantResult RunOnReference(VariantCase test);

}  // namespace quire::kernels

#endif  // QUIRE_TESTS_KERNELS_VARIANTS_VARIANT_CASE_H_
