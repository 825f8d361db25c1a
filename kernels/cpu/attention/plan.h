// Cuts an attention call into tasks for threads, and groups the queries that
// read the same blocks. Neither choice affects the result's bits.

#ifndef QUIRE_KERNELS_CPU_ATTENTION_PLAN_H_
#define QUIRE_KERNELS_CPU_ATTENTION_PLAN_H_

#include <cstdint>
#include <span>
#include <vector>

#include "common/rounding.h"
#include "kernels/attention_params.h"
#include "kernels/cpu/attention/kv_split.h"
#include "kernels/cpu/attention/sharing.h"

namespace quire::kernels {

// A query tile is this many queries, whose sums stay in registers together.
inline constexpr int kQueryTileRows = 6;
inline constexpr int kMaxTaskRows = 32 * kQueryTileRows;

// One query head of one token.
struct Query {
  int seq = 0;
  int token = 0;  // The row of `q` and `out`.
  int head = 0;
  int position = 0;
  KeyRange visible;
};

// Some rows (queries) of a task, over one split that is loaded once for them
// all. A pass yields a softmax state for each row.
struct AttentionPass {
  int seq = 0;  // Any of the rows' sequences, which share these blocks.
  int first_row = 0;
  int rows = 0;
  KeyRange keys;
  // The keys before this are in the same blocks as those of the previous pass.
  int first_new_key = 0;

  int split() const { return keys.begin / kKvSplit; }
};

// One thread's unit of work, for one kv-head: either some of one sequence's
// queries, or all the queries of several sequences that share blocks.
struct AttentionTask {
  static constexpr int64_t kWhole = -1;

  int kv_head = 0;
  int first_query = 0;
  int rows = 0;
  int first_pass = 0;  // The passes are in the order of their splits.
  int end_pass = 0;
  // A long task is cut into pieces, each with some of its passes. A piece saves
  // its states from this index on, for a merge to finish. Otherwise kWhole.
  int64_t first_state = kWhole;
};

inline KvSplit SplitOf(const AttentionBatch& batch, const AttentionTask& task,
                       int seq, KeyRange keys) {
  return {batch.block_tables + seq * batch.block_table_stride, task.kv_head,
          keys};
}

struct AttentionPlan {
  std::span<const AttentionPass> PassesOf(const AttentionTask& task) const {
    return {passes.data() + task.first_pass, passes.data() + task.end_pass};
  }

  Query QueryOf(const AttentionTask& task, int row) const {
    Query query = queries[task.first_query + row];
    query.head += task.kv_head * group_size;
    return query;
  }

  bool JoinsSequences(const AttentionTask& task) const {
    return queries[task.first_query].seq !=
           queries[task.first_query + task.rows - 1].seq;
  }

  int group_size = 0;  // Query heads per kv-head.
  // All kv-heads share these two lists. Heads are numbered as for kv-head 0.
  std::vector<Query> queries;
  std::vector<AttentionPass> passes;
  std::vector<AttentionTask> tasks;
  // One entry per task that was cut into pieces. These run after `tasks`.
  std::vector<AttentionTask> merges;
};

// Plans attention calls. Finding shared blocks needs the block tables, which
// Operations::PlanAttention() may not read, so every Attention() call plans. If
// the batch is unchanged, as in a step's later layers, that costs only a
// comparison.
class AttentionPlanner {
 public:
  // Returns a plan, valid until the next call, that saves at most `max_states`.
  const AttentionPlan& Plan(const AttentionParams& params, int threads,
                            int64_t max_states);

  int64_t plans_made() const { return plans_made_; }

 private:
  // Rows of a task that belong to one sequence.
  struct Member {
    SharingSequence sequence;
    int first_row = 0;
    int rows = 0;
    KeyRange keys;
  };

  bool InputsChanged(const AttentionParams& params, int threads,
                     int64_t max_states);
  void MakeWholeTasks(const AttentionParams& params);
  void AddMember(const AttentionParams& params, SharingSequence sequence,
                 int first_row, int rows);
  void EndWholeTask();
  void SpreadOverHeads(int kv_heads, int threads, int64_t max_states);
  void AddJoined(AttentionTask whole, int kv_heads, int threads,
                 int64_t fair_share, int64_t& saved);
  void AddPieces(AttentionTask whole, int first_head, int end_head,
                 int64_t fair_share, int64_t& saved);

  AttentionPlan plan_;
  int64_t plans_made_ = 0;
  std::vector<int32_t> planned_inputs_;

  // Working memory.
  std::vector<int32_t> inputs_;
  std::vector<SharingSequence> sequences_;
  std::vector<Member> members_;
  std::vector<AttentionTask> whole_tasks_;  // Uncut tasks, for kv-head 0.
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_PLAN_H_
