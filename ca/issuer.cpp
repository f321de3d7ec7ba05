#include "ca/issuer.hpp"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <algorithm>

namespace keyweir {
namespace {

constexpr std::chrono::days root_lifetime{3650};
constexpr std::chrono::days renewal_margin{365};
constexpr std::chrono::days root_backdating{2};
constexpr std::chrono::seconds lock_timeout{10};

struct StateFiles {
  Path folder;
  Path key = folder / "ca.key";
  Path anchor = folder / "ca.pem";
  // A copy of the last supplied anchor. It tells a ca.pem that may be replaced from one whose key was lost.
  Path supplied_anchor = folder / "ca-supplied.pem";

  Descriptor lock() const {
    or_throw(make_private_folder(folder));
    return or_throw(lock_file(folder / "ca.lock", SteadyClock::now() + lock_timeout));
  }
};

// Anything but a plain "no such file" counts, so that what cannot be read is reported rather than replaced.
bool is_present(const Path& file) {
  std::error_code in_the_type;
  return std::filesystem::symlink_status(file, in_the_type).type() != std::filesystem::file_type::not_found;
}

bool holds(const Path& file, std::string_view content) {
  const auto found = read_file(file);
  return found && *found == content;
}

void require_pair(const x509::Certificate& certificate, const x509::Key& key, const Path& certificate_file,
                  const Path& key_file) {
  if (X509_check_private_key(certificate.get(), key.get()) == 1) return;
  ERR_clear_error();
  throw UserError(fmt::format("{}: this is not the key of the certificate in {}", key_file.string(),
                              certificate_file.string()));
}

Issuer root_issuer(const x509::Certificate& root, x509::Key key) {
  return {root, std::move(key), {}, x509::validity_of(root), x509::to_pem(root)};
}

bool has_own_anchor(const StateFiles& files) {
  return is_present(files.anchor) && !holds(files.supplied_anchor, or_throw(read_file(files.anchor)));
}

// Empty if something has to be written first. The key is written before the certificate and never replaced,
// so this needs no lock, and works in a read-only folder.
std::optional<Issuer> read_own(const StateFiles& files, x509::Time now) {
  if (!has_own_anchor(files)) return std::nullopt;
  if (!is_present(files.key)) {
    throw UserError(fmt::format("{}: the CA's key is missing. Restore it, or remove {} to make a new CA",
                                files.key.string(), files.anchor.string()));
  }
  Issuer issuer = root_issuer(x509::read_certificates(files.anchor).front(), x509::read_key(files.key));
  require_pair(issuer.certificate, issuer.key, files.anchor, files.key);
  if (!issuer.validity.holds_at(now) || !issuer.validity.holds_at(now + renewal_margin)) return std::nullopt;
  return issuer;
}

// It covers the last certificate's too, so that a renewal by a wrong clock is still good by the right one.
x509::Validity next_validity(const StateFiles& files, x509::Time now) {
  const x509::Validity fresh{now - root_backdating, now + root_lifetime};
  if (!has_own_anchor(files)) return fresh;
  const x509::Validity last = x509::validity_of(x509::read_certificates(files.anchor).front());
  return {std::min(fresh.from, last.from), std::max(fresh.until, last.until)};
}

Issuer load_own(const StateFiles& files, x509::Time now) {
  if (auto issuer = read_own(files, now)) return *std::move(issuer);
  const Descriptor lock = files.lock();
  if (auto issuer = read_own(files, now)) return *std::move(issuer);

  if (!is_present(files.key)) {
    or_throw(write_atomically(files.key, x509::to_pem(x509::make_key()).reveal(), owner_only));
  }
  const x509::Key key = x509::read_key(files.key);
  Issuer issuer = root_issuer(x509::make_root(key, next_validity(files, now)), key);
  or_throw(write_atomically(files.anchor, issuer.anchor_pem, world_readable));
  return issuer;
}

std::optional<std::string_view> fault_of(const x509::Certificate& certificate, x509::Time now) {
  if (X509_check_ca(certificate.get()) != 1)
    return "is not a CA: it needs CA:TRUE and the key usage keyCertSign";
  if ((X509_get_extended_key_usage(certificate.get()) & XKU_SSL_SERVER) == 0) {
    return "has an extended key usage without serverAuth";
  }
  const x509::Validity validity = x509::validity_of(certificate);
  if (validity.holds_at(now)) return std::nullopt;
  return now < validity.from ? "is not valid yet" : "has expired";
}

Issuer read_supplied(const SuppliedAuthority& supplied, x509::Time now) {
  const auto certificates = x509::read_certificates(supplied.certificate);
  Issuer issuer = root_issuer(certificates.front(), x509::read_key(supplied.key));
  issuer.anchor_pem = x509::to_pem(certificates.back());
  for (std::size_t i = 0; i < certificates.size(); ++i) {
    auto fault = fault_of(certificates[i], now);
    if (!fault && i > 0 && X509_check_issued(certificates[i].get(), certificates[i - 1].get()) != X509_V_OK) {
      fault = "did not issue the one before it: list the signing CA first and the root last";
    }
    if (fault)
      throw UserError(fmt::format("{}: certificate {} {}", supplied.certificate.string(), i + 1, *fault));
    if (X509_self_signed(certificates[i].get(), 0) != 1) issuer.chain.push_back(certificates[i]);
    issuer.validity.until = std::min(issuer.validity.until, x509::validity_of(certificates[i]).until);
  }
  require_pair(issuer.certificate, issuer.key, supplied.certificate, supplied.key);
  return issuer;
}

Issuer load_supplied(const StateFiles& files, const SuppliedAuthority& supplied, x509::Time now) {
  Issuer issuer = read_supplied(supplied, now);
  std::error_code not_the_same;
  const bool is_users_file = std::filesystem::equivalent(files.anchor, supplied.certificate, not_the_same);
  if (!is_users_file && !holds(files.anchor, issuer.anchor_pem)) {
    const Descriptor lock = files.lock();
    or_throw(write_atomically(files.supplied_anchor, issuer.anchor_pem, world_readable));
    or_throw(write_atomically(files.anchor, issuer.anchor_pem, world_readable));
  }
  return issuer;
}

}  // namespace

void check_supplied_authority(const SuppliedAuthority& supplied) {
  read_supplied(supplied, std::chrono::floor<std::chrono::seconds>(WallClock::now()));
}

Issuer load_issuer(const Path& state, const std::optional<SuppliedAuthority>& supplied, x509::Time now) {
  const StateFiles files{state};
  return supplied ? load_supplied(files, *supplied, now) : load_own(files, now);
}

}  // namespace keyweir
