#ifndef QUIRE_TESTS_GPU_EMULATOR_INSTRUCTIONS_MBARRIER_H_
#define QUIRE_TESTS_GPU_EMULATOR_INSTRUCTIONS_MBARRIER_H_

#include "tests/gpu_emulator/instructions/decoder.h"

namespace quire::emulator {

// Decodes the rest of cp.async.mbarrier.
Action ArriveAfterCopies(Decoder& decoder);

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_INSTRUCTIONS_MBARRIER_H_
