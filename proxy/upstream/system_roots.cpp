#include "proxy/upstream/system_roots.hpp"

#include <openssl/err.h>

#include <system_error>

#include "base/crypto/pem.hpp"
#include "base/os/files.hpp"

namespace keyweir {
namespace {

// Null if the certificate is damaged.
X509_NAME* decode_subject(std::string_view der) {
  const unsigned char* at = as_bytes(der);
  const unsigned char* const end = at + der.size();
  long length = 0;
  int tag = 0;
  int tag_class = 0;
  const auto enter = [&] { return (ASN1_get_object(&at, &length, &tag, &tag_class, end - at) & 0x80) == 0; };
  for (int depth = 0; depth < 2; ++depth) {  // the certificate, and its signed part
    if (!enter()) return nullptr;
  }
  // Past an optional version, the serial number, the algorithm, the issuer and the validity.
  for (int passed = 0; passed < 4; at += length) {
    if (!enter()) return nullptr;
    if (tag_class != V_ASN1_CONTEXT_SPECIFIC) ++passed;
  }
  return d2i_X509_NAME(nullptr, &at, end - at);
}

}  // namespace

std::string SystemRoots::file() {
  return environment_variable(X509_get_default_cert_file_env()).value_or(X509_get_default_cert_file());
}

Result<void> SystemRoots::read() {
  const std::string name = file();
  ERR_clear_error();
  const Owned<BIO, BIO_free> input(BIO_new_file(name.c_str(), "re"));
  const int cause = ERR_SYSTEM_ERROR(ERR_peek_error()) ? ERR_GET_REASON(ERR_peek_error()) : 0;
  unsigned char* bytes = nullptr;
  long size = 0;
  while (input && PEM_bytes_read_bio(&bytes, &size, nullptr, PEM_STRING_X509_TRUSTED, input.get(),
                                     no_passphrase, nullptr) == 1) {
    std::string der(bytes, bytes + size);
    OPENSSL_free(bytes);
    Name subject(decode_subject(der));
    const std::lock_guard lock(mutex_);
    if (subject) undecoded_.emplace(std::move(subject), std::move(der));
  }
  ERR_clear_error();
  if (cause != EMFILE && cause != ENFILE) return {};
  return Error{"the system's roots cannot be read: " + std::generic_category().message(cause)};
}

void SystemRoots::add_named_in(const STACK_OF(X509) * chain, X509_STORE& store) {
  const std::lock_guard lock(mutex_);
  ERR_set_mark();
  for (int i = 0; i < sk_X509_num(chain); ++i) {
    const X509* shown = sk_X509_value(chain, i);
    for (const X509_NAME* name : {X509_get_subject_name(shown), X509_get_issuer_name(shown)}) {
      for (auto [root, last] = undecoded_.equal_range(name); root != last; root = undecoded_.erase(root)) {
        const unsigned char* bytes = as_bytes(root->second);
        const Owned<X509, X509_free> decoded(d2i_X509_AUX(nullptr, &bytes, std::ssize(root->second)));
        if (decoded) X509_STORE_add_cert(&store, decoded.get());
      }
    }
  }
  ERR_pop_to_mark();
}

}  // namespace keyweir
