#include "tests/kernels/variants/random_case.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <random>
#include <utility>

#include "common/rounding.h"
#include "fmt/format.h"

namespace quire::kernels {
namespace {

// What a sequence may cost, to keep the emulator and the sanitizers quick.
constexpr int kMaxKeyElements = 60000;
constexpr int kMaxProducts = 1500000;

class CaseDrawer {
 public:
  CaseDrawer(uint32_t seed, const AttentionRules& rules)
      : rules_(rules),
        // Each number type gets cases of its own.
        random_(seed * 4 + static_cast<int>(rules.activation)),
        test_{.seed = seed} {}

  VariantCase Draw() && {
    DrawTypes();
    DrawShape();
    DrawVariants();
    const int count = Pick({1, 2, 3, 4});
    for (int seq = 0; seq < count; ++seq) DrawSequence(seq == 0);
    std::swap(test_.sequences[0], test_.sequences[Below(count)]);
    DrawRopeOffsets();
    DrawLayout();
    return std::move(test_);
  }

  VariantCase DrawWithPrefixes() && {
    DrawTypes();
    DrawShape();
    if (shape_.latent()) shape_.latent_dim = 16;
    shape_.head_dim = shape_.latent_dim + 16;
    DrawVariants();
    params_.batch.only_decodes = false;
    const int count = Pick({3, 5, 8});
    for (int seq = 0; seq < count; ++seq) DrawRelative(seq);
    if (params_.window_left != kNoWindow && Chance(60)) {
      // The narrowest that leaves some sequence all its keys.
      const VariantSequence& sequence = test_.sequences[Below(count)];
      params_.window_left = std::max(sequence.kv_len - sequence.q_len, 0);
    }
    DrawRopeOffsets();
    DrawLayout();
    return std::move(test_);
  }

 private:
  // The standard distributions differ between libraries.
  int Below(int end) { return random_() % end; }
  bool Chance(int percent) { return Below(100) < percent; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  std::vector<float> Values(int count, float scale) {
    std::vector<float> values(count);
    for (float& value : values) value = (Below(257) - 128) * scale / 128;
    return values;
  }

  int Multiple() const {
    return shape_.dtype == DType::kFp8 ? rules_.fp8_multiple : rules_.multiple;
  }

  void DrawTypes() {
    const auto any_type = [this] {
      return rules_.any_cache_type
                 ? Pick({DType::kF32, DType::kF32, DType::kF16, DType::kBf16})
                 : rules_.activation;
    };
    test_.product_dtype = any_type();
    shape_.dtype = Chance(50) ? test_.product_dtype : any_type();
    if (Chance(30)) {
      shape_.dtype = DType::kFp8;
      // The smallest makes some values saturate, and the largest subnormal.
      params_.cache.k_scale = Pick({1.0F, 0.37F, 1.0F / 300, 1.0F / 500});
      params_.cache.v_scale = Pick({1.0F, 2.5F, 0.011F, 1.0F / 500});
    }
    test_.f32_out = Chance(50);
    test_.threads = Pick({1, 2, 3});
  }

  void DrawShape() {
    if (Chance(35)) {
      params_.rope.pairs =
          Pick({RopePairs::kHalfSplit, RopePairs::kInterleaved});
    }
    const int rope_multiple = params_.rope.enabled() ? rules_.rope_multiple : 1;
    const auto fit = [&](int size) {
      return RoundUp(RoundUp(size, Multiple()), rope_multiple);
    };
    if (Chance(30)) {
      const auto [latent, rotary] = Pick<std::pair<int, int>>(
          {{512, 64}, {512, 64}, {256, 32}, {128, 64}, {32, 16}, {21, 6}});
      shape_.kv_heads = 1;
      shape_.latent_dim = RoundUp(latent, Multiple());
      shape_.head_dim = shape_.latent_dim + fit(rotary);
      params_.cache.v_scale = params_.cache.k_scale;
      params_.q_heads = Pick({1, 4, 16, 20});
    } else {
      shape_.kv_heads = Pick({1, 1, 2, 3});
      shape_.head_dim = fit(Pick({7, 16, 32, 40, 64, 64, 80, 96, 128, 256}));
      params_.q_heads = shape_.kv_heads * Pick({1, 2, 3, 4, 7, 8, 17});
    }
    shape_.block_size = Pick({1, 5, 16, 16, 24, 32, 64, 256});
  }

  void DrawVariants() {
    // With uniform q and k, q . k has a deviation of sqrt(head_dim) / 3.
    params_.scale = Pick({1.0F, 0.7F}) * 3 * kLogitSpread /
                    (kQueryScale * std::sqrt(shape_.head_dim));
    params_.causal = !Chance(35);
    if (Chance(35)) params_.window_left = Pick({0, 3, 16, 41, 130, 600});
    if (Chance(35)) params_.soft_cap = Pick({1.5F, 5.0F, 30.0F});
    params_.sigmoid = Chance(25);
    if (params_.sigmoid) params_.sigmoid_bias = Pick({0.0F, -3.0F, 1.5F});
    const bool alibi = Chance(35);
    const bool sinks = !params_.sigmoid && Chance(45);
    for (int head = 0; head < params_.q_heads; ++head) {
      if (alibi) test_.alibi_slopes.push_back(0.3F / (1 << Below(9)));
      if (!sinks) continue;
      // Some outweigh every key, and would overflow an exp() of their own.
      test_.sinks.push_back(Chance(80) ? Below(90) / 10.0F - 2
                                       : Pick({-INFINITY, -100.0F, 100.0F}));
    }
    test_.masked = Chance(35);
    test_.wants_lse = !params_.sigmoid && Chance(65);
    test_.appends = Chance(35);
    params_.batch.only_decodes = Chance(15);
  }

  int DrawKvLen() {
    const int block = shape_.block_size;
    // Past a split of every back end, whatever it costs.
    if (Chance(15)) return 513 + Below(shape_.head_dim > 64 ? 60 : 700);
    const int length = Pick({1, 2, block, block + 1, 64, 65, 256, 257,
                             1 + Below(40), 1 + Below(150), 1 + Below(400)});
    return std::min(length,
                    kMaxKeyElements / (shape_.kv_heads * shape_.head_dim));
  }

  int DrawQLen(int kv_len) {
    if (params_.batch.only_decodes) return 1;
    const int length = Pick({1, 1, 2, 5, 1 + Below(70), kv_len, kv_len + 3});
    const int affordable = kMaxProducts / (std::max(kv_len, 32) *
                                           params_.q_heads * shape_.head_dim);
    return std::min({length, std::max(affordable, 2),
                     test_.appends && kv_len > 0 ? kv_len : length});
  }

  // One that is not `ordinary` may be padding, or have no query.
  void DrawSequence(bool ordinary) {
    VariantSequence& sequence = test_.sequences.emplace_back();
    sequence.kv_len = !ordinary && Chance(15) ? 0 : DrawKvLen();
    sequence.q_len =
        !ordinary && Chance(12) ? 0 : std::max(DrawQLen(sequence.kv_len), 1);
    DrawContents(sequence);
  }

  // Sequences 0 and 3 have no parent.
  void DrawRelative(int seq) {
    VariantSequence& sequence = test_.sequences.emplace_back();
    sequence.q_len = Pick({1, 1, 1, 1, 2, 5, 23});
    const bool founder = seq == 0 || seq == 3;
    if (!founder) sequence.parent = Below(seq);
    const VariantSequence& parent = test_.sequences[sequence.parent];
    if (!founder) {
      sequence.shared_tokens =
          std::min(Pick({40, 150, 256, 300, 512, 1000}),
                   parent.kv_len - (test_.appends ? parent.q_len : 0));
    }
    // Its queries may lie within the shared tokens.
    sequence.kv_len = founder ? 250 + Below(400)
                              : sequence.shared_tokens +
                                    (test_.appends ? sequence.q_len : 0) +
                                    Pick({0, 1, Below(40), Below(300)});
    DrawContents(sequence);
    const int count =
        sequence.shared_tokens * shape_.kv_heads * shape_.head_dim;
    std::copy_n(parent.k.begin(), count, sequence.k.begin());
    if (!shape_.latent()) {
      std::copy_n(parent.v.begin(), count, sequence.v.begin());
    }
  }

  void DrawContents(VariantSequence& sequence) {
    sequence.q =
        Values(sequence.q_len * params_.q_heads * shape_.head_dim, kQueryScale);
    sequence.k = Values(sequence.kv_len * shape_.kv_heads * shape_.head_dim, 1);
    if (!shape_.latent()) sequence.v = Values(sequence.k.size(), 1);
    for (int i = 0; test_.masked && i < sequence.q_len; ++i) {
      // Some rows see nothing, and some nothing in whole tiles or splits.
      const int percent = Pick({0, 3, 50, 50, 50, 90});
      const int first = Chance(25) ? Below(sequence.kv_len + 1) : 0;
      for (int j = 0; j < sequence.kv_len; ++j) {
        sequence.keeps.push_back(j >= first && Chance(percent) ? 1 : 0);
      }
    }
  }

  void DrawRopeOffsets() {
    if (!params_.rope.enabled()) return;
    params_.rope.theta = Pick({100.0F, 10000.0F, 500000.0F});
    params_.rope.scale = Pick({1.0F, 1.0F, 2.5F});
    for (auto* offsets : {&test_.q_offsets, &test_.k_offsets}) {
      if (Chance(30)) continue;
      for (size_t seq = 0; seq < test_.sequences.size(); ++seq) {
        offsets->push_back(Pick({Below(20), -Below(20), Below(2000)}));
      }
    }
  }

  void DrawLayout() {
    test_.layout =
        Pick({Layout::kBackendsOwn, Layout::kBackendsOwn, Layout::kTokenMajor,
              Layout::kHeadMajor, Layout::kUnpaged});
    if (test_.layout == Layout::kUnpaged) {
      shape_.block_size = 1;
      for (const VariantSequence& sequence : test_.sequences) {
        shape_.block_size = std::max(shape_.block_size, sequence.kv_len);
      }
    }
    test_.rotary_keys_apart =
        shape_.latent() && test_.layout != Layout::kBackendsOwn && Chance(50);
    test_.filled_by_rope_store = !shape_.latent() && Chance(40);
    test_.gap = Chance(50) ? Multiple() : 0;
  }

  static constexpr float kQueryScale = 4;

  AttentionRules rules_;
  std::mt19937 random_;
  VariantCase test_;
  AttentionParams& params_ = test_.settings;
  KvShape& shape_ = params_.cache.shape;
};

std::vector<std::string> Held(
    std::initializer_list<std::pair<const char*, bool>> properties) {
  std::vector<std::string> names;
  for (const auto& [name, holds] : properties) {
    if (holds) names.emplace_back(name);
  }
  return names;
}

}  // namespace

VariantCase DrawCase(uint32_t seed, const AttentionRules& rules) {
  return CaseDrawer(seed, rules).Draw();
}

VariantCase DrawCaseWithPrefixes(uint32_t seed, const AttentionRules& rules) {
  return CaseDrawer(seed, rules).DrawWithPrefixes();
}

std::vector<std::string> VariantsOf(const VariantCase& test) {
  const AttentionParams& params = test.settings;
  return Held({{"non-causal", !params.causal},
               {"window", params.window_left != kNoWindow},
               {"soft cap", params.soft_cap != 0},
               {"alibi", !test.alibi_slopes.empty()},
               {"sinks", !test.sinks.empty()},
               {"mask", test.masked},
               {"sigmoid", params.sigmoid},
               {"rope", params.rope.enabled()},
               {"fp8", test.shape().dtype == DType::kFp8},
               {"latent", test.shape().latent()},
               {"lse", test.wants_lse},
               {"append", test.appends}});
}

std::vector<std::string> TraitsOf(const VariantCase& test) {
  const auto any = [&](auto holds) {
    return std::any_of(test.sequences.begin(), test.sequences.end(),
                       [&](const auto& s) { return holds(s.q_len, s.kv_len); });
  };
  const RopePairs pairs = test.settings.rope.pairs;
  return Held(
      {{"own layout", test.layout == Layout::kBackendsOwn},
       {"token-major", test.layout == Layout::kTokenMajor},
       {"head-major", test.layout == Layout::kHeadMajor},
       {"unpaged", test.layout == Layout::kUnpaged},
       {"rotary keys apart", test.rotary_keys_apart},
       {"latent 512", test.shape().latent_dim == kMaxLatentDim},
       {"half-split", pairs == RopePairs::kHalfSplit},
       {"interleaved", pairs == RopePairs::kInterleaved},
       {"rope store", test.filled_by_rope_store},
       {"f32 out", test.f32_out},
       {"only decodes", test.settings.batch.only_decodes},
       {"padding", any([](int q, int kv) { return q > 0 && kv == 0; })},
       {"no query", any([](int q, int /*kv*/) { return q == 0; })},
       {"more queries than keys",
        any([](int q, int kv) { return q > kv && kv > 0; })},
       {"long decode", any([](int q, int kv) { return q == 1 && kv > 512; })},
       {"long prefill", any([](int q, int kv) { return q > 1 && kv > 512; })}});
}

std::string Describe(const VariantCase& test) {
  const AttentionParams& params = test.settings;
  const KvShape& shape = test.shape();
  std::vector<std::string> lengths;
  lengths.reserve(test.sequences.size());
  for (const VariantSequence& sequence : test.sequences) {
    lengths.push_back(fmt::format("{}/{}", sequence.q_len, sequence.kv_len));
  }
  return fmt::format(
      "QUIRE_ATTENTION_SEED={}: {}; {}\n"
      "  q/kv lengths {}; heads {}/{} of {} (latent {}); blocks of {}; gap {}\n"
      "  {} products, {} cache (scales {}, {}); {} threads; window {}, cap {}, "
      "bias {}; theta {} over {}, offsets [{}] and [{}]",
      test.seed, fmt::join(VariantsOf(test), ", "),
      fmt::join(TraitsOf(test), ", "), fmt::join(lengths, " "), params.q_heads,
      shape.kv_heads, shape.head_dim, shape.latent_dim, shape.block_size,
      test.gap, NameOf(test.product_dtype), NameOf(shape.dtype),
      params.cache.k_scale, params.cache.v_scale, test.threads,
      params.window_left, params.soft_cap, params.sigmoid_bias,
      params.rope.theta, params.rope.scale, fmt::join(test.q_offsets, " "),
      fmt::join(test.k_offsets, " "));
}

}  // namespace quire::kernels
