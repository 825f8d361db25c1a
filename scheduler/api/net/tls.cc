#include "scheduler/api/net/tls.h"

#include <string>

#include "common/status.h"
#include "openssl/err.h"
#include "openssl/pem.h"
#include "openssl/ssl.h"

namespace quire::scheduler::net {
namespace {

// The session, and a buffer for a record in each direction.
constexpr size_t kSessionBytes = size_t{48} << 10;
// OpenSSL makes room for as long a ClientHello as the client announces.
constexpr size_t kLongestHelloBytes = size_t{176} << 10;
// No client that lacks a certificate sends nearly this much in a handshake.
constexpr size_t kMaxHandshakeInput = size_t{16} << 10;

// The first cause of this thread's last OpenSSL failure.
std::string TakeReason() {
  const char* const reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown error";
}

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<BIO> ReaderOf(const std::string& pem) {
  return {BIO_new_mem_buf(pem.c_str(), -1), BIO_free_all};
}

// The first certificate is the server's own, and the rest lead to a root.
bool UseChain(const std::string& pem, SSL_CTX* context) {
  const Owned<BIO> reader = ReaderOf(pem);
  const auto next = [&reader] {
    return Owned<X509>(
        PEM_read_bio_X509(reader.get(), nullptr, nullptr, nullptr), X509_free);
  };
  if (SSL_CTX_use_certificate(context, next().get()) != 1) return false;
  while (const Owned<X509> issuer = next()) {
    if (SSL_CTX_add1_chain_cert(context, issuer.get()) != 1) return false;
  }
  // The end of the text is reported as an error too.
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return false;
  }
  ERR_clear_error();
  return true;
}

bool UseKey(const std::string& pem, SSL_CTX* context) {
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(ReaderOf(pem).get(), nullptr, nullptr, nullptr),
      EVP_PKEY_free);
  return SSL_CTX_use_PrivateKey(context, key.get()) == 1;
}

// `protocols` is a string in ALPN's wire format.
int SelectProtocol(SSL* /*ssl*/, const unsigned char** selected,
                   unsigned char* selected_size, const unsigned char* offered,
                   unsigned offered_size, void* protocols) {
  const auto& ours = *static_cast<const std::string*>(protocols);
  unsigned char* match = nullptr;
  if (SSL_select_next_proto(&match, selected_size,
                            reinterpret_cast<const unsigned char*>(ours.data()),
                            static_cast<unsigned>(ours.size()), offered,
                            offered_size) != OPENSSL_NPN_NEGOTIATED) {
    return SSL_TLSEXT_ERR_ALERT_FATAL;
  }
  *selected = match;
  return SSL_TLSEXT_ERR_OK;
}

}  // namespace

absl::StatusOr<TlsContext> MakeTlsContext(
    const TlsIdentity& identity, const std::vector<std::string>& alpn) {
  const auto protocols = std::make_shared<std::string>();
  for (const std::string& name : alpn) {
    *protocols += static_cast<char>(name.size()) + name;
  }
  // The deleter keeps `protocols` for as long as the context.
  TlsContext owner(SSL_CTX_new(TLS_server_method()),
                   [protocols](SSL_CTX* context) { SSL_CTX_free(context); });
  SSL_CTX* const context = owner.get();
  if (context == nullptr) return Internal("TLS: {}", TakeReason());
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE |
                                SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                SSL_MODE_RELEASE_BUFFERS);
  // Clients resume by tickets, so nothing need be kept for one that has left.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  if (!alpn.empty()) {
    SSL_CTX_set_alpn_select_cb(context, SelectProtocol, protocols.get());
  }
  if (!UseChain(identity.certificate_chain, context)) {
    return InvalidArgument("--tls-cert cannot be used: {}", TakeReason());
  }
  if (!UseKey(identity.private_key, context)) {
    return InvalidArgument("--tls-key cannot be used: {}", TakeReason());
  }
  return owner;
}

TlsSession::TlsSession(const TlsContext& context, int descriptor)
    : ssl_(SSL_new(context.get()), SSL_free) {
  if (ssl_ && SSL_set_fd(ssl_.get(), descriptor) == 1) {
    SSL_set_accept_state(ssl_.get());
  } else {
    ssl_.reset();
  }
}

TlsSession::Transfer TlsSession::Read(std::span<char> buffer) {
  if (!ssl_) return {};
  ERR_clear_error();  // Sessions on one thread share the error queue.
  size_t bytes = 0;
  const int result =
      SSL_read_ex(ssl_.get(), buffer.data(), buffer.size(), &bytes);
  if (SSL_in_init(ssl_.get()) != 0 &&
      BIO_number_read(SSL_get_rbio(ssl_.get())) > kMaxHandshakeInput) {
    return {};
  }
  return ToTransfer(result, bytes);
}

TlsSession::Transfer TlsSession::Write(std::string_view bytes) {
  if (!ssl_) return {};
  ERR_clear_error();
  size_t written = 0;
  const int result =
      SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &written);
  return ToTransfer(result, written);
}

void TlsSession::EndWriting() {
  if (ssl_) SSL_shutdown(ssl_.get());
}

bool TlsSession::has_input() const {
  return ssl_ && BIO_number_read(SSL_get_rbio(ssl_.get())) > 0;
}

size_t TlsSession::bytes() const {
  if (!ssl_ || SSL_in_init(ssl_.get()) == 0) return kSessionBytes;
  const bool is_within_hello =
      SSL_get_state(ssl_.get()) == TLS_ST_SR_CLNT_HELLO;
  return kHandshakeBytes + (is_within_hello ? kLongestHelloBytes : 0);
}

TlsSession::Transfer TlsSession::ToTransfer(int result, size_t bytes) const {
  switch (SSL_get_error(ssl_.get(), result)) {
    case SSL_ERROR_NONE:
      return {.bytes = bytes};
    case SSL_ERROR_WANT_READ:
      return {.bytes = 0};
    case SSL_ERROR_WANT_WRITE:
      return {.bytes = 0, .awaits_write = true};
    default:
      return {};
  }
}

}  // namespace quire::scheduler::net
