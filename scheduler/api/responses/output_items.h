#ifndef QUIRE_SCHEDULER_API_RESPONSES_OUTPUT_ITEMS_H_
#define QUIRE_SCHEDULER_API_RESPONSES_OUTPUT_ITEMS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/api/dialect/blocks.h"
#include "scheduler/api/dialect/events.h"
#include "scheduler/api/dialect/json_writer.h"
#include "scheduler/api/responses/request.h"

namespace quire::scheduler::responses {

using dialect::JsonWriter;

// Numbers the events of one response.
class EventStream {
 public:
  // Later events are appended to `events`, or dropped if that is null.
  void WriteTo(std::string* events) { events_ = events; }

  // `write` gives an event's own fields to a JsonWriter.
  template <typename Write>
  void Add(std::string_view type, Write write) {
    if (events_ == nullptr) return;
    dialect::WriteTypedEvent(type, *events_, [&](JsonWriter& json) {
      write(json.Key("sequence_number").Integer(count_++));
    });
  }

 private:
  std::string* events_ = nullptr;
  int64_t count_ = 0;
};

// The `output` of a response, with an item for each block. Each change is also
// told to `stream`.
class OutputItems final : public dialect::BlockSink {
 public:
  // Both must outlive this object.
  OutputItems(const ResponseFormat& format, EventStream& stream);

  void Open(const dialect::Block& block) override;
  void Extend(const dialect::Block& block, std::string_view text) override;
  void Close(const dialect::Block& block, bool cut_off) override;

  // Adds entries to the logprobs of the message that is open or comes next.
  void AddLogprobs(std::string_view entries);

  // Writes the list. An item that is still open is incomplete.
  void Write(JsonWriter& json) const;

  // Roughly what the list takes as text.
  size_t bytes() const { return bytes_; }

 private:
  struct Kind;
  struct Item {
    const Kind* kind = nullptr;
    std::string id;
    std::string call_id;
    ClientTool tool;
    std::string text;
    std::string logprobs;  // The entries of a list, as JSON text.
    bool complete = false;
  };

  template <typename Fields>
  void AddEvent(std::string_view name, std::string_view step, Fields fields);
  void AddItemEvent(std::string_view type, bool in_progress);
  void AddPartEvent(std::string_view step);
  void AddDelta(std::string_view text, std::string_view logprobs);
  void WriteItem(const Item& item, bool in_progress, JsonWriter& json) const;
  static void WritePart(const Item& item, JsonWriter& json);

  static const Kind kMessage, kReasoning, kSummary, kFunction, kCustom;

  const ResponseFormat& format_;
  EventStream& stream_;
  const std::string id_;
  std::vector<Item> items_;
  std::string logprobs_;  // Those that no message has yet.
  size_t bytes_ = 0;
};

}  // namespace quire::scheduler::responses

#endif  // QUIRE_SCHEDULER_API_RESPONSES_OUTPUT_ITEMS_H_
