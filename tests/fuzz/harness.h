// What the fuzz targets share. A property that fails is a QUIRE_CHECK.

#ifndef QUIRE_TESTS_FUZZ_HARNESS_H_
#define QUIRE_TESTS_FUZZ_HARNESS_H_

#include <string_view>

#include "absl/status/status.h"
#include "common/status.h"

namespace quire::fuzz {

// Each target defines this. It says whether the input was accepted, so that a
// run shows how much of it got past the parser's checks.
bool Exercise(std::string_view input);

// Whether `status` is OK. If not, it must blame the input, in valid UTF-8.
bool Accepted(const absl::Status& status);

}  // namespace quire::fuzz

#endif  // QUIRE_TESTS_FUZZ_HARNESS_H_
