#include "scheduler/api/dialect/blocks.h"

#include <span>
#include <utility>

namespace quire::scheduler::dialect {

void BlockSplitter::Add(const ReplyChoice& piece, BlockSink& sink) {
  std::span<const ReplyToolCall> calls = piece.tool_calls;
  // The rest of an open call comes before whatever else the piece has.
  if (!calls.empty() && calls.front().name.empty()) {
    AddCall(calls.front(), sink);
    calls = calls.subspan(1);
  }
  AddText(Block::Kind::kReasoning, piece.reasoning, sink);
  AddText(Block::Kind::kContent, piece.text, sink);
  for (const ReplyToolCall& call : calls) AddCall(call, sink);
  if (piece.finish_reason == FinishReason::kNone || !open_) return;
  sink.Close(*open_, piece.finish_reason == FinishReason::kLength);
  open_.reset();
}

void BlockSplitter::AddText(Block::Kind kind, std::string_view text,
                            BlockSink& sink) {
  if (text.empty()) return;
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
