#include "common/work_meter.h"

namespace quire {

absl::Status WorkMeter::Check() {
  if (!status_.ok()) return status_;
  spent_ = 0;
  return Note(CheckWanted());
}

absl::Status WorkMeter::Raise(size_t bytes) {
  QUIRE_RETURN_IF_ERROR(Check());
  const absl::StatusOr<size_t> granted = Grant(bytes);
  if (granted.ok()) granted_ = *granted;
  return Note(granted.status());
}

absl::Status WorkMeter::Note(const absl::Status& result) {
  if (result.ok()) return result;
  // These send every later call down the slow path, to the error.
  granted_ = 0;
  spent_ = kBytesPerCheck;
  return status_ = result;
}

}  // namespace quire
