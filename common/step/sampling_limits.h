// The longest lists that a sequence may bring. Workers keep room for them.

#ifndef QUIRE_COMMON_STEP_SAMPLING_LIMITS_H_
#define QUIRE_COMMON_STEP_SAMPLING_LIMITS_H_

namespace quire {

inline constexpr int kMaxLogitBiases = 65536;
// A request's own and the model's end-of-sequence tokens, together.
inline constexpr int kMaxStopTokens = 2048;

}  // namespace quire

#endif  // QUIRE_COMMON_STEP_SAMPLING_LIMITS_H_
