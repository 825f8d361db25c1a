#include "kernels/cpu/matmul/experts.h"

#include <algorithm>
#include <numeric>

#include "common/status.h"

namespace quire::kernels {
namespace {

// These tasks only copy or add rows, so fewer are not worth another thread.
constexpr int kRowsPerTask = 8;

MatrixView ViewOf(const Buffer& buffer, int rows, int cols) {
  return {buffer.get(), DType::kF32, rows, cols, cols};
}

void AddWeighted(float weight, const float* __restrict from, int count,
                 float* __restrict to) {
  for (int i = 0; i < count; ++i) to[i] += weight * from[i];
}

}  // namespace

absl::Status CpuExperts::Reserve(const OperandLimits& limits) {
  const ExpertLimits& sizes = limits.experts;
  const int64_t tokens = limits.tokens;
  assignments_.resize(tokens * sizes.choices_per_token);
  ends_.resize(sizes.count);
  QUIRE_ASSIGN_OR_RETURN(
      rows_, backend_.Allocate(tokens * sizes.hidden * sizeof(float)));
  QUIRE_ASSIGN_OR_RETURN(
      gate_up_, backend_.Allocate(tokens * 2 * sizes.width * sizeof(float)));
  return absl::OkStatus();
}

void CpuExperts::Run(const ExpertsParams& params) {
  SortByExpert(params);
  pool_.ForEachRow(params.out.rows, kRowsPerTask, [&](int row) {
    std::fill_n(params.out.Row(row), params.out.cols, 0.0F);
  });
  int begin = 0;
  for (int expert = 0; expert < params.down->count; ++expert) {
    const int count = ends_[expert] - begin;
    if (count == 0) continue;
    RunExpert(params, expert, std::span(assignments_).subspan(begin, count));
    begin += count;
  }
}

void CpuExperts::SortByExpert(const ExpertsParams& params) {
  const std::span choices(params.choices,
                          params.in.rows * params.choices_per_token);
  const std::span next = std::span(ends_).first(params.down->count);
  std::ranges::fill(next, 0);
  for (const ExpertChoice& choice : choices) {
    if (choice.expert != kNoExpert) ++next[choice.expert];
  }
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
  for (int i = 0; i < std::ssize(choices); ++i) {
    const auto [expert, weight] = choices[i];
    if (expert == kNoExpert) continue;
    assignments_[next[expert]++] = {i / params.choices_per_token, weight};
  }
}

void CpuExperts::RunExpert(const ExpertsParams& params, int expert,
                           std::span<const Assignment> assignments) {
  const auto count = static_cast<int>(assignments.size());
  const int hidden = params.in.cols;
  const int width = params.down->inputs;
  const MatrixView rows = ViewOf(rows_, count, hidden);
  const MatrixView gate_up = ViewOf(gate_up_, count, 2 * width);
  const MatrixView gate = gate_up.Cols(0, width);

  // Consecutive tokens (a single one, or a shared expert's) need no gather.
  const int first = assignments.front().token;
  const bool adjacent = assignments.back().token - first + 1 == count;
  if (!adjacent) {
    pool_.ForEachRow(count, kRowsPerTask, [&](int row) {
      std::copy_n(params.in.Row(assignments[row].token), hidden, rows.Row(row));
    });
  }
  backend_.Matmul({.in = adjacent ? params.in.Rows(first, count) : rows,
                   .weights = &params.gate_up->pieces[expert],
                   .out = gate_up});
  backend_.Activation({.kind = params.activation,
                       .in = gate,
                       .multiplier = gate_up.Cols(width, width),
                       .out = gate});
  backend_.Matmul(
      {.in = gate, .weights = &params.down->pieces[expert], .out = rows});
  pool_.ForEachRow(count, kRowsPerTask, [&](int row) {
    AddWeighted(assignments[row].weight, rows.Row(row), hidden,
                params.out.Row(assignments[row].token));
  });
}

}  // namespace quire::kernels
