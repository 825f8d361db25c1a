#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <tuple>
#include <vector>

#include "tests/gpu_emulator/tests/cublas/product.h"

namespace quire::emulator {
namespace {

using Floats = std::vector<float>;

// Small integers, whose sums here are exact in every type.
Floats RandomIntegers(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  Floats values(count);
  for (float& value : values) value = static_cast<int>(random() % 5) - 2;
  return values;
}

// C = 2 * op(A) * op(B) - C.
Floats PlainLoops(const Product& p, const Floats& a, const Floats& b,
                  Floats c) {
  for (int batch = 0; batch < p.batches; ++batch) {
    for (int i = 0; i < p.m; ++i) {
      for (int j = 0; j < p.n; ++j) {
        float sum = 0;
        for (int l = 0; l < p.k; ++l) {
          sum += a[batch * p.stride_a +
                   (p.transa == CUBLAS_OP_N ? i + l * p.lda : l + i * p.lda)] *
                 b[batch * p.stride_b +
                   (p.transb == CUBLAS_OP_N ? l + j * p.ldb : j + l * p.ldb)];
        }
        float& result = c[batch * p.stride_c + i + j * p.ldc];
        result = 2 * sum - result;
      }
    }
  }
  return c;
}

struct Types {
  cudaDataType inputs;
  cudaDataType output;
  cublasComputeType_t compute;
};

using Variant = std::tuple<Types, cublasOperation_t, cublasOperation_t, int>;

class EveryVariant : public CublasTest,
                     public testing::WithParamInterface<Variant> {
 protected:
  EveryVariant() {
    const auto [types, transa, transb, padding] = GetParam();
    product = {.transa = transa, .transb = transb, .m = 5, .n = 7, .k = 19};
    Product& p = product;
    const bool halves = types.compute == CUBLAS_COMPUTE_16F;
    p.alpha =
        halves ? static_cast<const void*>(&half_scalars_[0]) : &scalars_[0];
    p.beta =
        halves ? static_cast<const void*>(&half_scalars_[1]) : &scalars_[1];
    p.a_type = p.b_type = types.inputs;
    p.c_type = types.output;
    p.compute = types.compute;
    p.lda = (transa == CUBLAS_OP_N ? p.m : p.k) + padding;
    p.ldb = (transb == CUBLAS_OP_N ? p.k : p.n) + 2 * padding;
    p.ldc = p.m + 3 * padding;
    p.stride_a = p.lda * (transa == CUBLAS_OP_N ? p.k : p.m) + padding;
    p.stride_b = p.ldb * (transb == CUBLAS_OP_N ? p.n : p.k);
    p.stride_c = p.ldc * p.n + padding;
  }

  // The comparison covers the padding of C, which must stay as it was.
  void Check(int batches,
             cublasStatus_t (Product::*run)(cublasHandle_t) const) {
    product.batches = batches;
    const Floats a = RandomIntegers(batches * product.stride_a, 1);
    const Floats b = RandomIntegers(batches * product.stride_b, 2);
    const Floats c = RandomIntegers(batches * product.stride_c, 3);
    product.a = Upload(a, product.a_type);
    product.b = Upload(b, product.b_type);
    product.c = Upload(c, product.c_type);
    ASSERT_EQ((product.*run)(handle), CUBLAS_STATUS_SUCCESS);
    EXPECT_EQ(Download(product.c, c.size(), product.c_type),
              PlainLoops(product, a, b, c));
  }

 private:
  const float scalars_[2] = {2, -1};
  const __half half_scalars_[2] = {2.0F, -1.0F};
};

TEST_P(EveryVariant, OneProductMatchesPlainLoops) { Check(1, &Product::Run); }
TEST_P(EveryVariant, BatchMatchesPlainLoops) { Check(3, &Product::RunBatch); }

INSTANTIATE_TEST_SUITE_P(
    Cublas, EveryVariant,
    testing::Combine(
        testing::Values(
            Types{CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F},
            Types{CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32},
            Types{CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_16F},
            Types{CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F},
            Types{CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F_PEDANTIC},
            Types{CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F},
            Types{CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F}),
        testing::Values(CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C),
        testing::Values(CUBLAS_OP_N, CUBLAS_OP_T), testing::Values(0, 3)));

TEST_F(CublasTest, SgemmIsColumnMajor) {
  // (1 3) (5 7)   (23 31)
  // (2 4) (6 8) = (34 46)
  float* c = Allocate(4 * sizeof(float));
  cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &Product::kOne,
              Upload({1, 2, 3, 4}), 2, Upload({5, 6, 7, 8}), 2, &Product::kZero,
              c, 2);
  EXPECT_EQ(Download(c, 4), Floats({23, 34, 31, 46}));
}

TEST_F(CublasTest, ZeroBetaIgnoresWhatCHolds) {
  product.c = Upload(Floats(6, NAN));
  product.Run(handle);
  EXPECT_EQ(Download(product.c, 6), Floats(6, 4));
}

TEST_F(CublasTest, PaddingNeedNotBeInitialisedNorFollowTheLastColumn) {
  product.lda = 5;
  product.a = Allocate((3 * 5 + 2) * sizeof(float));
  for (int column = 0; column < 4; ++column) {
    cudaMemcpyAsync(static_cast<float*>(product.a) + column * 5, product.b,
                    2 * sizeof(float), cudaMemcpyDeviceToDevice, stream);
  }
  product.Run(handle);
  EXPECT_EQ(Download(product.c, 6), Floats(6, 4));
}

TEST_F(CublasTest, CMayLieInThePaddingOfA) {
  float* both = Upload(Floats(16, 1));
  product.a = both;
  product.c = both + 2;
  product.lda = product.ldc = 4;
  product.Run(handle);
  EXPECT_EQ(Download(both, 8), Floats({1, 1, 4, 4, 1, 1, 4, 4}));
}

TEST_F(CublasTest, BatchMayShareItsFactorsAndRunBackwards) {
  float* c = Allocate(12 * sizeof(float));
  product.c = c + 6;
  product.stride_c = -6;
  product.batches = 2;
  product.RunBatch(handle);
  EXPECT_EQ(Download(c, 12), Floats(12, 4));
}

TEST_F(CublasTest, EmptyProductsNeedNoFactors) {
  const float beta = 3;
  product.beta = &beta;
  product.a = product.b = nullptr;
  product.c = Upload(Floats(6, 2));
  product.k = 0;
  product.Run(handle);
  product.k = 4;
  product.n = 0;
  product.Run(handle);
  EXPECT_EQ(Download(product.c, 6), Floats(6, 6));
}

TEST_F(CublasTest, FastModesLoseTheBitsThatTheyMay) {
  const float fine = 1 + 0x1p-9F + 0x1p-20F;
  product.a = Upload(Floats(8, fine));
  const auto factor = [&](cublasComputeType_t compute) {
    product.compute = compute;
    product.Run(handle);
    return Download(product.c, 1)[0] / 4;
  };
  EXPECT_EQ(factor(CUBLAS_COMPUTE_32F), fine);
  EXPECT_EQ(factor(CUBLAS_COMPUTE_32F_FAST_TF32), 1 + 0x1p-9F);
  EXPECT_EQ(factor(CUBLAS_COMPUTE_32F_FAST_16F), 1 + 0x1p-9F);
  EXPECT_EQ(factor(CUBLAS_COMPUTE_32F_FAST_16BF), 1);
  cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH);
  EXPECT_EQ(factor(CUBLAS_COMPUTE_32F), 1 + 0x1p-9F);
  EXPECT_EQ(factor(CUBLAS_COMPUTE_32F_PEDANTIC), fine);
}

TEST_F(CublasTest, SumsInHalvesOverflowOnTheWay) {
  Floats a(32, 0);
  a[0] = 300;
  a[31] = -300;
  product = {.m = 1, .n = 1, .k = 32, .lda = 1, .ldb = 32, .ldc = 1};
  product.a_type = product.b_type = product.c_type = CUDA_R_16F;
  product.a = Upload(a, CUDA_R_16F);
  product.b = Upload(Floats(32, 300), CUDA_R_16F);
  product.c = Allocate(2);
  product.Run(handle);
  EXPECT_EQ(Download(product.c, 1, CUDA_R_16F)[0], 0);
  const __half one = 1.0F;
  product.alpha = &one;
  product.compute = CUBLAS_COMPUTE_16F;
  product.Run(handle);
  EXPECT_EQ(Download(product.c, 1, CUDA_R_16F)[0], INFINITY);
}

TEST_F(CublasTest, AProductIsRoundedBeforeCIsAdded) {
  product = {.m = 1, .n = 1, .k = 2, .lda = 1, .ldb = 2, .ldc = 1};
  product.a_type = product.b_type = product.c_type = CUDA_R_16BF;
  product.a = Upload({256, 0.5F}, CUDA_R_16BF);
  product.b = Upload({1, 1}, CUDA_R_16BF);
  product.c = Upload({-256}, CUDA_R_16BF);
  product.beta = &Product::kOne;
  product.Run(handle);
  EXPECT_EQ(Download(product.c, 1, CUDA_R_16BF)[0], 0);
}

TEST_F(CublasTest, HostScalarsAreTakenAtTheCall) {
  float alpha = 2;
  product.alpha = &alpha;
  product.Run(handle);
  alpha = 100;
  EXPECT_EQ(Download(product.c, 6), Floats(6, 8));
}

TEST_F(CublasTest, GraphsFreezeHostScalarsButReadDeviceOnesEachTime) {
  cublasSetWorkspace(handle, Allocate(kWorkspaceBytes), kWorkspaceBytes);
  float* scalars = Upload({3, 1});
  float alpha = 2;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  product.alpha = &alpha;
  product.Run(handle);
  cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
  product.alpha = scalars;
  product.beta = scalars + 1;
  product.Run(handle);
  cudaGraph_t graph = nullptr;
  cudaStreamEndCapture(stream, &graph);
  cudaGraphExec_t instance = nullptr;
  cudaGraphInstantiate(&instance, graph);
  alpha = 100;

  cudaGraphLaunch(instance, stream);
  EXPECT_EQ(Download(product.c, 6), Floats(6, 2 * 4 + 3 * 4));
  cudaMemsetAsync(scalars, 0, sizeof(float), stream);
  cudaGraphLaunch(instance, stream);
  EXPECT_EQ(Download(product.c, 6), Floats(6, 2 * 4));
  cudaGraphExecDestroy(instance);
  cudaGraphDestroy(graph);
}

TEST_F(CublasTest, HandleReportsItsSettings) {
  const auto mode = static_cast<cublasMath_t>(
      CUBLAS_PEDANTIC_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  cublasSetMathMode(handle, mode);
  cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
  cudaStream_t its_stream = nullptr;
  cublasMath_t its_mode = CUBLAS_DEFAULT_MATH;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
  cublasGetStream(handle, &its_stream);
  cublasGetMathMode(handle, &its_mode);
  cublasGetPointerMode(handle, &pointer_mode);
  EXPECT_EQ(its_stream, stream);
  EXPECT_EQ(its_mode, mode);
  EXPECT_EQ(pointer_mode, CUBLAS_POINTER_MODE_DEVICE);
}

TEST_F(CublasTest, LibraryDescribesItself) {
  int version = 0;
  int minor = -1;
  cublasGetVersion(handle, &version);
  cublasGetProperty(MINOR_VERSION, &minor);
  EXPECT_EQ(version, CUBLAS_VERSION);
  EXPECT_EQ(minor, CUBLAS_VER_MINOR);
  EXPECT_STREQ(cublasGetStatusName(CUBLAS_STATUS_NOT_SUPPORTED),
               "CUBLAS_STATUS_NOT_SUPPORTED");
  EXPECT_STREQ(cublasGetStatusString(CUBLAS_STATUS_SUCCESS), "success");
}

}  // namespace
}  // namespace quire::emulator
