#ifndef QUIRE_SCHEDULER_API_ANTHROPIC_MESSAGE_WRITER_H_
#define QUIRE_SCHEDULER_API_ANTHROPIC_MESSAGE_WRITER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/api/dialect/blocks.h"
#include "scheduler/api/dialect/client_paths.h"
#include "scheduler/api/dialect/job.h"
#include "scheduler/api/dialect/json_writer.h"

namespace quire::scheduler::anthropic {

struct MessageFormat {
  std::string id;
  std::string model;
  int32_t max_tokens = 0;
  bool omit_thinking = false;
};

// Writes a reply as a Message, or as the events of one.
class MessageWriter final : public dialect::Writer {
 public:
  MessageWriter(MessageFormat format, dialect::ClientPaths paths);

  // A stream needs the prompt's ids, to count them in its first event.
  void Accept(size_t prompt, Acceptance acceptance) override;
  std::string WriteWhole(std::vector<Reply> replies) override;
  void WriteStart(std::string& events) override;
  void WritePiece(size_t prompt, Reply piece, std::string& events) override;
  void WriteEnd(std::string& events) override;
  size_t MemoryBytes() const override;
  std::string_view ping() const override;
  Response WriteError(const absl::Status& error) override;
  void WriteStreamError(const absl::Status& error,
                        std::string& events) override;

 private:
  void AddPiece(Reply piece, dialect::BlockSink& sink);
  // Writes a Message, whose blocks `write_content` gives.
  template <typename WriteContent>
  void WriteMessage(dialect::JsonWriter& json, WriteContent write_content);
  // These write fields of an object that is open.
  void WriteStop(dialect::JsonWriter& json) const;
  void WriteUsage(dialect::JsonWriter& json) const;

  const MessageFormat format_;
  const dialect::ClientPaths paths_;
  dialect::BlockSplitter blocks_;
  // A stream's thinking, while it waits to go into a signature.
  std::string omitted_thinking_;
  FinishReason finish_reason_ = FinishReason::kNone;
  StopReason stop_reason_;
  Usage usage_;
};

}  // namespace quire::scheduler::anthropic

#endif  // QUIRE_SCHEDULER_API_ANTHROPIC_MESSAGE_WRITER_H_
