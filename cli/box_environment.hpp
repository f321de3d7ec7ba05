#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/host.hpp"
#include "ca/trust.hpp"

namespace keyweir {

using Variables = std::map<std::string, std::string>;

// What makes clients trust the authority. `trust` is where the box sees the files.
Variables trust_variables(const TrustFiles& trust);

struct ProxyLogin {
  std::string user;
  std::string password;
};
// The same, and what sends clients through the proxy.
Variables client_variables(const HostPort& proxy, const TrustFiles& trust,
                           const std::optional<ProxyLogin>& login = {});

}  // namespace keyweir
