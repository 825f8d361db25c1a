// What follows the parsing of a request, on either protocol.

#ifndef QUIRE_TESTS_FUZZ_REQUEST_CHECKS_H_
#define QUIRE_TESTS_FUZZ_REQUEST_CHECKS_H_

#include <optional>

#include "scheduler/api/generation.h"

namespace quire::scheduler {

// Whether `prompt` can be turned into ids.
bool Encodes(const Prompt& prompt, std::optional<bool> add_special_tokens);

// Whether the options in `settings` are accepted, and `prompt` too. A worker
// must take whatever options are: it ends the epoch if it does not.
bool Generates(const GenerationRequest& settings, const Prompt& prompt);

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_FUZZ_REQUEST_CHECKS_H_
