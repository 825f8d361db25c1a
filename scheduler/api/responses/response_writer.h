#ifndef QUIRE_SCHEDULER_API_RESPONSES_RESPONSE_WRITER_H_
#define QUIRE_SCHEDULER_API_RESPONSES_RESPONSE_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/api/dialect/blocks.h"
#include "scheduler/api/dialect/client_paths.h"
#include "scheduler/api/dialect/job.h"
#include "scheduler/api/openai/logprobs.h"
#include "scheduler/api/responses/output_items.h"
#include "scheduler/api/responses/request.h"

namespace quire::scheduler::responses {

// Writes one reply as a Response object, or as the events that build one.
class ResponseWriter final : public dialect::Writer {
 public:
  // `path` must outlive the writer.
  ResponseWriter(std::string_view request_id, std::string model,
                 ResponseFormat format, ClientPaths paths,
                 const RequestPath& path);

  std::string WriteWhole(std::vector<Reply> replies) override;
  void WriteStart(std::string& events) override;
  void WritePiece(size_t prompt, Reply piece, std::string& events) override;
  void WriteEnd(std::string& events) override;
  // A comment, since an event would need a sequence number.
  std::string_view ping() const override { return ": ping\n\n"; }
  Response WriteError(const absl::Status& error) override;
  void WriteStreamError(const absl::Status& error,
                        std::string& events) override;
  size_t MemoryBytes() const override;

 private:
  void Add(const Reply& piece);
  std::string_view Status() const;
  void AddResponseEvent(std::string_view step);
  void WriteResponse(JsonWriter& json) const;

  const std::string id_;
  const std::string model_;
  const ResponseFormat format_;
  const ClientPaths paths_;
  const int64_t created_ = std::time(nullptr);
  const openai::LogprobsWriter logprobs_;
  EventStream stream_;
  dialect::BlockSplitter splitter_;
  OutputItems output_{format_, stream_};
  bool cut_off_ = false;
  std::optional<Usage> usage_;  // Once the reply has ended.
  absl::Status error_;
};

}  // namespace quire::scheduler::responses

#endif  // QUIRE_SCHEDULER_API_RESPONSES_RESPONSE_WRITER_H_
