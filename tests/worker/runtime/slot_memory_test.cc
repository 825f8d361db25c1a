#include "worker/runtime/slot_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "common/rounding.h"
#include "kernels/reference/reference_backend.h"
#include "tests/support/status_matchers.h"

namespace quire::worker {
namespace {

TEST(SlotMemoryTest, OnlyTheTableEntriesThatChangeAreSent) {
  const auto backend = kernels::MakeReferenceBackend();
  const StepLimits limits = {.vocab_size = 10,
                             .max_model_len = 1 << 17,
                             .max_seqs = 4,
                             .block_size = 16,
                             .cache_groups = {{}, {}}};
  ASSERT_OK_AND_ASSIGN(SlotMemory memory, SlotMemory::Create(limits, *backend));
  memory.SetTable(1, 2, std::vector{7, 8, 9});
  memory.ClearEdits();
  memory.SetTable(1, 2, std::vector{kNoBlock, 8, 9, 4});
  const int64_t row =
      memory.tables(1) + 2 * memory.table_stride() - memory.words();
  EXPECT_EQ(memory.edits().indices, std::vector({row, row + 3}));
  EXPECT_EQ(memory.edits().values, std::vector({kNoBlock, 4}));
  memory.ClearEdits();
  memory.SetTable(1, 2, std::vector{kNoBlock, kNoBlock, 5, 4}, /*first=*/2);
  EXPECT_EQ(memory.edits().indices, std::vector({row + 2}));
}

TEST(SlotMemoryTest, ShortSequencesLeaveALongContextsRoomUnused) {
  const StepLimits limits = {.vocab_size = 100,
                             .max_model_len = 131'072,
                             .max_seqs = 256,
                             .max_batch_tokens = 256,
                             .block_size = 16,
                             .num_blocks = 256};
  const auto backend = kernels::MakeReferenceBackend();
  ASSERT_OK_AND_ASSIGN(const SlotMemory memory,
                       SlotMemory::Create(limits, *backend));
  for (SlotId slot = 0; slot < limits.max_seqs; ++slot) {
    memory.view().tokens[slot * memory.view().stride] = 1;
  }

  const size_t bytes = memory.size() * sizeof(int32_t);
  std::vector<unsigned char> pages(DivideUp(bytes, getpagesize()));
  ASSERT_EQ(mincore(memory.words(), bytes, pages.data()), 0);
  const auto resident =
      std::ranges::count_if(pages, [](unsigned char page) { return page & 1; });
  EXPECT_GE(resident, limits.max_seqs);
  EXPECT_LT(resident, std::ssize(pages) / 4);
}

}  // namespace
}  // namespace quire::worker
