#include "proxy/request/admission.hpp"

#include <fmt/core.h>

#include "base/http/field_names.hpp"

namespace keyweir {
namespace {

// Spelled out at compile time, where it becomes a choice by length.
template <class... Names>
bool is_one_of_fields(std::string_view name, const Names&... names) {
  return ((name.size() == sizeof names - 1 && reads_as_field(name, names)) || ...);
}

bool is_hop_by_hop(std::string_view name) {
  return is_one_of_fields(name, "connection", "keep-alive", "proxy-connection", "proxy-authorization",
                          "proxy-authenticate", "te", "upgrade", "http2-settings", "transfer-encoding");
}

Refusal mismatch(std::string_view what, const Origin& origin) {
  return {RefusalCode::authority_mismatch,
          fmt::format("{} does not agree with {}.", what, origin.to_string())};
}

Result<Origin, Refusal> origin_of_target(RequestHead& head, const ConnectionInfo& connection_info) {
  if (head.method == "CONNECT")
    return Refusal{RefusalCode::bad_request,
                   "CONNECT is taken only as a request to the proxy, with no body."};
  if (head.target.starts_with('/')) {
    if (connection_info.origin) return *connection_info.origin;
    return Refusal{RefusalCode::bad_request, "This is a proxy: use CONNECT, or send a whole URL."};
  }
  auto url = Url::parse(head.target);
  if (!url) {
    std::string_view target = head.target;
    return Refusal{take_scheme(target) ? RefusalCode::bad_host : RefusalCode::bad_request,
                   "The request's target cannot be read: " + url.error().message + "."};
  }
  head.target = std::move(url->target);
  if (connection_info.origin && *connection_info.origin != url->origin)
    return mismatch("The request's URL", *connection_info.origin);
  return std::move(url->origin);
}

}  // namespace

Result<Origin, Refusal> settle_origin(RequestHead& head, const ConnectionInfo& connection_info) {
  auto origin = origin_of_target(head, connection_info);
  if (!origin) return origin;
  if (connection_info.server_name_differs) return mismatch("The TLS server name", *origin);
  if (head.fields.count("Host") > 1)
    return Refusal{RefusalCode::bad_request, "The request has more than one Host."};

  const std::string authority = origin->authority();
  const auto written = head.fields.find("Host");
  if (written == authority) return origin;
  bool names_default_port = false;
  if (written) {
    const auto named = HostPort::parse(*written, default_port(origin->scheme));
    if (!named)
      return Refusal{RefusalCode::bad_host, "The request's Host is not a host name or an IP address."};
    if (named->host != origin->host || named->port != origin->port)
      return mismatch("The request's Host", *origin);
    names_default_port = HostPort::parse(*written).has_value();
  }
  // The origin sees the name that was judged. A port that was written stays, since signatures cover it.
  head.fields.set("Host", names_default_port ? HostPort{origin->host, origin->port}.to_string() : authority);
  return origin;
}

Result<Admitted, Refusal> admit(RequestHead& head) {
  auto target = Target::parse(head.target);
  if (!target) return target.error();
  const bool is_websocket =
      head.fields.lists("Upgrade", "websocket") && head.fields.lists("Connection", "upgrade");
  if (is_websocket && (head.method != "GET" || !head.body.is_empty())) {
    return Refusal{RefusalCode::bad_request, "A WebSocket handshake is a GET with no body."};
  }
  const bool takes_trailers = head.fields.lists("TE", "trailers");
  remove_hop_by_hop(head.fields);
  if (is_websocket) {
    head.fields.add("Upgrade", "websocket");
    head.fields.add("Connection", "Upgrade");
  } else if (takes_trailers) {
    head.fields.add("TE", "trailers");
  }
  return Admitted{std::move(*target), is_websocket};
}

void remove_hop_by_hop(Fields& fields) {
  std::vector<std::string_view> listed;  // removing fields leaves their bytes in place
  fields.for_each_member("Connection", [&](std::string_view name) {
    if (!is_hop_by_hop(name)) listed.push_back(name);
  });
  if (listed.empty()) return fields.remove_if([](const Field& field) { return is_hop_by_hop(field.name); });
  const auto before = [](std::string_view a, std::string_view b) {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(),
                                        [](char x, char y) { return to_lower(x) < to_lower(y); });
  };
  std::sort(listed.begin(), listed.end(), before);
  fields.remove_if([&](const Field& field) {
    return is_hop_by_hop(field.name) ||
           (std::binary_search(listed.begin(), listed.end(), field.name, before) &&
            !iequals(field.name, "Host"));
  });
}

void clean_trailers(Fields& trailers) {
  trailers.remove_if([](const Field& field) {
    return is_hop_by_hop(field.name) || is_method_override(field.name) ||
           is_one_of_fields(field.name, "authorization", "cookie", "set-cookie", "host", "content-length",
                            "content-encoding", "content-type", "trailer", "expect");
  });
}

}  // namespace keyweir
