#ifndef QUIRE_COMMON_STEP_IDS_H_
#define QUIRE_COMMON_STEP_IDS_H_

#include <cstdint>

namespace quire {

using TokenId = int32_t;

// One block of the KV pool. The scheduler owns the ids, workers the bytes.
using BlockId = int32_t;
inline constexpr BlockId kNoBlock = -1;

// Where the workers keep a running sequence's state: a number below `max_seqs`.
using SlotId = int32_t;

}  // namespace quire

#endif  // QUIRE_COMMON_STEP_IDS_H_
