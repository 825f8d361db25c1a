#include "scheduler/api/anthropic/message_writer.h"

#include <utility>
#include <variant>

#include "common/json/tree.h"
#include "scheduler/api/anthropic/errors.h"
#include "scheduler/api/anthropic/signature.h"
#include "scheduler/api/dialect/events.h"

namespace quire::scheduler::anthropic {
namespace {

using dialect::Block;
using dialect::JsonWriter;
using dialect::WriteTypedEvent;

// A call's input must be an object, even if the call was cut off.
std::string_view AsInput(std::string_view arguments) {
  constexpr int kMaxDepth = 512;
  const auto parsed = Json::Parse(arguments, "the call", kMaxDepth);
  return parsed.ok() && parsed->object() != nullptr ? arguments : "{}";
}

// `text` is a call's arguments. Only thinking has a `signature`.
void WriteBlock(const Block& block, std::string_view text,
                std::string_view signature, JsonWriter& json) {
  json.OpenObject().Key("type");
  switch (block.kind) {
    case Block::Kind::kReasoning:
      json.String("thinking").Key("thinking").String(text);
      json.Key("signature").String(signature);
      break;
    case Block::Kind::kContent:
      json.String("text").Key("text").String(text);
      break;
    case Block::Kind::kCall:
      json.String("tool_use").Key("id").String(block.call_id);
      json.Key("name").String(block.name).Key("input").Raw(AsInput(text));
      break;
  }
  json.CloseObject();
}

// Writes the entries of a whole message's `content`.
class ContentSink final : public dialect::BlockSink {
 public:
  ContentSink(JsonWriter& json, bool omit_thinking)
      : json_(json), omit_thinking_(omit_thinking) {}

  void Open(const Block& /*block*/) override { text_.clear(); }
  void Extend(const Block& /*block*/, std::string_view text) override {
    text_ += text;
  }
  void Close(const Block& block, bool /*cut_off*/) override {
    if (omit_thinking_ && block.kind == Block::Kind::kReasoning) {
      WriteBlock(block, "", MakeSignature(text_), json_);
    } else {
      WriteBlock(block, text_, MakeSignature(""), json_);
    }
  }

 private:
  JsonWriter& json_;
  const bool omit_thinking_;
  std::string text_;
};

// Writes the events of a stream's blocks.
class EventSink final : public dialect::BlockSink {
 public:
  // Thinking goes to `omitted`, unless that is null.
  EventSink(std::string& events, std::string* omitted)
      : events_(events), omitted_(omitted) {}

  void Open(const Block& block) override {
    WriteTypedEvent("content_block_start", events_, [&](JsonWriter& json) {
      json.Key("index").Integer(block.index).Key("content_block");
      WriteBlock(block, "", "", json);
    });
  }

  void Extend(const Block& block, std::string_view text) override {
    if (block.kind == Block::Kind::kContent) {
      WriteDelta(block, "text_delta", "text", text);
    } else if (block.kind == Block::Kind::kCall) {
      WriteDelta(block, "input_json_delta", "partial_json", text);
    } else if (omitted_ == nullptr) {
      WriteDelta(block, "thinking_delta", "thinking", text);
    } else {
      omitted_->append(text);
    }
  }

  void Close(const Block& block, bool /*cut_off*/) override {
    if (block.kind == Block::Kind::kReasoning) {
      WriteDelta(block, "signature_delta", "signature",
                 MakeSignature(
                     omitted_ != nullptr ? std::exchange(*omitted_, {}) : ""));
    }
    WriteTypedEvent("content_block_stop", events_, [&](JsonWriter& json) {
      json.Key("index").Integer(block.index);
    });
  }

 private:
  void WriteDelta(const Block& block, std::string_view type,
                  std::string_view key, std::string_view text) {
    WriteTypedEvent("content_block_delta", events_, [&](JsonWriter& json) {
      json.Key("index").Integer(block.index).Key("delta").OpenObject();
      json.Key("type").String(type).Key(key).String(text).CloseObject();
    });
  }

  std::string& events_;
  std::string* const omitted_;
};

}  // namespace

MessageWriter::MessageWriter(MessageFormat format, dialect::ClientPaths paths)
    : format_(std::move(format)), paths_(std::move(paths)) {}

template <typename WriteContent>
void MessageWriter::WriteMessage(JsonWriter& json, WriteContent write_content) {
  json.OpenObject().Key("id").String(format_.id).Key("type").String("message");
  json.Key("role").String("assistant").Key("model").String(format_.model);
  json.Key("content").OpenArray();
  write_content();
  json.CloseArray();
  WriteStop(json);
  WriteUsage(json);
  json.CloseObject();
}

void MessageWriter::Accept(size_t /*prompt*/, Acceptance acceptance) {
  usage_.prompt_tokens = static_cast<int32_t>(acceptance.prompt_ids.size());
}

std::string MessageWriter::WriteWhole(std::vector<Reply> replies) {
  std::string body;
  JsonWriter json(body);
  WriteMessage(json, [&] {
    ContentSink content(json, format_.omit_thinking);
    AddPiece(std::move(replies.front()), content);
  });
  return body;
}

void MessageWriter::WriteStart(std::string& events) {
  WriteTypedEvent("message_start", events, [&](JsonWriter& json) {
    WriteMessage(json.Key("message"), [] {});
  });
}

void MessageWriter::WritePiece(size_t /*prompt*/, Reply piece,
                               std::string& events) {
  EventSink sink(events, format_.omit_thinking ? &omitted_thinking_ : nullptr);
  AddPiece(std::move(piece), sink);
}

void MessageWriter::WriteEnd(std::string& events) {
  WriteTypedEvent("message_delta", events, [&](JsonWriter& json) {
    WriteStop(json.Key("delta").OpenObject());
    WriteUsage(json.CloseObject());
  });
  WriteTypedEvent("message_stop", events, [](JsonWriter&) {});
}

size_t MessageWriter::MemoryBytes() const {
  // The thinking, its signature, and the event that holds the signature.
  constexpr size_t kCopies = 4;
  return paths_.bytes() + kCopies * omitted_thinking_.size();
}

std::string_view MessageWriter::ping() const {
  return "event: ping\ndata: {\"type\":\"ping\"}\n\n";
}

Response MessageWriter::WriteError(const absl::Status& error) {
  return ErrorResponse(paths_.Cite(error));
}

void MessageWriter::WriteStreamError(const absl::Status& error,
                                     std::string& events) {
  dialect::WriteEvent(WriteError(error).body, events.append("event: error\n"));
}

void MessageWriter::AddPiece(Reply piece, dialect::BlockSink& sink) {
  for (ReplyChoice& choice : piece.choices) {
    blocks_.Add(choice, sink);
    finish_reason_ = choice.finish_reason;
    stop_reason_ = std::move(choice.stop_reason);
  }
  if (piece.usage) usage_ = *piece.usage;
}

void MessageWriter::WriteStop(JsonWriter& json) const {
  std::string_view reason;
  std::string_view sequence;
  if (finish_reason_ == FinishReason::kLength) {
    reason = usage_.completion_tokens < format_.max_tokens
                 ? "model_context_window_exceeded"
                 : "max_tokens";
  } else if (finish_reason_ == FinishReason::kToolCalls) {
    reason = "tool_use";
  } else if (const auto* stop = std::get_if<std::string>(&stop_reason_)) {
    reason = "stop_sequence";
    sequence = *stop;
  } else if (finish_reason_ == FinishReason::kStop) {
    reason = "end_turn";
  }
  json.Key("stop_reason").StringOrNull(reason);
  json.Key("stop_sequence").StringOrNull(sequence);
}

void MessageWriter::WriteUsage(JsonWriter& json) const {
  json.Key("usage").OpenObject();
  // The three counts of input add up to the prompt.
  json.Key("input_tokens").Integer(usage_.prompt_tokens - usage_.cached_tokens);
  json.Key("cache_creation_input_tokens").Integer(0);
  json.Key("cache_read_input_tokens").Integer(usage_.cached_tokens);
  json.Key("output_tokens").Integer(usage_.completion_tokens);
  json.Key("output_tokens_details").OpenObject();
  json.Key("thinking_tokens").Integer(usage_.reasoning_tokens);
  json.CloseObject().CloseObject();
}

}  // namespace quire::scheduler::anthropic
