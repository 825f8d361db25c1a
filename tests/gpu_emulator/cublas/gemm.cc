#include "tests/gpu_emulator/cublas/gemm.h"

#include <cblas.h>

#include <algorithm>
#include <vector>

#include "common/status.h"
#include "tests/gpu_emulator/instructions/float_format.h"

namespace quire::emulator::cublas {

namespace {

// How many products a tensor core adds before it rounds an fp16 sum.
constexpr int kTensorCoreDepth = 16;

// `disjoint` is in order of address.
bool Overlap(const std::vector<Extent>& disjoint,
             const std::vector<Extent>& others) {
  return std::any_of(others.begin(), others.end(), [&](const Extent& other) {
    const auto next = std::partition_point(
        disjoint.begin(), disjoint.end(),
        [&](const Extent& extent) { return extent.end <= other.begin; });
    return next != disjoint.end() && next->begin < other.end;
  });
}

absl::StatusOr<float> ValueOf(const Scalar& scalar, FloatFormat format,
                              Transfer& transfer) {
  if (const float* value = std::get_if<float>(&scalar)) return *value;
  uint64_t bits = 0;
  QUIRE_RETURN_IF_ERROR(
      transfer.Read(std::get<Address>(scalar), format.bits() / 8, &bits));
  return static_cast<float>(DecodeFloat(bits, format));
}

// Its two ends are enough to expose another user, at a cost that does not grow
// with its size.
absl::Status SpoilWorkspace(const Extent& workspace, Transfer& transfer) {
  constexpr uint64_t kBytes = 256;
  if (workspace.empty()) return absl::OkStatus();
  QUIRE_RETURN_IF_ERROR(transfer.Fill(0xFF, kBytes, workspace.begin));
  return transfer.Fill(0xFF, kBytes, workspace.end - kBytes);
}

void RoundTo(FloatFormat format, std::vector<float>& values) {
  for (float& value : values) {
    value = DecodeFloat(EncodeFloat(value, format), format);
  }
}

absl::StatusOr<std::vector<float>> ReadFactors(const Matrix& matrix, int batch,
                                               FloatFormat format,
                                               Transfer& transfer) {
  QUIRE_ASSIGN_OR_RETURN(std::vector<float> values,
                         matrix.Read(batch, transfer));
  if (format != matrix.format) RoundTo(format, values);
  return values;
}

// op(A) * op(B), laid out as C is.
std::vector<float> Multiply(const Gemm& gemm, const std::vector<float>& a,
                            const std::vector<float>& b) {
  const int k = gemm.transpose_a ? gemm.a.rows : gemm.a.columns;
  const int64_t a_step = gemm.transpose_a ? 1 : gemm.a.leading_dimension;
  const int64_t b_step = gemm.transpose_b ? gemm.b.leading_dimension : 1;
  const bool rounds = gemm.precision.sums != kF32;
  const int depth = rounds ? kTensorCoreDepth : k;
  std::vector<float> sums(gemm.c.Length());
  for (int done = 0; done < k; done += depth) {
    cblas_sgemm(CblasColMajor, gemm.transpose_a ? CblasTrans : CblasNoTrans,
                gemm.transpose_b ? CblasTrans : CblasNoTrans, gemm.c.rows,
                gemm.c.columns, std::min(depth, k - done), 1, &a[done * a_step],
                gemm.a.leading_dimension, &b[done * b_step],
                gemm.b.leading_dimension, 1, sums.data(),
                gemm.c.leading_dimension);
    if (rounds) RoundTo(gemm.precision.sums, sums);
  }
  return sums;
}

absl::Status RunOne(const Gemm& gemm, int batch, float alpha, float beta,
                    Transfer& transfer) {
  const FloatFormat factors = gemm.precision.factors;
  QUIRE_ASSIGN_OR_RETURN(const std::vector<float> a,
                         ReadFactors(gemm.a, batch, factors, transfer));
  QUIRE_ASSIGN_OR_RETURN(const std::vector<float> b,
                         ReadFactors(gemm.b, batch, factors, transfer));
  std::vector<float> result = Multiply(gemm, a, b);
  for (float& value : result) value *= alpha;
  if (beta != 0) {
    // cuBLAS does not promise to round only once, and on an H100 it does not.
    RoundTo(gemm.precision.output, result);
    QUIRE_ASSIGN_OR_RETURN(const std::vector<float> c,
                           gemm.c.Read(batch, transfer));
    for (size_t i = 0; i < c.size(); ++i) result[i] += beta * c[i];
  }
  return gemm.c.Write(result, batch, transfer);
}

}  // namespace

absl::Status CheckOverlaps(const Gemm& gemm) {
  const std::vector<Extent> a = gemm.a.Extents(gemm.batches);
  const std::vector<Extent> b = gemm.b.Extents(gemm.batches);
  const std::vector<Extent> c = gemm.c.Extents(gemm.batches);
  for (size_t i = 1; i < c.size(); ++i) {
    if (c[i].begin < c[i - 1].end) {
      return InvalidArgument("the matrices of C overlap: strideC is {}",
                             gemm.c.stride);
    }
  }
  if (Overlap(c, a)) return InvalidArgument("C overlaps A");
  if (Overlap(c, b)) return InvalidArgument("C overlaps B");
  for (const std::vector<Extent>* matrix : {&a, &b, &c}) {
    if (Overlap({gemm.workspace}, *matrix)) {
      return InvalidArgument("the workspace overlaps a matrix");
    }
  }
  return absl::OkStatus();
}

absl::Status RunGemm(const Gemm& gemm, Transfer& transfer) {
  QUIRE_ASSIGN_OR_RETURN(const float alpha,
                         ValueOf(gemm.alpha, gemm.precision.sums, transfer));
  QUIRE_ASSIGN_OR_RETURN(const float beta,
                         ValueOf(gemm.beta, gemm.precision.sums, transfer));
  QUIRE_RETURN_IF_ERROR(SpoilWorkspace(gemm.workspace, transfer));
  for (int batch = 0; batch < gemm.batches; ++batch) {
    QUIRE_RETURN_IF_ERROR(RunOne(gemm, batch, alpha, beta, transfer));
  }
  return absl::OkStatus();
}

}  // namespace quire::emulator::cublas
