#include "scheduler/api/dialect/blocks.h"

#include <utility>

namespace quire::scheduler::dialect {

void BlockSplitter::Add(const ReplyChoice& piece, BlockSink& sink) {
  using Kind = ReplyChoice::Run::Kind;
  piece.ForEachPart(
      [&](Kind kind, std::string_view text) {
        AddText(kind == Kind::kText ? Block::Kind::kContent
                                    : Block::Kind::kReasoning,
                text, sink);
      },
      [&](const ReplyToolCall& call) { AddCall(call, sink); });
  if (piece.finish_reason == FinishReason::kNone || !open_) return;
  sink.Close(*open_, piece.finish_reason == FinishReason::kLength);
  open_.reset();
}

void BlockSplitter::AddText(Block::Kind kind, std::string_view text,
                            BlockSink& sink) {
  if (!open_ || open_->kind != kind) Open({.kind = kind}, sink);
  sink.Extend(*open_, text);
}

void BlockSplitter::AddCall(const ReplyToolCall& call, BlockSink& sink) {
  if (!call.name.empty()) {
    Open({.kind = Block::Kind::kCall, .call_id = call.id, .name = call.name},
         sink);
  }
  if (!call.arguments.empty()) sink.Extend(*open_, call.arguments);
}

void BlockSplitter::Open(Block block, BlockSink& sink) {
  if (open_) sink.Close(*open_, /*cut_off=*/false);
  block.index = count_++;
  sink.Open(open_.emplace(std::move(block)));
}

}  // namespace quire::scheduler::dialect
