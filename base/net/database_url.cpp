#include "base/net/database_url.hpp"

#include <fmt/core.h>

#include <array>

#include "base/http/target.hpp"
#include "base/text/text.hpp"

namespace keyweir {

Result<DatabaseUrl> DatabaseUrl::parse(std::string_view text) {
  const std::string_view written = text.substr(0, text.find("://"));
  const auto kind = scheme_named(written.substr(0, written.find('+')));
  if (written == text || (kind != Scheme::postgres && kind != Scheme::redis))
    return Error{"it is no postgres:// or redis:// URL"};
  text.remove_prefix(written.size() + 3);
  const std::string_view authority = text.substr(0, text.find_first_of("/?"));
  const std::string_view rest = text.substr(authority.size());
  const std::string_view its_path = rest.substr(0, rest.find('?'));
  const std::size_t at = authority.rfind('@');
  if (contains(its_path, "@") ||
      (at == std::string_view::npos && contains(authority, ":") && contains(rest, "@")))
    return Error{"a `/` or `?` in its password must be written %2F or %3F"};
  const auto place = HostPort::parse(authority.substr(at + 1), default_port(kind.value()));
  if (!place) return Error{"it must name one host, and perhaps a port"};

  const std::string_view login = authority.substr(0, at == std::string_view::npos ? 0 : at);
  DatabaseUrl url{written, {kind.value(), place->host, place->port}, login.substr(0, login.find(':'))};
  url.password = login.substr(std::min(url.user.size() + 1, login.size()));
  url.path = its_path;
  url.query = rest.substr(std::min(its_path.size() + 1, rest.size()));
  if (!url.parameter("host").empty()) return Error{"it names a second host in its query"};
  if (url.user.empty()) url.user = url.parameter("user");
  if (url.password.empty()) url.password = url.parameter("password");
  return url;
}

std::string_view DatabaseUrl::parameter(std::string_view key) const {
  for (const QueryParameter& each : split_query(query)) {
    if (each.key == key) return each.value;
  }
  return {};
}

std::string DatabaseUrl::for_box(std::string_view its_password, const Origin& place) const {
  constexpr std::array dropped{"channel_binding", "require_auth", "ssl_ca_certs", "sslcert", "sslcrl",
                               "sslidentity",     "sslkey",       "sslrootcert",  "user"};
  std::string kept;
  for (const QueryParameter& each : split_query(query)) {
    if (!is_among(each.key, dropped) && !icontains(each.key, "password"))
      kept.append(kept.empty() ? "?" : "&").append(each.text);
  }
  std::string login(user);
  if (!its_password.empty()) login.append(":").append(its_password);
  return fmt::format("{}://{}{}{}{}{}", scheme, login, login.empty() ? "" : "@",
                     HostPort{place.host, place.port}.to_string(), path, kept);
}

std::string database_url_in_box(std::string_view text, const std::map<std::string, std::string>& places) {
  const auto url = DatabaseUrl::parse(text);
  const auto place = url ? places.find(url->origin.to_string()) : places.end();
  if (place == places.end()) return std::string(text);
  return url->for_box(url->password, or_throw(DatabaseUrl::parse(place->second)).origin);
}

}  // namespace keyweir
