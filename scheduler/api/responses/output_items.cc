#include "scheduler/api/responses/output_items.h"

#include <utility>

#include "fmt/core.h"
#include "scheduler/api/public_ids.h"
#include "scheduler/api/responses/input.h"

namespace quire::scheduler::responses {
namespace {

// More than an item takes beside its text.
constexpr size_t kItemBytes = 1024;

void JoinEntries(std::string_view more, std::string& entries) {
  if (!entries.empty() && !more.empty()) entries += ',';
  entries += more;
}

void WriteLogprobs(std::string_view entries, JsonWriter& json) {
  json.Key("logprobs").OpenArray().Raw(entries).CloseArray();
}

}  // namespace

// The API's names for one kind of item.
struct OutputItems::Kind {
  std::string_view type;
  std::string_view id_prefix;
  std::string_view text_key;
  std::string_view text_event;
  // A call has no parts, and the other kinds have one.
  std::string_view part_type;
  std::string_view part_event;
  std::string_view part_list;
  std::string_view part_index;
};

const OutputItems::Kind OutputItems::kMessage = {
    "message",     "msg",          "text",    "output_text",
    "output_text", "content_part", "content", "content_index"};
const OutputItems::Kind OutputItems::kReasoning = {
    "reasoning",      "rs",           "text",    "reasoning_text",
    "reasoning_text", "content_part", "content", "content_index"};
const OutputItems::Kind OutputItems::kSummary = {
    "reasoning",    "rs",
    "text",         "reasoning_summary_text",
    "summary_text", "reasoning_summary_part",
    "summary",      "summary_index"};
const OutputItems::Kind OutputItems::kFunction = {
    "function_call", "fc", "arguments", "function_call_arguments"};
const OutputItems::Kind OutputItems::kCustom = {
    "custom_tool_call", "ctc", "input", "custom_tool_call_input"};

OutputItems::OutputItems(const ResponseFormat& format, EventStream& stream)
    : format_(format), stream_(stream), id_(RandomId()) {}

// Adds an event about the text of the last item.
template <typename Fields>
void OutputItems::AddEvent(std::string_view name, std::string_view step,
                           Fields fields) {
  const Item& item = items_.back();
  stream_.Add(fmt::format("response.{}.{}", name, step), [&](JsonWriter& json) {
    json.Key("item_id").String(item.id);
    json.Key("output_index").Integer(std::ssize(items_) - 1);
    if (!item.kind->part_index.empty()) {
      json.Key(item.kind->part_index).Integer(0);
    }
    fields(json);
  });
}

void OutputItems::Open(const dialect::Block& block) {
  Item& item = items_.emplace_back();
  switch (block.kind) {
    case dialect::Block::Kind::kReasoning:
      item.kind = format_.summary ? &kSummary : &kReasoning;
      break;
    case dialect::Block::Kind::kContent:
      item.kind = &kMessage;
      break;
    case dialect::Block::Kind::kCall:
      const auto known = format_.tools.find(block.name);
      item.tool = known != format_.tools.end() ? known->second
                                               : ClientTool{.name = block.name};
      item.kind = item.tool.is_custom ? &kCustom : &kFunction;
      item.call_id = block.call_id;
  }
  item.id = fmt::format("{}_{}{:04x}", item.kind->id_prefix, id_, block.index);
  bytes_ += kItemBytes;
  AddItemEvent("response.output_item.added", /*in_progress=*/true);
  AddPartEvent("added");
}

void OutputItems::Extend(const dialect::Block& /*block*/,
                         std::string_view text) {
  Item& item = items_.back();
  item.text += text;
  bytes_ += text.size();
  if (item.kind == &kMessage) {
    AddDelta(text, logprobs_);
    JoinEntries(std::exchange(logprobs_, {}), item.logprobs);
  } else if (item.kind != &kCustom) {
    AddDelta(text, "");
  }
}

void OutputItems::Close(const dialect::Block& /*block*/, bool cut_off) {
  Item& item = items_.back();
  item.complete = !cut_off;
  if (item.kind == &kMessage) {
    JoinEntries(std::exchange(logprobs_, {}), item.logprobs);
  } else if (item.kind == &kCustom) {
    item.text = CustomInputOf(item.text);
    AddDelta(item.text, "");
  }
  AddEvent(item.kind->text_event, "done", [&](JsonWriter& json) {
    json.Key(item.kind->text_key).String(item.text);
    if (item.kind == &kMessage) WriteLogprobs(item.logprobs, json);
    if (item.kind == &kFunction) json.Key("name").String(item.tool.name);
  });
  AddPartEvent("done");
  AddItemEvent("response.output_item.done", /*in_progress=*/false);
}

void OutputItems::AddLogprobs(std::string_view entries) {
  JoinEntries(entries, logprobs_);
  bytes_ += entries.size();
}

void OutputItems::Write(JsonWriter& json) const {
  json.OpenArray();
  for (const Item& item : items_) WriteItem(item, /*in_progress=*/false, json);
  json.CloseArray();
}

void OutputItems::AddItemEvent(std::string_view type, bool in_progress) {
  stream_.Add(type, [&](JsonWriter& json) {
    json.Key("output_index").Integer(std::ssize(items_) - 1);
    WriteItem(items_.back(), in_progress, json.Key("item"));
  });
}

void OutputItems::AddPartEvent(std::string_view step) {
  const Item& item = items_.back();
  if (item.kind->part_event.empty()) return;
  AddEvent(item.kind->part_event, step,
           [&](JsonWriter& json) { WritePart(item, json.Key("part")); });
}

void OutputItems::AddDelta(std::string_view text, std::string_view logprobs) {
  const Kind* const kind = items_.back().kind;
  AddEvent(kind->text_event, "delta", [&](JsonWriter& json) {
    json.Key("delta").String(text);
    if (kind == &kMessage) WriteLogprobs(logprobs, json);
  });
}

void OutputItems::WriteItem(const Item& item, bool in_progress,
                            JsonWriter& json) const {
  const Kind& kind = *item.kind;
  json.OpenObject().Key("id").String(item.id).Key("type").String(kind.type);
  json.Key("status").String(in_progress     ? "in_progress"
                            : item.complete ? "completed"
                                            : "incomplete");
  if (&kind == &kMessage) json.Key("role").String("assistant");
  if (&kind == &kReasoning) json.Key("summary").Raw("[]");
  if (kind.part_list.empty()) {
    json.Key("call_id").String(item.call_id).Key("name").String(item.tool.name);
    if (!item.tool.space.empty()) json.Key("namespace").String(item.tool.space);
    json.Key(kind.text_key).String(item.text);
  } else {
    json.Key(kind.part_list).OpenArray();
    if (!in_progress) WritePart(item, json);
    json.CloseArray();
  }
  if (format_.encrypted_content && kind.type == kReasoning.type &&
      !in_progress) {
    json.Key("encrypted_content")
        .String(fmt::format("{}{}", kReasoningPrefix, item.text));
  }
  json.CloseObject();
}

void OutputItems::WritePart(const Item& item, JsonWriter& json) {
  json.OpenObject().Key("type").String(item.kind->part_type);
  json.Key("text").String(item.text);
  if (item.kind == &kMessage) {
    WriteLogprobs(item.logprobs, json.Key("annotations").Raw("[]"));
  }
  json.CloseObject();
}

}  // namespace quire::scheduler::responses
