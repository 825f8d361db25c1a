#ifndef QUIRE_SCHEDULER_TEXT_CHAT_LOSS_PROBE_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_LOSS_PROBE_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/json/tree.h"
#include "scheduler/text/chat/chat_messages.h"
#include "scheduler/text/chat/control_tokens.h"
#include "scheduler/text/chat/markers.h"

namespace quire::scheduler {

// What a rendering lacks of one message.
struct Loss {
  bool text = false;
  bool call = false;
};

// Puts a marker at each end of every text, and one in every call, to see which
// of them the template writes.
class LossProbe {
 public:
  LossProbe(const Markers& markers, Json::Array& messages);

  // Returns what `rendered` lacks of each message.
  std::vector<Loss> Read(std::string_view rendered,
                         const Conversation& conversation) const;

 private:
  void MarkCall(Json& function);

  const Markers& markers_;
  uint32_t next_ = kFirstFreeMarker;
  std::vector<uint32_t> starts_;  // Each message's first marker, then the end.
  std::vector<bool> has_text_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_LOSS_PROBE_H_
