// Server-sent events.

#ifndef QUIRE_SCHEDULER_API_DIALECT_EVENTS_H_
#define QUIRE_SCHEDULER_API_DIALECT_EVENTS_H_

#include <string>
#include <string_view>

#include "scheduler/api/dialect/json_writer.h"

namespace quire::scheduler::dialect {

// Appends an event without a name. `data` is one line.
inline void WriteEvent(std::string_view data, std::string& events) {
  events.append("data: ").append(data).append("\n\n");
}

// Appends an event named `type`. Its data is an object with that "type", and
// the further fields that `write` gives to a JsonWriter.
template <typename Write>
void WriteTypedEvent(std::string_view type, std::string& events, Write write) {
  events.append("event: ").append(type).append("\ndata: ");
  JsonWriter json(events);
  write(json.OpenObject().Key("type").String(type));
  json.CloseObject();
  events.append("\n\n");
}

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_EVENTS_H_
