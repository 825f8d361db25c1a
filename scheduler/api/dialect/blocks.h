// For dialects whose reply is a list of blocks, each of which a stream opens,
// fills and closes before the next.

#ifndef QUIRE_SCHEDULER_API_DIALECT_BLOCKS_H_
#define QUIRE_SCHEDULER_API_DIALECT_BLOCKS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "scheduler/api/generation.h"

namespace quire::scheduler::dialect {

struct Block {
  enum class Kind { kReasoning, kContent, kCall };

  Kind kind = Kind::kContent;
  int32_t index = 0;  // Among all the blocks of its choice.
  // Only a call has these.
  std::string call_id;
  std::string name;
};

class BlockSink {
 public:
  virtual ~BlockSink() = default;

  virtual void Open(const Block& block) = 0;
  // `text` is not empty. In a call, it is part of the arguments.
  virtual void Extend(const Block& block, std::string_view text) = 0;
  // `cut_off` means that the limit on tokens ended the choice in this block.
  virtual void Close(const Block& block, bool cut_off) = 0;
};

// Turns one choice into blocks. Only a call can be empty.
class BlockSplitter {
 public:
  // Takes a whole choice, or each of its pieces in turn. The last block is
  // closed by the piece that has the finish reason.
  void Add(const ReplyChoice& piece, BlockSink& sink);

 private:
  void AddText(Block::Kind kind, std::string_view text, BlockSink& sink);
  void AddCall(const ReplyToolCall& call, BlockSink& sink);
  void Open(Block block, BlockSink& sink);

  std::optional<Block> open_;
  int32_t count_ = 0;
};

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_BLOCKS_H_
