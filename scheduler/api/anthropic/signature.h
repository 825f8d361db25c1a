// The `signature` of a thinking block. It proves nothing, as a client may write
// any history it likes. But when a client asks not to be shown the thinking,
// the signature carries it to the next turn.

#ifndef QUIRE_SCHEDULER_API_ANTHROPIC_SIGNATURE_H_
#define QUIRE_SCHEDULER_API_ANTHROPIC_SIGNATURE_H_

#include <string>
#include <string_view>

namespace quire::scheduler::anthropic {

// Never empty, because clients drop a block that has no signature.
std::string MakeSignature(std::string_view omitted_thinking);

// Returns "" for a signature that carries no thinking, or is another server's.
std::string OmittedThinkingOf(std::string_view signature);

}  // namespace quire::scheduler::anthropic

#endif  // QUIRE_SCHEDULER_API_ANTHROPIC_SIGNATURE_H_
