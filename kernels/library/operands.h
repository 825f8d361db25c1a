// Converts the C API's operands to the kernels' views.

#ifndef QUIRE_KERNELS_LIBRARY_OPERANDS_H_
#define QUIRE_KERNELS_LIBRARY_OPERANDS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "kernels/library/quire_attention.h"

namespace quire::kernels::library {

absl::StatusOr<DType> ReadDType(std::string_view name, int32_t dtype);
absl::StatusOr<KvShape> ReadShape(const QuireKvShape& shape,
                                  const Backend& backend);

struct Cache {
  KvCacheView view;
  int32_t num_blocks = 0;
};

// Converts a cache, and checks what CheckAttention() cannot: the number of
// blocks, and that the strides do not make elements overlap.
absl::StatusOr<Cache> ReadCache(const QuireKvCache* given,
                                const Backend& backend);

enum class Access { kRead, kWrite };

// The matrices of one call. Host kernels take only f32, so a 16-bit matrix goes
// through a widened copy. status() returns the first error.
class Operands {
 public:
  explicit Operands(const Backend& backend) : backend_(backend) {}

  // Sets `view`, which must outlive this object, and reads no element.
  void Bind(std::string_view name, const QuireMatrix& matrix, MatrixView& view,
            Access access);

  // Each returns an empty result if `matrix` is absent.
  MatrixView Floats(std::string_view name, const QuireMatrix& matrix);
  const float* PerHead(std::string_view name, const QuireMatrix& matrix,
                       int heads);
  AttentionMask Mask(const QuireMatrix& matrix, int tokens, int longest);

  const absl::Status& status() const { return status_; }

  // Call these before and after the kernel, once the views have been checked.
  void Widen();
  void Narrow() const;

 private:
  struct Copy {
    MatrixView original;
    MatrixView* view = nullptr;
    bool written = false;
    std::vector<float> values;
  };

  // Returns whether `matrix` is well-formed and there was no earlier error.
  bool Accept(std::string_view name, const QuireMatrix& matrix, int item_bytes);

  const Backend& backend_;
  std::vector<Copy> copies_;
  absl::Status status_;
};

}  // namespace quire::kernels::library

#endif  // QUIRE_KERNELS_LIBRARY_OPERANDS_H_
