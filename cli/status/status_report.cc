#include "cli/status/status_report.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "cli/output.h"
#include "common/json/tree.h"
#include "common/text.h"
#include "fmt/core.h"

namespace quire::cli {
namespace {

constexpr int kBarCells = 56;  // The row then fits in 80 columns.

// Protobuf's own JSON would put 64-bit numbers in quotes.
Json ToJson(const google::protobuf::Message& message) {
  using Field = google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& values = *message.GetReflection();
  Json::Object object;
  for (int f = 0; f < message.GetDescriptor()->field_count(); ++f) {
    const Field* field = message.GetDescriptor()->field(f);
    Json& value = object.emplace_back(field->name(), nullptr).second;
    const Field::CppType type = field->cpp_type();
    if (field->is_repeated()) {
      value = Json::Array();
      for (int i = 0; i < values.FieldSize(message, field); ++i) {
        value.array()->push_back(
            type == Field::CPPTYPE_STRING
                ? Json(values.GetRepeatedString(message, field, i))
                : ToJson(values.GetRepeatedMessage(message, field, i)));
      }
    } else if (type == Field::CPPTYPE_MESSAGE) {
      value = ToJson(values.GetMessage(message, field));
    } else if (type == Field::CPPTYPE_STRING) {
      value = values.GetString(message, field);
    } else if (type == Field::CPPTYPE_BOOL) {
      value = values.GetBool(message, field);
    } else if (type == Field::CPPTYPE_INT32) {
      value = values.GetInt32(message, field);
    } else if (type == Field::CPPTYPE_INT64) {
      value = values.GetInt64(message, field);
    } else if (type == Field::CPPTYPE_DOUBLE) {
      value = values.GetDouble(message, field);
    }
  }
  return object;
}

std::string RankRow(const v1::GetStatusResponse::Rank& rank, int64_t blocks) {
  const std::string label = fmt::format("Rank {}", rank.rank());
  if (!rank.connected()) return ReportLine(label, "not connected");
  if (rank.device().empty()) return ReportLine(label, "loading");
  return ReportLine(label, "{}; weights {}, KV pool {}", rank.device(),
                    FormatBytes(rank.weight_bytes()),
                    FormatBytes(rank.kv_bytes_per_block() * blocks));
}

// Draws each block state with its own mark, in proportion to its count. A state
// with any blocks gets at least one cell.
std::string KvBar(const v1::GetStatusResponse::KvBlocks& blocks) {
  constexpr std::string_view kMarks = "#=+.";
  const std::array<int64_t, 4> counts = {blocks.active(), blocks.pinned(),
                                         blocks.cached(), blocks.free()};
  // Each further cell goes to the state that is furthest below its share.
  std::array<int, 4> widths{};
  for (int cell = 0; cell < kBarCells; ++cell) {
    std::array<double, 4> claims{};
    for (size_t i = 0; i < counts.size(); ++i) {
      const double share = static_cast<double>(counts[i]) / blocks.total();
      claims[i] = counts[i] > 0 && widths[i] == 0
                      ? kBarCells
                      : share * kBarCells - widths[i];
    }
    ++widths[std::max_element(claims.begin(), claims.end()) - claims.begin()];
  }
  std::string bar;
  for (size_t i = 0; i < widths.size(); ++i) bar.append(widths[i], kMarks[i]);
  return bar;
}

std::string KvRows(const v1::GetStatusResponse::KvBlocks& blocks) {
  if (blocks.total() == 0) return "";
  return ReportLine("KV blocks", "{}, of {} tokens each", blocks.total(),
                    blocks.block_size()) +
         ReportLine("", "[{}]", KvBar(blocks)) +
         ReportLine("", "# {} active  = {} pinned  + {} cached  . {} free",
                    blocks.active(), blocks.pinned(), blocks.cached(),
                    blocks.free());
}

}  // namespace

std::string AsText(const v1::GetStatusResponse& status,
                   std::optional<double> tokens_per_second) {
  const v1::GetStatusResponse::KvBlocks& blocks = status.kv_blocks();
  const v1::GetStatusResponse::Totals& totals = status.totals();
  std::string text = ReportLine("Server", "Quire {}, {}", status.version(),
                                status.ready() ? "ready" : "not ready");
  text += ReportLine("Model", "{}", status.model());
  if (!status.model_identity().empty()) {
    text += ReportLine("Identity", "{}", status.model_identity());
  }
  if (!status.http_address().empty()) {
    text += ReportLine("HTTP", "{}", status.http_address());
  }
  if (status.max_model_len() > 0) {
    text += ReportLine("Context", "{} tokens", status.max_model_len());
  }
  for (const v1::GetStatusResponse::Rank& rank : status.ranks()) {
    text += RankRow(rank, blocks.total());
  }
  if (status.ranks_size() > 1 && !status.collective().empty()) {
    text += ReportLine("Collective", "{}", status.collective());
  }
  text += KvRows(blocks);
  text += ReportLine("Sessions", "{}", status.sessions());
  text += ReportLine("Sequences", "{} running, {} waiting",
                     status.running_sequences(), status.waiting_sequences());
  text += ReportLine("Ended", "{} finished, {} cancelled, {} failed",
                     totals.finished_sequences(), totals.cancelled_sequences(),
                     totals.failed_sequences());
  text += ReportLine("Tokens", "{} prompt ({} cached), {} generated",
                     totals.prompt_tokens(), totals.cached_tokens(),
                     totals.generated_tokens());
  if (tokens_per_second) {
    text += ReportLine("Generating", "{:.1f} tokens/s", *tokens_per_second);
  }
  return text + ReportLine("Steps", "{}, with {} preemptions and {} recoveries",
                           totals.steps(), totals.preemptions(),
                           totals.recoveries());
}

std::string AsJson(const v1::GetStatusResponse& status, int indent) {
  return ToJson(status).Dump(indent) + "\n";
}

}  // namespace quire::cli
