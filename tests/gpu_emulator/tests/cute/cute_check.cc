// A kernel and the emulator could share one misreading of the manual. CuTe is a
// second opinion on both.

#include <gtest/gtest.h>

#include <bit>
#include <random>

#include "tests/gpu_emulator/tests/cute/cute.h"
#include "tests/gpu_emulator/tests/device_array.h"

namespace quire::emulator {
namespace {

template <typename PlaceOf>
int Disagreements(const Fragments& fragments, PlaceOf place_of) {
  int count = 0;
  for (int lane = 0; lane < 32; ++lane) {
    EXPECT_FALSE(fragments[lane].empty());
    for (int element = 0; element < std::ssize(fragments[lane]); ++element) {
      count += fragments[lane][element] != place_of(lane, element);
    }
  }
  return count;
}

TEST(CuteCheck, LayoutsOfMma) {
  for (const ProductLayouts& form : CuteProductLayouts()) {
    SCOPED_TRACE(form.name);
    EXPECT_EQ(Disagreements(form.a,
                            [&](int lane, int i) {
                              return PlaceInA(lane, i, form.packed);
                            }),
              0);
    EXPECT_EQ(Disagreements(form.b,
                            [&](int lane, int i) {
                              return PlaceInB(lane, i, form.packed);
                            }),
              0);
    EXPECT_EQ(Disagreements(form.c, PlaceInC), 0);
  }
}

TEST(CuteCheck, LayoutsOfLdmatrixAndStmatrix) {
  for (const MoveLayout& form : CuteMoveLayouts()) {
    const auto place_of = [&](int lane, int i) {
      const MatrixPlace place = PlaceInStored(lane, i % 2, form.transposed);
      return MatrixPlace{i / 2 * 8 + place.row, place.column};
    };
    EXPECT_EQ(Disagreements(form.fragments, place_of), 0) << form.name;
  }
}

void ExpectProduct(void (*kernel)(const uint16_t*, const uint16_t*, float*),
                   int columns, int shared_bytes) {
  // Small whole numbers, so that the result is exact.
  std::mt19937 random(1);
  const auto draw = [&](int count) {
    std::vector<uint16_t> numbers(count);
    for (uint16_t& number : numbers)
      number =
          std::bit_cast<uint32_t>(static_cast<float>(random() % 31) - 15) >> 16;
    return numbers;
  };
  const auto widen = [](uint16_t bf16) {
    return std::bit_cast<float>(bf16 << 16);
  };
  const std::vector<uint16_t> a = draw(kGemmRows * kGemmDepth);
  const std::vector<uint16_t> b = draw(kGemmDepth * columns);
  const DeviceArray<uint16_t> left(a);
  const DeviceArray<uint16_t> right(b);
  const DeviceArray<float> product(kGemmRows * columns);
  Start(kernel, {1, kGemmThreads, shared_bytes}, left.get(), right.get(),
        product.get());
  const std::vector<float> c = product.Read();
  int wrong = 0;
  for (size_t i = 0; i < c.size(); ++i) {
    float sum = 0;
    for (int k = 0; k < kGemmDepth; ++k) {
      sum += widen(a[i / columns * kGemmDepth + k]) *
             widen(b[k * columns + i % columns]);
    }
    wrong += c[i] != sum;
  }
  EXPECT_EQ(wrong, 0) << "of " << c.size();
}

TEST(CuteCheck, GemmWrittenInCute) { ExpectProduct(CuteGemm, kGemmColumns, 0); }

TEST(CuteCheck, WgmmaWrittenInCute) {
  constexpr int kSharedBytes = kWgmmaColumns * kGemmDepth * sizeof(uint16_t);
  ExpectProduct(CuteWgmma, kWgmmaColumns, kSharedBytes);
  ExpectProduct(CuteTransposedWgmma, kWgmmaColumns, kSharedBytes);
}

}  // namespace
}  // namespace quire::emulator
