#ifndef QUIRE_PROTO_SUPPORT_LIBRARY_LOGS_H_
#define QUIRE_PROTO_SUPPORT_LIBRARY_LOGS_H_

namespace quire {

// Any peer can make gRPC or Protobuf write to stderr, with a failed handshake
// or a bad message. This puts such lines in our log, and so in its format. It
// does nothing with the later releases that log through Abseil.
void AdoptLibraryLogs();

}  // namespace quire

#endif  // QUIRE_PROTO_SUPPORT_LIBRARY_LOGS_H_
