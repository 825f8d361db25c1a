#include "kernels/cpu/attention/plan.h"

#include <algorithm>
#include <utility>

namespace quire::kernels {
namespace {

// With this many tasks per thread, waiting for the last one costs little.
constexpr int kTasksPerThread = 8;
// Short pieces let the heads of a block be read soon after each other, while
// the block's pages are still in the TLB.
constexpr int kMaxSplitsPerPiece = 4;
// Reading a key from memory takes about as long as this many rows' arithmetic.
constexpr int kRowsPerRead = 16;
// A sequence with more rows is compute-bound, so sharing would not help it.
constexpr int kMaxSharingRows = kMaxTaskRows / 4;

int64_t CostOf(std::span<const AttentionPass> passes) {
  int64_t cost = 0;
  for (const AttentionPass& pass : passes) {
    cost += std::max(pass.rows * (pass.keys.end - pass.keys.begin),
                     kRowsPerRead * (pass.keys.end - pass.first_new_key));
  }
  return cost;
}

int64_t StatesOf(std::span<const AttentionPass> passes) {
  int64_t states = 0;
  for (const AttentionPass& pass : passes) states += pass.rows;
  return states;
}

}  // namespace

const AttentionPlan& AttentionPlanner::Plan(const AttentionParams& params,
                                            int threads, int64_t max_states) {
  if (!InputsChanged(params, threads, max_states)) return plan_;
  planned_inputs_.clear();  // Keeps a stale plan from matching if this throws.
  plan_.group_size = params.q_heads / params.cache.shape.kv_heads;
  MakeWholeTasks(params);
  SpreadOverHeads(params.cache.shape.kv_heads, threads, max_states);
  std::swap(inputs_, planned_inputs_);
  ++plans_made_;
  return plan_;
}

// Lists in `inputs_` all that a plan depends on, and compares it with the last.
bool AttentionPlanner::InputsChanged(const AttentionParams& params, int threads,
                                     int64_t max_states) {
  const AttentionBatch& batch = params.batch;
  const KvShape& shape = params.cache.shape;
  inputs_ = {threads,        static_cast<int32_t>(max_states),
             params.q_heads, shape.kv_heads,
             params.causal,  params.window_left,
             batch.num_seqs, shape.block_size};
  for (int seq = 0; seq < batch.num_seqs; ++seq) {
    const auto blocks = SharableBlocks(params, seq);
    inputs_.insert(inputs_.end(),
                   {batch.q_starts[seq], batch.q_starts[seq + 1],
                    batch.kv_lens[seq], static_cast<int32_t>(blocks.size())});
    inputs_.insert(inputs_.end(), blocks.begin(), blocks.end());
  }
  return inputs_ != planned_inputs_;
}

void AttentionPlanner::MakeWholeTasks(const AttentionParams& params) {
  plan_.queries.clear();
  plan_.passes.clear();
  members_.clear();
  whole_tasks_.clear();
  ListBySharing(params, kMaxSharingRows / plan_.group_size, sequences_);
  const int32_t* q_starts = params.batch.q_starts;
  for (const SharingSequence sequence : sequences_) {
    const int rows = (q_starts[sequence.seq + 1] - q_starts[sequence.seq]) *
                     plan_.group_size;
    // Divide the rows evenly among tasks, in whole query tiles.
    const int share =
        RoundUp(DivideUp(rows, DivideUp(rows, kMaxTaskRows)), kQueryTileRows);
    for (int row = 0; row < rows; row += share) {
      const bool joins =
          sequence.shared_keys > 0 &&
          members_.back().first_row + members_.back().rows + rows <=
              kMaxTaskRows;
      if (!joins) EndWholeTask();
      AddMember(params, sequence, row, std::min(share, rows - row));
    }
  }
  EndWholeTask();
}

// A sequence's rows are numbered by token, then head.
void AttentionPlanner::AddMember(const AttentionParams& params,
                                 SharingSequence sequence, int first_row,
                                 int rows) {
  const int kv_len = params.batch.kv_lens[sequence.seq];
  const int32_t* q_starts = params.batch.q_starts + sequence.seq;
  for (int row = first_row; row < first_row + rows; ++row) {
    const int token = q_starts[0] + row / plan_.group_size;
    const int position = kv_len - (q_starts[1] - token);
    plan_.queries.push_back(
        {.seq = sequence.seq,
         .token = token,
         .head = row % plan_.group_size,
         .position = position,
         .visible = {FirstVisibleKey(params, position),
                     params.causal ? std::max(position + 1, 0) : kv_len}});
  }
  Member member{.sequence = {sequence.seq},
                .rows = rows,
                .keys = {plan_.queries.end()[-rows].visible.begin,
                         plan_.queries.back().visible.end}};
  if (!members_.empty()) {
    member.sequence = sequence;
    member.first_row = members_.back().first_row + members_.back().rows;
  }
  members_.push_back(member);
}

// Turns the members collected so far into a task.
void AttentionPlanner::EndWholeTask() {
  if (members_.empty()) return;
  std::vector<AttentionPass>& passes = plan_.passes;
  AttentionTask whole{.rows = members_.back().first_row + members_.back().rows};
  whole.first_query = std::ssize(plan_.queries) - whole.rows;
  whole.first_pass = std::ssize(passes);
  int end = 0;
  for (const Member& member : members_) end = std::max(end, member.keys.end);
  for (int split = members_.front().keys.begin / kKvSplit;
       split < DivideUp(end, kKvSplit); ++split) {
    for (const Member& member : members_) {
      const KeyRange keys = WithinSplit(split, member.keys);
      if (keys.empty()) continue;
      const int shared = member.sequence.shared_keys;
      if (shared / kKvSplit > split) {
        passes.back().rows += member.rows;
      } else {
        passes.push_back({member.sequence.seq, member.first_row, member.rows,
                          keys, std::max(keys.begin, shared)});
      }
    }
  }
  whole.end_pass = std::ssize(passes);
  whole_tasks_.push_back(whole);
  members_.clear();
}

void AttentionPlanner::SpreadOverHeads(int kv_heads, int threads,
                                       int64_t max_states) {
  plan_.tasks.clear();
  plan_.merges.clear();
  const int64_t total = kv_heads * CostOf(plan_.passes);
  const int64_t fair_share =
      threads == 1 ? total : total / (int64_t{threads} * kTasksPerThread);
  const auto seq_of = [&](const AttentionTask& task) {
    return plan_.queries[task.first_query].seq;
  };
  int64_t saved = 0;
  const auto is_cut = [&](const AttentionTask& whole) {
    const auto passes = plan_.PassesOf(whole);
    return passes.size() > 1 && CostOf(passes) > fair_share &&
           saved + kv_heads * StatesOf(passes) <= max_states;
  };
  for (auto first = whole_tasks_.begin(); first != whole_tasks_.end();) {
    if (is_cut(*first)) {
      if (plan_.JoinsSequences(*first)) {
        // Only its pieces can balance the threads, so make them small.
        AddJoined(*first, kv_heads, threads, fair_share / 2, saved);
      } else {
        AddPieces(*first, 0, kv_heads, fair_share, saved);
      }
      ++first;
      continue;
    }
    // Order a prompt's tasks by head, so that consecutive tasks read the same
    // keys.
    const auto end =
        std::find_if(first, whole_tasks_.end(), [&](const auto& whole) {
          return seq_of(whole) != seq_of(*first) || is_cut(whole);
        });
    for (int head = 0; head < kv_heads; ++head) {
      for (auto whole = first; whole != end; ++whole) {
        plan_.tasks.emplace_back(*whole).kv_head = head;
      }
    }
    first = end;
  }
}

// Adds a task that spans several sequences. Its shared splits are compute-bound
// and the rest memory-bound; going head by head gives each thread both kinds.
void AttentionPlanner::AddJoined(AttentionTask whole, int kv_heads, int threads,
                                 int64_t fair_share, int64_t& saved) {
  // Cutting it saves many states. If it is the only task, fewer will do: each
  // thread gets whole heads, and only the remaining heads are cut into pieces.
  const int each = whole_tasks_.size() == 1 ? kv_heads / threads : 0;
  std::vector<AttentionTask>& tasks = plan_.tasks;
  for (int head = each * threads; head < kv_heads; ++head) {
    AddPieces(whole, head, head + 1, fair_share, saved);
  }
  const int pieces = std::ssize(tasks);
  for (whole.kv_head = 0; whole.kv_head < each * threads; ++whole.kv_head) {
    const int thread = whole.kv_head / each;
    tasks.insert(tasks.begin() + pieces * thread / threads + whole.kv_head,
                 whole);
  }
}

// Cuts a task into pieces, ordered so that a piece's heads run consecutively.
void AttentionPlanner::AddPieces(AttentionTask whole, int first_head,
                                 int end_head, int64_t fair_share,
                                 int64_t& saved) {
  const auto passes = plan_.PassesOf(whole);
  const int64_t states = StatesOf(passes);
  AttentionTask piece = whole;
  piece.first_state = saved;
  while (piece.first_pass < whole.end_pass) {
    const int end_split =
        plan_.passes[piece.first_pass].split() + kMaxSplitsPerPiece;
    int64_t cost = 0;
    for (piece.end_pass = piece.first_pass; piece.end_pass < whole.end_pass;
         ++piece.end_pass) {
      const AttentionPass& pass = plan_.passes[piece.end_pass];
      cost += CostOf({&pass, 1});
      const bool full = cost > fair_share || pass.split() == end_split;
      if (full && piece.end_pass > piece.first_pass) break;
    }
    for (int head = first_head; head < end_head; ++head) {
      AttentionTask& task = plan_.tasks.emplace_back(piece);
      task.kv_head = head;
      task.first_state += (head - first_head) * states;
    }
    piece.first_state += StatesOf(plan_.PassesOf(piece));
    piece.first_pass = piece.end_pass;
  }
  for (int head = first_head; head < end_head; ++head, saved += states) {
    whole.kv_head = head;
    whole.first_state = saved;
    plan_.merges.push_back(whole);
  }
}

}  // namespace quire::kernels
