// libquire_attention: paged attention on the CPU and on CUDA, for C99 and
// anything that can call it. docs/use/attention-library.md is the manual.
//
// A struct that starts with `struct_size` may grow in later versions. Fill it
// with zeros, which are the defaults, and set that field to its sizeof.
//
// Matrices and caches are in the device's memory, and stay the caller's.
// Lengths, tables and slots are in host memory: they are checked and copied.

#ifndef QUIRE_ATTENTION_H_
#define QUIRE_ATTENTION_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Incremented when something is added. Nothing is ever changed or removed.
#define QUIRE_ATTENTION_API_VERSION 1

// Returns the API version of the library that is loaded.
int32_t quire_attention_api_version(void);

// Errors.

typedef int32_t QuireStatus;
enum {
  QUIRE_OK = 0,
  QUIRE_INVALID_ARGUMENT = 1,  // No operand was written.
  QUIRE_UNAVAILABLE = 2,       // No such device, driver or CUDA module.
  QUIRE_OUT_OF_MEMORY = 3,     // Out of memory or of threads.
  QUIRE_FAILED = 4             // The device failed.
};

// Describes this thread's last failure. The text is valid until its next one.
const char* quire_attention_last_error(void);

// Operands.

enum {
  QUIRE_F32 = 1,
  QUIRE_F16 = 2,
  QUIRE_BF16 = 3,
  QUIRE_FP8 = 4,  // e4m3 with no infinities; for caches.
  QUIRE_U8 = 5    // For masks.
};

// A row-major matrix. One whose fields are all zero is absent.
typedef struct QuireMatrix {
  void* data;
  int32_t dtype;
  int32_t rows;
  int32_t cols;
  int64_t stride;  // Elements from one row to the next.
} QuireMatrix;

typedef struct QuireKvShape {
  int32_t dtype;
  int32_t block_size;
  int32_t kv_heads;
  int32_t head_dim;  // The size of a query and of a key.
  // Above 0 for MLA: a key is this many latent elements, which are also its
  // value, and then a rotary key. There is one kv-head.
  int32_t latent_dim;
} QuireKvShape;

// K and V, each [num_blocks, block_size, kv_heads, head_dim], with the same
// strides, which count elements.
typedef struct QuireKvCache {
  size_t struct_size;
  QuireKvShape shape;
  int32_t num_blocks;
  void* keys;    // For MLA, the latent rows.
  void* values;  // For MLA, null.
  int64_t block_stride;
  int64_t token_stride;
  int64_t head_stride;
  // For MLA. If it is null, each rotary key follows its latent row.
  void* rotary_keys;
  int64_t rotary_block_stride;
  int64_t rotary_token_stride;
  // For FP8: an element's value is the stored number times its scale. 0 means
  // 1, except that under MLA a v_scale of 0 means k_scale.
  float k_scale;
  float v_scale;
} QuireKvCache;

// Contexts. Calls on one context and its plans are serialised, and take effect
// in the order in which they were made.

enum { QUIRE_CPU = 0, QUIRE_CUDA = 1, QUIRE_REFERENCE = 2 };

typedef struct QuireContextOptions {
  size_t struct_size;
  int32_t device;
  // The type that q and the attention weights are rounded to in products. By
  // default F32 on the CPU and BF16 on CUDA, where q, k and v must have it too.
  int32_t dtype;
  int32_t threads;  // CPU threads; by default, one per usable core.
  // Creating the context makes this the calling thread's current device, as it
  // must be for every later call.
  int32_t cuda_device;
  void* cuda_stream;  // A cudaStream_t; by default, the default stream.
  // The path of libquire_cuda.so; by default, beside this library.
  const char* cuda_module;
} QuireContextOptions;

typedef struct QuireContext QuireContext;

// `options` may be null.
QuireStatus quire_attention_context_create(const QuireContextOptions* options,
                                           QuireContext** context);
// Destroys the handle; the context's plans stay usable. Null is ignored.
void quire_attention_context_destroy(QuireContext* context);

// On CUDA, run, append and merge only queue work. This waits for it, and
// reports its failures.
QuireStatus quire_attention_wait(QuireContext* context);

// Plans. A plan holds one validated batch, for any number of layers to use.

// Query row i of a sequence is at position p = i + kv_len - q_len.
typedef struct QuireBatch {
  size_t struct_size;
  QuireKvShape shape;
  int32_t q_heads;  // A multiple of kv_heads.
  int32_t num_seqs;
  int32_t table_width;
  // [num_seqs + 1], from 0: sequence s has rows [q_starts[s], q_starts[s + 1]).
  const int32_t* q_starts;
  // [num_seqs], counting the queries' own tokens. A sequence of length 0 is
  // padding, whose rows are left alone.
  const int32_t* kv_lens;
  // [num_seqs, table_width]. Entries past a sequence's length or before its
  // window are ignored, and so may be -1. If it is null the cache is unpaged:
  // sequence s is block s.
  const int32_t* block_tables;
  // [num_seqs], or null for zeros. Fused RoPE adds them to positions.
  const int32_t* rope_q_offsets;
  const int32_t* rope_k_offsets;
  int32_t non_causal;      // If 0, a query sees keys j <= p.
  int32_t sliding_window;  // If not 0, it sees keys j > p - sliding_window.
} QuireBatch;

typedef struct QuirePlan QuirePlan;

QuireStatus quire_attention_plan_create(QuireContext* context,
                                        QuirePlan** plan);
// Null is ignored.
void quire_attention_plan_destroy(QuirePlan* plan);

// Replaces the plan's batch, reusing its memory. A failure leaves it no batch.
QuireStatus quire_attention_plan(QuirePlan* plan, const QuireBatch* batch);

// Attention.

enum {
  QUIRE_ROPE_NONE = 0,
  QUIRE_ROPE_HALF_SPLIT = 1,
  QUIRE_ROPE_INTERLEAVED = 2
};

typedef struct QuireRun {
  size_t struct_size;
  const QuireKvCache* cache;
  QuireMatrix q;    // [tokens, q_heads * head_dim]
  QuireMatrix out;  // As q; for MLA, [tokens, q_heads * latent_dim].

  // All that follows is optional.
  QuireMatrix lse;  // [tokens, q_heads], F32: the log of the softmax's total.
  // [tokens, kv_heads * head_dim]: new keys and values, which are stored at the
  // queries' positions before attending. MLA has no v.
  QuireMatrix k;
  QuireMatrix v;
  QuireMatrix alibi_slopes;  // [1, q_heads], F32
  QuireMatrix sinks;         // [1, q_heads], F32
  // [tokens, at least ceil(longest kv_len / 8)], U8. Bit j % 8 of a row's byte
  // j / 8 keeps key j, if causality and the window do too.
  QuireMatrix mask;
  float scale;  // By default 1 / sqrt(head_dim).
  float soft_cap;
  int32_t sigmoid;  // If not 0, weights are sigmoid(logit + sigmoid_bias).
  float sigmoid_bias;
  int32_t rope;      // Rotates q, and the cache's keys as they are read.
  float rope_theta;  // By default 10000.
  float rope_scale;  // Divides positions. By default 1.
  int32_t reserved;  // Must be 0.
} QuireRun;

QuireStatus quire_attention_run(QuirePlan* plan, const QuireRun* run);

// Stores tokens in given slots.

typedef struct QuireAppend {
  size_t struct_size;
  const QuireKvCache* cache;
  QuireMatrix k;  // [tokens, kv_heads * head_dim]
  QuireMatrix v;  // As k; MLA has none.
  // [tokens]: block * block_size + offset, all different, or -1 to skip a row.
  const int64_t* slots;
} QuireAppend;

QuireStatus quire_attention_append(QuireContext* context,
                                   const QuireAppend* append);

// Merges the results for two disjoint sets of keys into that for their union.

typedef struct QuireMerge {
  size_t struct_size;
  int32_t heads;
  int32_t reserved;   // Must be 0.
  QuireMatrix a;      // [tokens, heads * size]
  QuireMatrix a_lse;  // [tokens, heads], F32. Sigmoid attention has none.
  QuireMatrix b;
  QuireMatrix b_lse;
  QuireMatrix out;  // May be `a` or `b`.
  QuireMatrix lse;  // Optional; may be `a_lse` or `b_lse`.
} QuireMerge;

QuireStatus quire_attention_merge(QuireContext* context,
                                  const QuireMerge* merge);

// Page lists in compressed sparse row form, as FlashInfer takes them.

typedef struct QuirePageLists {
  size_t struct_size;
  int32_t num_seqs;
  int32_t block_size;
  int32_t num_indices;
  int32_t table_width;  // Of `block_tables`; fits the longest list.
  // [num_seqs + 1]: sequence s has indices [indptr[s], indptr[s + 1]).
  const int32_t* indptr;
  const int32_t* indices;  // [num_indices]
  // [num_seqs], from 1 to block_size. Ignored for a list with no page.
  const int32_t* last_page_lens;
} QuirePageLists;

// Fills `block_tables`, [num_seqs, table_width] padded with -1, and `kv_lens`.
QuireStatus quire_attention_tables_from_csr(const QuirePageLists* lists,
                                            int32_t* block_tables,
                                            int32_t* kv_lens);

#ifdef __cplusplus
}
#endif

#endif  // QUIRE_ATTENTION_H_
